import asyncio
import copy
import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import ldclient
import pytest

import ldai
from tests.support.faces import USER, every_face, names, serve
from tests.support.flagfiles import SHORT, eventually
from tests.support.launchdarkly import SDK_KEY, StandIn, ai_flag, ai_variation

DEFAULT = {"provider": "OpenAI", "model": "fallback", "instructions": "Help."}
ANSWER = ldai.Response("ab", usage=ldai.Usage(input=12, output=3))


def plain(request):
    return ANSWER


def generator(request):
    yield from ("a", "b", ldai.Response(usage=ANSWER.usage))


async def coroutine(request):
    return ANSWER


async def async_generator(request):
    for item in generator(request):
        yield item


class AsyncObject:
    async def __call__(self, request):
        return ANSWER


@every_face
@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(
    "handler", [plain, generator, coroutine, async_generator, AsyncObject(), lambda r: coroutine(r)]
)
def test_any_handler_serves_and_shadows_through_any_face(sandbox, face, handler, stored, tmp_path):
    sandbox.serve("bot", shadows={"small": {"model": "mini"}})
    result = serve(sandbox, face, "Hi", client={"handlers": {"*": handler}, "store": stored and tmp_path / "db"})
    assert (result.output, result.usage, result.variation_key) == ("ab", ANSWER.usage, "served")
    assert [event.value for event in sandbox.events("tokens:total")] == [15, 15]


def test_the_prompt_is_rendered_and_the_input_is_not(sandbox, caplog):
    sandbox.serve("bot", instructions="{{name}} {{ldctx.plan}} {{ldContext.key}} [{{nope}}]{{>/etc/hostname}}")
    config = sandbox.client().config("bot", {**USER, "plan": "<pro>"})
    history = [{"role": "system", "content": "x"}, {"role": "assistant", "content": "{{name}}"}]
    for _ in range(2):
        config.invoke("{{name}}", variables={"name": "A & {{ldctx.plan}}", "ldctx": "mine"}, history=history)
    assert [(message.role, message.content) for message in sandbox.script.requests[0].messages] == [
        ("system", "A & {{ldctx.plan}} <pro> u1 []"),
        ("assistant", "{{name}}"),
        ("user", "{{name}}"),
    ]
    assert caplog.text.count("{{nope}}") == 1


def test_each_call_evaluates_once_and_sees_a_change(sandbox, monkeypatch):
    sandbox.serve("bot", shadows={"small": {}})
    evaluated, detail = [], sandbox.ld_client.variation_detail
    monkeypatch.setattr(sandbox.ld_client, "variation_detail", lambda *a: evaluated.append(a[0]) or detail(*a))
    config = sandbox.client().config("bot", USER)
    first, second = config.invoke("Hi"), config.invoke("Hi")
    sandbox.serve("bot", model="newer")
    assert config.invoke("Hi").run.variation.model == "newer"
    assert first.run.variation is second.run.variation
    assert evaluated == ["bot"] * 3


def test_launchdarkly_streams_changes_and_receives_events():
    with StandIn({"bot": ai_flag("bot", {"a": ai_variation(), "b": ai_variation("mini")}, shadows=["b"])}) as ld:
        with ldai.Client(sdk_key=SDK_KEY, ld_options=ld.options, handlers=plain) as client:
            config = client.config("bot", ldclient.Context.create("u1"))
            first = config.invoke("Hi")
            ld.put("bot", ai_flag("bot", {"c": ai_variation()}))
            eventually(lambda: config.request("Hi").variation_key == "c")
        sent = [
            (e["data"]["variationKey"], e["data"].get("isShadow"), e["metricValue"])
            for e in ld.tracked("$ld:ai:tokens:input")
        ]
    assert sorted(sent) == [("a", None, 12), ("b", True, 12)]
    assert {event["data"]["runId"] for event in ld.tracked()} == {first.run_id}


def test_a_file_is_served_and_reloaded_without_a_connection(tmp_path, monkeypatch):
    (path := tmp_path / "flags.yaml").write_text(SHORT)
    monkeypatch.setenv("LDAI_FLAGS", str(path))
    with StandIn() as ld:
        for name, value in ld.environment.items():
            monkeypatch.setenv(name, value)
        with ldai.Client(handlers=plain, ld_options=ld.options) as client:
            config = client.config("support-bot", USER)
            assert config.invoke("Hi").variation_key == "large"
            path.write_text(SHORT.replace("serve: large", "serve: small"))
            eventually(lambda: config.invoke("Hi").variation_key == "small")
        assert ld.requests == []


def test_a_handler_cannot_alter_the_variation(sandbox):
    def meddle(request):
        copy.deepcopy(request.parameters)["stop"].append("mine")
        for change in (request.parameters.clear, request.parameters["stop"].clear):
            with pytest.raises(TypeError, match="read-only"):
                change()
        return json.dumps(request.parameters)

    sandbox.serve("bot", parameters={"stop": ["x"]})
    config = sandbox.client(handlers=meddle).config("bot", USER)
    assert {config.invoke().output, config.invoke().output} == {'{"stop": ["x"]}'}


@pytest.mark.parametrize(
    ("key", "context", "error"),
    [
        ("absent", USER, ldai.ConfigNotFoundError),
        ("disabled", USER, ldai.ConfigDisabledError),
        ("off", USER, ldai.ConfigDisabledError),
        ("modelless", USER, ldai.ConfigInvalidError),
        ("number", USER, ldai.ConfigInvalidError),
        ("bot", {"kind": "user"}, ldai.ContextError),
    ],
)
def test_an_unusable_config_serves_the_default_or_says_why(sandbox, key, context, error):
    values = {"disabled": ai_variation(), "modelless": {"_ldMeta": {"enabled": True}}, "number": 3}
    sandbox.load({"flagValues": values, "configs": {"off": {"off": True, "variations": {"a": DEFAULT}}}})
    client = sandbox.client()
    with pytest.raises(error, match=f'"{key}"'):
        client.config(key, context).invoke("Hi")
    for default in (DEFAULT, ai_variation("fallback")):
        assert client.config(key, context, default=default).invoke("Hi").run.variation.model == "fallback"
    with pytest.raises(error):
        client.config(key, context, default={"_ldMeta": {"enabled": False}}).stream("Hi")


def test_a_default_is_checked_before_it_is_needed_and_follows_edits(sandbox):
    client, default = sandbox.client(), dict(DEFAULT)
    with pytest.raises(ldai.InputError, match='default for "bot".*provider'):
        client.config("bot", USER, default={"model": "m", "instructions": "Help."})
    assert client.config("absent", USER, default=default).request().model == "fallback"
    default["model"] = "edited"
    assert client.config("absent", USER, default=default).request().model == "edited"


@every_face
def test_the_primarys_exception_reaches_the_caller_after_it_is_tracked(sandbox, face):
    sandbox.script.answer("served", error := LookupError("mine"))
    with pytest.raises(LookupError) as raised:
        serve(sandbox, face, "Hi")
    assert raised.value is error
    assert names(sandbox.events()) == ["duration:total", "generation:error"]


def test_handlers_are_routed_by_provider_in_any_case_then_by_star(sandbox):
    sandbox.serve("other", provider="Acme")
    client = sandbox.client(handlers={"OPENAI": lambda _: "named"})
    assert client.config("bot", USER, handlers={"acme": plain}).invoke().output == "named"
    assert client.config("other", USER, handlers={"*": lambda _: "star"}).invoke().output == "star"
    with pytest.raises(ldai.NoHandlerError, match='"Acme"'):
        client.config("other", USER).invoke()


def test_a_wrong_answer_type_is_named(sandbox):
    with pytest.raises(TypeError, match="ldai.Response, not int"):
        sandbox.client(handlers=lambda _: 3).config("bot", USER).invoke()


@pytest.mark.parametrize(
    "options",
    [
        *({"shadow_timeout_ms": value} for value in (0, -1, float("inf"), float("nan"), True, "3")),
        {"shadow_tools": "live"},
        {"handlers": {"*": 3}},
        {"tools": {"a": 3}},
    ],
)
def test_bad_options_are_refused_when_the_client_or_config_is_made(sandbox, options):
    with pytest.raises(ldai.InputError):
        sandbox.client(**options)
    with pytest.raises(ldai.InputError):
        sandbox.client().config("bot", USER, **options)


def test_a_misspelt_option_is_refused(sandbox):
    with pytest.raises(TypeError, match="skip_shadow'.*skip_shadows"):
        sandbox.client().config("bot", USER, skip_shadow=True)


def test_threads_and_tasks_each_get_their_own_answer(sandbox):
    async def echo(request):
        await asyncio.sleep(0)
        return request.messages[-1].content

    async def main():
        async with sandbox.async_client(handlers=echo) as client:
            return await asyncio.gather(*(client.config("bot", USER).invoke(text) for text in texts))

    sandbox.serve("bot", shadows={"small": {}})
    texts, config = [str(number) for number in range(100)], sandbox.client(handlers=echo).config("bot", USER)
    with ThreadPoolExecutor(8) as pool:
        results = [*pool.map(config.invoke, texts), *asyncio.run(main())]
    assert [result.output for result in results] == texts * 2
    assert len({result.run_id for result in results}) == len(sandbox.events("success", shadow=True)) == 200


def test_serving_leaves_the_applications_random_sequence_alone(sandbox):
    sandbox.serve("judge")
    sandbox.serve("bot", shadows={"small": {}}, judges=[{"key": "judge", "rate": 0.5}])
    state = random.getstate()
    sandbox.client().config("bot", USER).invoke("Hi")
    assert random.getstate() == state


def test_the_client_loads_no_heavy_library():
    code = "import sys; from ldai import Client; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "ldclient" in loaded
    assert not loaded & {"numpy", "openai", "anthropic", "click", "rich", "genai_prices"}


def test_every_public_name_loads():
    assert all(getattr(ldai, name) is not None for name in dir(ldai))
    assert not hasattr(ldai, "Clint")


class Recorder(list):
    """A callable that is false while it is empty."""

    def __call__(self, *_, **__):
        return "Fine"


@every_face
def test_a_handler_or_a_tool_may_be_an_empty_collection(sandbox, face):
    sandbox.serve("bot", tools={"lookup": {}}, shadows={"small": {}})
    assert serve(sandbox, face, client={"handlers": {"*": Recorder()}}).output == "Fine"
    assert len(sandbox.events("success", shadow=True)) == 1
    sandbox.script.answer("served", ldai.ToolCall("lookup"), lambda request: request.messages[-1].content)
    assert serve(sandbox, face, client={"tools": {"lookup": Recorder()}}).output == "Fine"


@pytest.mark.parametrize("field", ["text", "tool_calls", "stop_reason", "model", "thinking", "usage"])
def test_a_none_from_a_provider_sdk_costs_neither_the_request_nor_its_record(sandbox, tmp_path, field):
    answer = ANSWER._replace(**{field: ldai.Usage(12, 3, cached=None) if field == "usage" else None})
    sandbox.serve("bot", tools={"lookup": {}})
    sandbox.script.answer("served", ANSWER._replace(tool_calls=[ldai.ToolCall("lookup")]), answer)
    result = serve(sandbox, "invoke", client={"tools": {"lookup": dict}, "store": tmp_path / "db"})
    assert (result.usage.total, list(result.tool_calls)) == (30, [])
    with ldai.Store(tmp_path / "db") as store:
        assert store.get(result.run_id).usage == result.usage


def test_an_ldclient_of_your_own_gets_every_track_even_if_it_sends_none():
    tracked = []

    class Spy(ldclient.LDClient):
        def track(self, name, *_):
            tracked.append(name)

    with (
        Spy(ldclient.Config("none", offline=True, send_events=False)) as spy,
        ldai.Client(ld_client=spy, handlers=lambda _: "Fine") as client,
    ):
        client.config("bot", USER, default=DEFAULT).invoke()
    assert tracked == ["$ld:ai:duration:total", "$ld:ai:generation:success"]
