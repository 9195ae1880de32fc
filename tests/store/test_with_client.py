"""What `Client(store=...)` keeps, from the request to the rows."""

import json
import subprocess
import sys
import threading

import pytest

import ldai
from tests.support.stored_runs import everything

KEY = "sk-" + "Ab3dE6gH" * 4
ZED = {"kind": "user", "key": "customer-77", "name": "Zed Quill", "_meta": {"privateAttributes": ["name"]}}
USAGE = ldai.Usage(1000, 100)


@pytest.fixture
def flags(tmp_path):
    def variation(model, **fields):
        return {"provider": "OpenAI", "model": model, "instructions": "Help {{ldctx.name}} with {{topic}}.", **fields}

    tools = {"lookup": {"parameters": {"type": "object"}}}
    support = {
        "serve": "large",
        "variations": {
            "large": variation("gpt-4o", judges=[{"key": "tone", "rate": 1}], tools=tools),
            "small": variation("gpt-4o-mini", tools=tools, parameters={"api_key": "0f3c9a71b2d84e65"}),
        },
        "shadows": [{"variation": "small", "rate": 1}],
    }
    tone = {"variations": {"only": {**variation("gpt-4o", mode="judge"), "instructions": "Rate the tone."}}}
    (path := tmp_path / "flags.json").write_text(json.dumps({"configs": {"support": support, "tone": tone}}))
    return path


def echo(request):
    """Repeats all that it is told, after one tool call where it has tools."""
    told = " ".join(message.text for message in request.messages)
    if request.config_key == "tone":
        return ldai.Response(json.dumps({"score": 0.75, "reasoning": told}), USAGE)
    if request.tools and request.messages[-1].role != "tool":
        return ldai.Response("", USAGE, [ldai.ToolCall("lookup", {"who": "Zed Quill", "mail": "zed@example.com"})])
    return ldai.Response(told, USAGE)


def client_for(flags, target, handler=echo, **options):
    tools = {"lookup": lambda who, mail: f"{who} at {mail} has the key {KEY}"}
    return ldai.Client(flags, handlers={"*": handler}, tools=tools, store=target, **options)


def ask(client, **options):
    return client.config("support", ZED, **options).invoke("Call +12025550143", {"topic": KEY})


def secrets_in(store):
    secrets = (KEY, "Quill", "zed@example.com", "2025550143", "customer-77", "0f3c9a71b2d84e65")
    return [secret for secret in secrets if secret in everything(store)]


@pytest.mark.parametrize("shadow_tools", ["stripped", "replay"])
def test_a_primary_is_stored_with_its_shadow_judge_and_feedback_and_no_secret(flags, store, target, shadow_tools):
    with client_for(flags, target, shadow_tools=shadow_tools) as client:
        result = ask(client)
        client.feedback(result, "positive")
        client.feedback(result.token, 4)
    assert "Zed Quill" in result.output
    [(primary, shadow)] = store.shadow_pairs("support")
    assert (primary.id, primary.status, shadow.status) == (result.run_id, "completed", "completed")
    assert (primary.variation.key, shadow.variation.key, len(primary.steps)) == ("large", "small", 3)
    assert primary.output.startswith("Help [REDACTED:private] with [REDACTED:openai_api_key]. Call [REDACTED:phone]")
    ours, theirs = primary.fingerprints, shadow.fingerprints
    assert (ours.input, ours.context) == (theirs.input, theirs.context)
    assert (ours.tools == theirs.tools) == (shadow_tools == "replay")
    scores = {(score.source, score.name, score.value) for score in store.scores(primary.id)}
    assert scores == {("judge", "tone", 0.75), ("feedback", "thumbs", 1), ("feedback", "rating", 4)}
    assert {row.share for row in store.spend() if row.cost} == {"served", "shadow", "judge"}
    assert secrets_in(store) == []


def test_a_task_run_twice_by_another_client_is_stored_once_and_without_secrets(flags, store, target):
    with client_for(flags, target) as client:
        result = ask(client, skip_shadows=True)
    assert [shadow.status for _, shadow in store.shadow_pairs()] == ["pending"]
    # A new recorder knows no private value, like that of a worker.
    ldai.recorder(target).close()
    with client_for(flags, target) as worker:
        for task in [*result.shadow_tasks, *result.judge_tasks] * 2:
            assert worker.run_shadow(json.loads(json.dumps(task))).status == "completed"
        assert [shadow.status for _, shadow in store.shadow_pairs()] == ["completed"]
    assert {row.share: row.calls for row in store.spend()} == {"served": 2, "shadow": 1, "judge": 1}
    assert secrets_in(store) == []


def test_the_stored_fates_are_those_that_the_client_counts(flags, store, target):
    release = threading.Event()

    def handler(request):
        if request.is_shadow:
            release.wait()
            raise RuntimeError(f"no answer for Zed Quill, {KEY}")
        return echo(request)

    with client_for(flags, target, handler, max_shadows=1, max_queued_shadows=2) as client:
        for _ in range(5):
            ask(client)
        release.set()
    assert {fate: count for fate, count in client.stats().shadows.items() if count} == {"failed": 3, "dropped": 2}
    assert sorted(shadow.status for _, shadow in store.shadow_pairs()) == ["dropped"] * 2 + ["failed"] * 3
    assert secrets_in(store) == []


def test_a_run_that_fails_after_a_billed_call_counts_toward_spend(flags, store, target):
    def handler(request):
        if request.messages[-1].role == "tool":
            raise RuntimeError("boom")
        return echo(request)

    with client_for(flags, target, handler) as client, pytest.raises(RuntimeError):
        ask(client)
    [(primary, _)] = store.shadow_pairs()
    assert (primary.status, primary.usage) == ("failed", USAGE)
    assert [row.cost for row in store.spend() if row.share == "served"] == [pytest.approx(0.0035)]


def test_changing_the_arguments_after_the_call_does_not_change_the_record(flags, tmp_path):
    history, variables = [{"role": "user", "content": [{"type": "text", "text": "first"}]}], {"topic": ["first"]}
    with client_for(flags, tmp_path / "runs.db") as client, ldai.recorder(tmp_path / "runs.db")._database.lock:
        client.config("support", ZED).invoke("Hi", variables, history)
        history[0]["content"][0]["text"] = variables["topic"][0] = "changed"
    with ldai.Store(tmp_path / "runs.db") as store:
        assert ("first" in everything(store), "changed" in everything(store)) == (True, False)


def test_a_damaged_store_breaks_no_request(flags, tmp_path, caplog):
    (tmp_path / "runs.db").write_text("not a database " * 99)
    with client_for(flags, tmp_path / "runs.db") as client:
        for _ in range(2):
            assert ask(client).output
            assert client.flush()
    assert client.stats().store_dropped == 8
    assert ["not a database" in record.message for record in caplog.records] == [True]


SCRIPT = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
from ldai import Client
assert not [name for name in sys.modules if name.startswith(("ldai.store", "sqlite3", "psycopg"))]

class Watch:
    def find_spec(self, name, *_):
        if name in ("genai_prices", "re2"):
            print(name, threading.current_thread().name)

sys.meta_path.insert(0, Watch())
client = Client(sys.argv[1], handlers={"*": lambda request: '{"score": 1}'}, store=sys.argv[2])
def ask(number):
    client.config("support", {"kind": "user", "key": f"u{number}", "name": "A"}).invoke("Hi", {"topic": "x"})
list(ThreadPoolExecutor(4).map(ask, range(50)))
"""


def test_two_processes_write_while_a_third_reports_and_only_the_writer_loads_prices_and_patterns(flags, cli, tmp_path):
    command = [sys.executable, "-c", SCRIPT, flags, path := tmp_path / "runs.db"]
    with ldai.Store(path) as store:
        store.write([])
        children = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for _ in "ab"]
        while any(child.poll() is None for child in children):
            assert cli("report", "--db", path, "--json").code in (0, 1)
            threading.Event().wait(0.5)
        for child in children:
            out, err = child.communicate()
            assert (child.returncode, err, set(out.split()[1::2])) == (0, "", {"ldai-store"})
        assert [shadow.status for _, shadow in store.shadow_pairs()] == ["completed"] * 100
