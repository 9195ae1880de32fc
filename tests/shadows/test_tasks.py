import json
import os
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import anyio
import pytest

import ldai
from tests.support.faces import USER, every_face, fates, serve
from tests.support.flagfiles import eventually
from tests.support.launchdarkly import SDK_KEY, StandIn, ai_flag, ai_variation


@pytest.fixture
def task(sandbox):
    sandbox.serve("bot", shadows={"small": {"model": "mini"}})
    return sandbox.client().config("bot", USER, skip_shadows=True).invoke("Hi").shadow_tasks[0]


@every_face
def test_skipping_runs_nothing_and_returns_plain_tasks(sandbox, face):
    assert serve(sandbox, face, "Hi", config={"skip_shadows": True}).shadow_tasks == []
    sandbox.serve("bot", shadows={"small": {"instructions": "Hi {{name}}."}})
    (task,) = serve(sandbox, face, "Q", {"name": "Ada"}, config={"skip_shadows": True}).shadow_tasks
    assert json.loads(json.dumps(task)) == pickle.loads(pickle.dumps(task)) == task
    assert (task["version"], [message["content"] for message in task["messages"]]) == (1, ["Hi Ada.", "Q"])
    assert not any(request.is_shadow for request in sandbox.script.requests)


def test_a_task_tracks_what_a_background_shadow_does(sandbox):
    sandbox.serve("bot", shadows={"small": {"model": "mini"}})
    sandbox.script.answer("small", ldai.Response("Fine", ldai.Usage(2, 1)))
    client = sandbox.client()
    live = client.config("bot", USER).invoke("Hi")
    deferred = client.config("bot", USER, skip_shadows=True).invoke("Hi")
    sandbox.wait()
    assert fates(client) == {"completed": 1, "deferred": 1}
    outcome = sandbox.client().run_shadow(json.dumps(deferred.shadow_tasks[0]))
    assert (outcome.status, outcome.output, outcome.error, outcome.usage.total) == ("completed", "Fine", None, 3)
    first, second = (
        [(e.name, {**e.data, "runId": ""}, e.context_key) for e in sandbox.events(shadow=True) if e.data["runId"] == id]
        for id in (live.run_id, deferred.run_id)
    )
    assert first == second != []
    assert len({request for request in map(repr, sandbox.script.requests) if "is_shadow=True" in request}) == 1


def test_a_task_holds_no_key_and_no_private_attribute():
    small = ai_variation() | {"model": {"name": "m", "parameters": {"extra_headers": {"Authorization": "sk-secret"}}}}
    context = {**USER, "email": "secret@example.com", "phone": "secret", "plan": "pro"}
    context["_meta"] = {"privateAttributes": ["phone"]}
    with StandIn({"bot": ai_flag("bot", {"large": ai_variation(), "small": small}, shadows=["small"])}) as ld:
        options = {**ld.options, "private_attributes": {"email"}}
        with ldai.Client(sdk_key=SDK_KEY, ld_options=options, handlers=lambda _: "Fine") as client:
            (task,) = client.config("bot", context, skip_shadows=True).invoke("Hi", {"unused": "secret"}).shadow_tasks
    assert task["context"] == {**USER, "plan": "pro"}
    assert "secret" not in json.dumps(task)
    assert SDK_KEY not in json.dumps(task)


@pytest.mark.parametrize(
    ("setting", "public"),
    [
        ({"all_attributes_private": True}, {}),
        ({"private_attributes": {"/address/street"}}, {"address": {"city": "Oslo"}}),
    ],
)
def test_a_task_follows_ldclients_other_ways_to_make_an_attribute_private(tmp_path, setting, public):
    flag = ai_flag("bot", {"large": ai_variation()}, shadows=["large"])
    (path := tmp_path / "flags.json").write_text(json.dumps({"flags": {"bot": flag}}))
    context = {**USER, "address": {"city": "Oslo", "street": "Elm Row"}}
    with ldai.Client(flags=path, ld_options=setting, handlers=lambda _: "Fine") as client:
        (task,) = client.config("bot", context, skip_shadows=True).invoke("Hi").shadow_tasks
    assert task["context"] == USER | public


def test_another_process_runs_a_task_and_flushes_before_it_returns(task, tmp_path):
    code = "import ldai, os, sys; print(ldai.run_shadow(sys.argv[1], {'*': lambda r: r.model}).output, flush=True)"
    code += "; os._exit(0)"
    with StandIn() as ld:
        environment = {**os.environ, **ld.environment, "LDAI_DB": str(tmp_path / "db")}
        assert subprocess.check_output([sys.executable, "-c", code, json.dumps(task)], env=environment) == b"mini\n"
        assert [event["data"]["isShadow"] for event in ld.tracked("$ld:ai:generation:success")] == [True]
    with ldai.Store(tmp_path / "db") as store:
        assert store.get(task["id"]).parent_id == task["parent_id"]


def test_a_worker_needs_no_flags(task):
    assert ldai.run_shadow(task, lambda _: "Fine").output == "Fine"
    ldai.shutdown()
    assert ldai.run_shadow(task, lambda _: "Again").output == "Again"
    ldai.shutdown()


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_task_can_be_awaited(sandbox, task, backend):
    async def handler(request):
        await anyio.sleep(0)
        return "Fine"

    assert anyio.run(sandbox.async_client().run_shadow, task, handler, backend=backend).output == "Fine"


def test_running_a_task_never_raises(sandbox, task, release):
    def timing_out(request):
        raise TimeoutError("mine")

    def run(given, handlers=None):
        outcome = sandbox.client().run_shadow(given, handlers)
        return f"{outcome.status}: {outcome.error}"

    assert run(task, timing_out) == "failed: mine"
    assert run(task, lambda _: sys.exit()) == "failed: SystemExit"
    assert (
        run({**task, "shadow": {**task["shadow"], "timeout_ms": 20}}, lambda _: release.wait()) == "timed_out: timeout"
    )
    assert run(task, {}).startswith('failed: No handler serves the provider "OpenAI"')
    assert "Upgrade the worker" in run({**task, "version": 2})
    for broken in (None, "{", {}, {**task, "messages": 3}, {**task, "variation": {}}, {**task, "shadow": None}):
        assert run(broken).startswith("failed: This is not an ldai task")


def test_a_task_past_its_end_time_does_not_run(sandbox, task):
    outcome = sandbox.client().run_shadow({**task, "shadow": {**task["shadow"], "ends_at": 1}})
    assert (outcome.status, len(sandbox.script.requests), sandbox.events(shadow=True)) == ("cancelled", 1, [])


def test_an_edited_task_still_has_no_tools(sandbox, task):
    task["variation"]["tools"] = {"refund": {"name": "refund"}}
    sandbox.client().run_shadow(task)
    assert sandbox.script.requests[-1].tools == ()


def test_a_task_is_dropped_when_every_thread_is_stuck(sandbox, task, release):
    task["shadow"]["timeout_ms"] = 200
    client = sandbox.client(max_shadows=1)
    assert [client.run_shadow(task, lambda _: release.wait()).status for _ in range(2)] == ["timed_out", "dropped"]
    release.set()
    sandbox.wait()
    assert fates(client) == {"timed_out": 1, "dropped": 1}


def test_a_primary_that_raises_hands_out_no_task_and_says_so(sandbox):
    sandbox.serve("bot", shadows={"small": {}})
    sandbox.script.answer("served", KeyError())
    client = sandbox.client()
    with pytest.raises(KeyError):
        client.config("bot", USER, skip_shadows=True).invoke("Hi")
    assert fates(client) == {"dropped": 1}


def test_a_task_of_the_first_format_still_runs(sandbox):
    task = json.loads(Path(__file__).with_name("task_v1.json").read_text())
    sandbox.script.answer("small", ldai.ToolCall("lookup", {"order": 7}), lambda request: request.messages[-1].content)
    outcome = sandbox.client().run_shadow(task)
    assert (outcome.output, outcome.run.private, outcome.run.conversation_id) == ("sent", ("Ada",), "c1")


def test_a_task_with_a_timeout_of_centuries_runs(sandbox, task):
    task["shadow"]["timeout_ms"] = sys.maxsize
    assert sandbox.client().run_shadow(task, lambda _: time.sleep(0.02) or "Fine").status == "completed"


def test_a_task_waits_its_turn_for_longer_than_its_timeout(sandbox, task, release):
    client, brief = sandbox.client(max_shadows=1), {**task, "shadow": {**task["shadow"], "timeout_ms": 10}}
    with ThreadPoolExecutor() as threads:
        threads.submit(client.run_shadow, task, lambda _: release.wait() and "Fine")
        eventually(lambda: client.stats().running)
        second = threads.submit(client.run_shadow, brief)
        wait([second], timeout=0.2)
        release.set()
    assert second.result().status in ("completed", "timed_out")
