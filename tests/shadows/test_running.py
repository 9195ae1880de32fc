import asyncio
import contextvars
import threading
import time

import anyio
import pytest
from opentelemetry.sdk.trace import Span, TracerProvider

import ldai
from ldai.core.run import FATES
from tests.support.faces import USER, every_face, fates, names, serve
from tests.support.flagfiles import eventually
from tests.support.launchdarkly import ai_flag, ai_variation

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}


@pytest.fixture(autouse=True)
def _shadowed(sandbox):
    sandbox.serve("bot", instructions="Help {{user.name}}.", shadows={"small": {"instructions": "Hi {{user.name}}."}})


def test_stats_list_every_fate(sandbox):
    assert sandbox.client().stats().shadows == dict.fromkeys((*FATES, "deferred"), 0)


def test_a_shadow_has_its_own_prompt_and_a_snapshot_of_the_input(sandbox, release):
    sandbox.script.answer("small", lambda _: release.wait() and "First", "Second")
    config = sandbox.client(max_shadows=1).config("bot", USER)
    config.invoke("Hold the only thread")
    variables, history, content = {"user": {"name": "Ada"}}, [{"role": "user", "content": "Before"}], [dict(IMAGE)]
    config.invoke(content, variables, history)
    variables["user"]["name"] = history[0]["content"] = content[0]["type"] = "changed"
    release.set()
    sandbox.wait()
    shadow = sandbox.script.requests[-1]
    assert [message.content for message in shadow.messages] == ["Hi Ada.", "Before", [IMAGE]]
    assert (shadow.is_shadow, shadow.stream, shadow.timeout) == (True, False, 30)


@every_face
def test_a_shadow_runs_beside_its_primary_even_one_that_fails(sandbox, face):
    began = threading.Event()

    def fail(request):
        assert began.wait(20)
        raise KeyError

    sandbox.script.answer("served", fail)
    sandbox.script.answer("small", lambda _: began.set() or "Fine")
    with pytest.raises(KeyError):
        serve(sandbox, face, "Hi")
    assert len(sandbox.events("success", shadow=True)) == 1


@every_face
@pytest.mark.parametrize("line", [ValueError(), SystemExit(), KeyboardInterrupt(), lambda _: 3, "Fine"])
def test_the_primary_is_the_same_whatever_its_shadow_does(sandbox, face, line):
    def outcome():
        result = serve(sandbox, face, "Hi")
        events = [e for e in sandbox.events(shadow=False) if e.data["runId"] == result.run_id]
        request = [request for request in sandbox.script.requests if not request.is_shadow][-1]
        return result.output, result.usage, request, [(e.name, {**e.data, "runId": ""}) for e in events]

    sandbox.script.answer("served", ldai.Response("Served", ldai.Usage(2, 1)))
    sandbox.script.answer("small", line)
    shadowed = outcome()
    assert len(sandbox.events("success" if line == "Fine" else "error", shadow=True)) == 1
    sandbox.serve("bot", instructions="Help {{user.name}}.")
    assert outcome() == shadowed


def test_tools_and_judges_are_stripped_wherever_they_hide(sandbox):
    function = {"type": "function", "name": "refund", "parameters": {"type": "object"}}
    hidden = {"tools": [function, {"type": "web_search"}], "tool_choice": "required", "mcp_servers": [{"url": "x"}]}
    parameters = {**hidden, "extra_body": {**hidden, "seed": 1}, "temperature": 0}
    small = ai_variation(model={"name": "m"}, tools={"refund": function})
    small |= {"model": {"name": "m", "parameters": parameters}}
    small |= {"judgeConfiguration": {"judges": [{"key": "bot", "samplingRate": 1}]}}
    flag = ai_flag("bot", {"large": ai_variation(), "small": small}, shadows=["small"])
    own = flag["variations"][0]["shadowConfiguration"]
    own["variations"]["small"]["shadowConfiguration"] = ai_flag("x", {"a": small}, shadows=["a"])["variations"][0]
    sandbox.load({"flags": {"bot": flag}})
    sandbox.script.answer("small", ldai.ToolCall("refund"))
    client = sandbox.client(tools={"refund": lambda: pytest.fail("it ran")})
    result = client.config("bot", USER).invoke("Hi")
    sandbox.wait()
    (shadow,) = [request for request in sandbox.script.requests if request.is_shadow]
    assert (shadow.tools, shadow.parameters) == ((), {"extra_body": {"seed": 1}, "temperature": 0})
    assert (fates(client), fates(client, "judges")) == ({"completed": 1}, {})
    assert result.run.shadows[0].link.lost_tools


@pytest.mark.parametrize("mode", ["stripped", "replay"])
def test_no_parameter_that_makes_a_provider_act_reaches_a_shadow(sandbox, mode):
    acting = ("web_search_options", "search_parameters", "mcp_servers", "container", "plugins", "conversation")
    parameters = {"seed": 1, **dict.fromkeys(acting, "on")}
    sandbox.serve("bot", parameters=parameters, tools={"lookup": {}}, shadows={"small": {}})
    serve(sandbox, "invoke", client={"shadow_tools": mode})
    assert {r.is_shadow: r.parameters for r in sandbox.script.requests} == {False: parameters, True: {"seed": 1}}


def test_a_call_from_inside_a_shadow_has_no_shadows_tools_or_events(sandbox):
    ran = []
    client = sandbox.client(tools={"refund": lambda: ran.append(1)})
    inner = {"provider": "OpenAI", "model": "m", "instructions": "x", "tools": {"refund": {}}}
    sandbox.load({"configs": {"inner": {"variations": {"in": inner}, "shadows": [{"variation": "in", "rate": 1}]}}})
    sandbox.script.answer("in", ldai.ToolCall("refund"))
    sandbox.script.answer("small", lambda _: client.config("inner", USER).invoke("Hi").output)
    client.config("bot", USER).invoke("Hi")
    assert {event.data["configKey"] for event in sandbox.events()} == {"bot"}
    (nested,) = [request for request in sandbox.script.requests if request.config_key == "inner"]
    assert (nested.is_shadow, nested.tools, ran, fates(client)) == (True, (), [], {"completed": 1})


def test_a_shadow_sees_the_callers_context_variables_and_cannot_set_them(sandbox):
    tenant, seen = contextvars.ContextVar("tenant"), []
    sandbox.script.answer("small", lambda _: seen.append(tenant.get()) or (tenant.set("other") and "Fine"))
    tenant.set("acme")
    sandbox.client().config("bot", USER).invoke()
    sandbox.wait()
    assert seen == [tenant.get()] == ["acme"]


def test_a_timeout_is_one_error_and_a_late_answer_adds_nothing(sandbox, release):
    sandbox.script.answer("small", lambda _: release.wait() and ldai.Response("Late", ldai.Usage(1, 1)))
    client = sandbox.client()
    client.config("bot", USER, shadow_timeout_ms=20).invoke("Hi")
    assert names(sandbox.events(shadow=True)) == ["duration:total", "generation:error"]
    release.set()
    eventually(lambda: not client.stats().stuck)
    assert (len(sandbox.events(shadow=True)), fates(client)) == (2, {"timed_out": 1})


def test_an_answer_past_the_timeout_is_late_even_if_nothing_stopped_it(sandbox, monkeypatch):
    def answer_a_minute_later(request):
        monkeypatch.setattr("ldai.engine.execution.perf_counter", lambda: time.perf_counter() + 60)
        return "Late"

    sandbox.script.answer("small", answer_a_minute_later)
    client = sandbox.client()
    client.config("bot", USER).invoke()
    sandbox.wait()
    assert fates(client) == {"timed_out": 1}


def test_each_config_has_its_own_timeout(sandbox):
    client = sandbox.client()
    for timeout_ms in (None, 45_000, None):
        client.config("bot", USER, shadow_timeout_ms=timeout_ms).invoke()
        sandbox.wait()
    assert [request.timeout for request in sandbox.script.requests if request.is_shadow] == [30, 45, 30]


def test_an_endless_stream_stops_with_its_timeout(sandbox):
    sandbox.script.answer("small", lambda _: iter(lambda: time.sleep(0.001) or "more", None))
    client = sandbox.client(shadow_timeout_ms=20)
    client.config("bot", USER).invoke("Hi")
    sandbox.wait()
    eventually(lambda: not client.stats().stuck)
    assert fates(client) == {"timed_out": 1}


def test_the_timeout_does_not_run_in_the_queue(sandbox, release):
    sandbox.script.answer("small", lambda _: release.wait() and "Late", "Fine")
    client = sandbox.client(max_shadows=1, shadow_timeout_ms=500)
    for _ in range(2):
        client.config("bot", USER).invoke("Hi")
    eventually(lambda: fates(client))
    release.set()
    sandbox.wait()
    assert fates(client) == {"timed_out": 1, "completed": 1}


def test_running_and_queued_shadows_are_bounded_and_the_rest_dropped(sandbox, release):
    sandbox.script.answer("small", lambda _: release.wait() and "Fine")
    client = sandbox.client(max_shadows=4, max_queued_shadows=6)
    for _ in range(5000):
        client.config("bot", USER).invoke("Hi")
    eventually(lambda: client.stats().running == 4)
    assert (client.stats().queued, fates(client)) == (6, {"dropped": 4990})
    release.set()
    assert len(sandbox.events(shadow=True)) == 20
    assert fates(client) == {"dropped": 4990, "completed": 10}


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_an_async_handler_stays_on_its_loop_and_is_cancelled_by_its_timeout(sandbox, backend):
    threads = set()

    async def main():
        cancelled = anyio.Event()

        async def handler(request):
            threads.add(threading.current_thread())
            if request.is_shadow:
                try:
                    await anyio.sleep_forever()
                finally:
                    cancelled.set()
            return "Served"

        async with sandbox.async_client(handlers=handler, shadow_timeout_ms=300) as client:
            assert (await client.config("bot", USER).invoke()).output == "Served"
            await cancelled.wait()
        return fates(client)

    assert anyio.run(main, backend=backend) == {"timed_out": 1}
    assert threads == {threading.current_thread()}


def test_a_blocking_shadow_leaves_the_loop_free(sandbox, release):
    async def main():
        return [(await client.config("bot", USER).invoke()).output for _ in range(3)]

    sandbox.script.answer("small", lambda _: release.wait() and "Fine")
    client = sandbox.async_client()
    assert asyncio.run(main()) == ["An answer from served."] * 3
    release.set()
    sandbox.wait()
    assert fates(client) == {"completed": 3}


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_loop_that_ends_first_cancels_its_shadows_with_one_warning(sandbox, backend, caplog):
    async def handler(request):
        return await anyio.sleep_forever() if request.is_shadow else "Served"

    async def main():
        for _ in range(5):
            await client.config("bot", USER).invoke()

    client = sandbox.async_client(handlers=handler)
    anyio.run(main, backend=backend)
    assert (sandbox.events(shadow=True), fates(client)) == ([], {"cancelled": 5})
    assert [record.message.count("async with") for record in caplog.records if "no value" not in record.message] == [1]


def test_shutdown_drains_reports_what_was_left_and_can_be_called_twice(sandbox, release):
    sandbox.script.answer("small", lambda _: time.sleep(0.02) or "Fine")
    with sandbox.client(max_shadows=1) as client:
        for _ in range(3):
            client.config("bot", USER).invoke()
    assert (fates(client), bool(client.shutdown())) == ({"completed": 3}, False)

    sandbox.script.answer("small", lambda _: release.wait() and "Fine")
    client = sandbox.client(max_shadows=1)
    for _ in range(3):
        client.config("bot", USER).invoke()
    assert client.shutdown(timeout=0.3).cancelled == 3
    assert client.config("bot", USER).invoke().output == "An answer from served."
    assert fates(client) == {"cancelled": 3, "dropped": 1}


def test_a_sync_shadow_may_run_its_own_loop_under_a_trio_server(sandbox):
    async def nap():
        await anyio.sleep(0)
        return "rested"

    async def serve():
        handler = lambda request: asyncio.run(nap()) if request.is_shadow else "served"  # noqa: E731
        async with sandbox.async_client(handlers=handler) as client:
            await client.config("bot", USER).invoke("Hello")
        return client.stats().shadows

    sandbox.serve("bot", shadows={"small": {}})
    assert anyio.run(serve, backend="trio")["completed"] == 1


@pytest.mark.parametrize("method", ["start", "end"])
def test_a_shadow_has_a_fate_even_if_its_tracer_raises(sandbox, monkeypatch, method):
    def broken(span, *args, **kwargs):
        if span.attributes.get("launchdarkly.is_shadow"):
            raise KeyError
        return whole(span, *args, **kwargs)

    whole = getattr(Span, method)
    monkeypatch.setattr(Span, method, broken)
    client = sandbox.client(tracer_provider=TracerProvider(shutdown_on_exit=False))
    client.config("bot", USER).invoke()
    sandbox.wait()
    assert fates(client) == {"failed": 1}


def test_a_shadow_does_not_break_a_call_that_neither_asyncio_nor_trio_drives(sandbox):
    async def handler(request):
        return "Fine"

    client = sandbox.async_client(handlers=handler)
    with pytest.raises(StopIteration) as ended:
        client.config("bot", USER).invoke().send(None)
    sandbox.wait()
    assert (ended.value.value.output, fates(client)) == ("Fine", {"completed": 1})


def test_a_shadow_that_raises_generator_exit_leaves_trio_running(sandbox):
    async def handler(request):
        if request.is_shadow:
            raise GeneratorExit
        return "Served"

    assert serve(sandbox, "trio", client={"handlers": handler}).output == "Served"
