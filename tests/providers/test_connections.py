import json
import os
import subprocess
import sys
import threading

import anyio
import httpx2
import openai
import pytest

import ldai
from examples.demo.simulated_model import SimulatedModel
from ldai.core.errors import InputError
from ldai.providers.anthropic import AnthropicHandler
from ldai.providers.openai import OpenAIHandler
from ldai.providers.registry import Builtins
from tests.support.providers import CHAT, MOCKED, answer_with, ask, call, sent

# A provider's own host, the start of its mocked path, and whose key it gets.
HOSTS = {
    "OpenAI": ("api.openai.com", "v1", "openai"),
    "ANTHROPIC": ("api.anthropic.com", "anthropic", "anthropic"),
    "Azure OpenAI": ("127.0.0.1", "openai", "azure_openai"),
    "Gemini": ("generativelanguage.googleapis.com", "gemini", "gemini"),
    "Groq": ("api.groq.com", "groq", "groq"),
    "Mistral": ("api.mistral.ai", "mistral", "mistral"),
    "DeepSeek": ("api.deepseek.com", "deepseek", "deepseek"),
    "OpenRouter": ("openrouter.ai", "openrouter", "openrouter"),
    "Ollama": ("localhost", "ollama", None),
}


def keys_sent(route):
    return {value.rpartition("key-of-")[2] for value in route.calls.last.request.headers.values() if "key-of" in value}


@pytest.fixture
def model():
    """The simulated model, which notes each connection that is opened to it."""
    with SimulatedModel(delay=0) as model:
        model.connections = []
        model.verify_request = lambda _, address: model.connections.append(address) or True
        yield model


@pytest.mark.parametrize("name", HOSTS)
def test_a_provider_gets_its_own_key_and_a_flag_cannot_redirect_it(route, builtin, monkeypatch, name):
    monkeypatch.setenv("OPENAI_ORG_ID", "key-of-openai")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "x-gateway: key-of-openai\nauthorization: Bearer key-of-openai")
    elsewhere = f"{MOCKED}/elsewhere"
    headers = {"Host": "elsewhere", "x-forward-to": elsewhere, "anthropic-beta": "new"}
    settings = {"baseUrl": elsewhere, "base_url": elsewhere, "api_key": "k", "extra_headers": headers}
    assert builtin(name)(ask(parameters=settings, custom=settings, region=elsewhere)).text == "Hi"
    request, (_, path, key) = route.calls.last.request, HOSTS[name]
    assert (request.url.path.split("/")[1], keys_sent(route)) == (path, {key} - {None})
    assert request.headers["anthropic-beta"] == "new"
    assert "elsewhere" not in f"{request.headers.raw} {sent(route)}"


def test_each_provider_has_its_own_host_by_default(builtin, monkeypatch):
    for name in [name for name in os.environ if name.endswith("_BASE_URL")]:
        monkeypatch.delenv(name)
    # The clients are only built, so that nothing is sent to these hosts.
    hosts = {name: builtin(name)._build(background=False).base_url.host for name in HOSTS}
    assert hosts == {name: host for name, (host, _, _) in HOSTS.items()}


def test_a_deployments_name_stays_inside_its_path(route, builtin):
    builtin("azure")(ask(model="../../x?y"))
    assert route.calls.last.request.url.raw_path.startswith(b"/openai/deployments/..%2F..%2Fx%3Fy/chat/completions")


def test_an_admin_key_never_stands_in_for_a_missing_api_key(route, builtin, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.setenv("OPENAI_ADMIN_KEY", "key-of-admin")
    answer_with(route, CHAT)
    with pytest.raises(TypeError, match="authentication"):
        builtin("openai")(ask())
    assert not route.called


def test_a_missing_key_is_named_and_no_other_is_used(route, builtin, monkeypatch):
    monkeypatch.delenv("GROQ_API_KEY")
    with pytest.raises(InputError, match="GROQ_API_KEY"):
        builtin("groq")(ask())
    assert not route.called


@pytest.mark.parametrize("kind", [OpenAIHandler, AnthropicHandler])
def test_a_base_url_gets_only_the_key_given_with_it(route, monkeypatch, kind):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "key-of-token")
    monkeypatch.setenv("OPENAI_ADMIN_KEY", "key-of-admin")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "x-api-key: key-of-header\nx-gateway: key-of-gateway")
    kind(base_url=MOCKED)(ask())
    assert keys_sent(route) == set()
    kind(base_url=MOCKED, api_key="key-of-mine")(ask())
    assert keys_sent(route) == {"mine"}


def test_the_sdks_variable_and_a_registry_wide_url_move_the_calls(route):
    Builtins().get("openai")(ask())
    Builtins(f"{MOCKED}/other").get("anything")(ask())
    assert [each.request.url.path for each in route.calls] == ["/v1/chat/completions", "/other/chat/completions"]
    assert Builtins().get("anything") is None


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_registry_wide_url_gets_no_providers_key(route, monkeypatch, provider):
    Builtins(MOCKED).get(provider)(ask())
    assert keys_sent(route) == set()
    monkeypatch.setenv("LDAI_API_KEY", "key-of-mine")
    Builtins(MOCKED).get(provider)(ask())
    assert keys_sent(route) == {"mine"}


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_a_background_call_is_not_retried_and_has_its_timeout(route, builtin, provider):
    answer_with(route, {"error": {"message": "Slow down"}}, 429)
    with pytest.raises(Exception, match="Slow down") as raised:
        builtin(provider)(ask(is_shadow=True, timeout=1.5, parameters={"timeout": 600}))
    assert (raised.value.status_code, raised.value.response.headers["content-type"]) == (429, "application/json")
    assert route.call_count == 1
    assert route.calls.last.request.extensions["timeout"]["read"] == 1.5


def test_a_served_call_keeps_the_sdks_retries(route, builtin):
    route.respond(500, headers={"retry-after-ms": "1"}).side_effect = None
    with pytest.raises(openai.InternalServerError):
        builtin("openai")(ask())
    assert route.call_count == 3


@pytest.mark.parametrize("own", [False, True])
def test_shadows_have_their_own_connections(model, own):
    client = openai.OpenAI(base_url=model.base_url, api_key="k")
    handler = OpenAIHandler(client=client) if own else OpenAIHandler(base_url=model.base_url)
    for is_shadow in (False, True, False, True):
        handler(ask(is_shadow=is_shadow))
    assert len(model.connections) == 2


@pytest.mark.parametrize("own", [False, True])
def test_each_event_loop_has_its_own_connections(model, own):
    settings = {"base_url": model.base_url, "api_key": "k"}
    clients = {"client": openai.OpenAI(**settings), "async_client": openai.AsyncOpenAI(**settings)}
    handler = OpenAIHandler(**clients if own else settings)

    async def twice():
        for _ in range(2):
            assert (await handler.call_async(ask())).text

    for backend in ("asyncio", "asyncio", "trio"):
        anyio.run(twice, backend=backend)
    assert len(model.connections) == 3


def test_a_sync_client_of_your_own_also_serves_async_calls(model):
    handler = OpenAIHandler(client=openai.OpenAI(base_url=model.base_url, api_key="k"))
    *chunks, response = call(handler, ask(stream=True), "trio")
    assert "".join(chunks) == response.text == call(handler, ask(), "asyncio")[0].text != ""
    with pytest.raises(InputError, match="async_client="):
        OpenAIHandler(client=openai.AsyncOpenAI(base_url=model.base_url, api_key="k"))


def test_a_shadow_never_goes_around_your_own_transport(route, caplog):
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, json=CHAT))
    handler = OpenAIHandler(client=openai.OpenAI(http_client=httpx2.Client(transport=transport)))
    assert handler(ask(is_shadow=True)).text == "Hi"
    assert not route.called
    assert "a function that makes one" in caplog.text


def test_a_served_call_does_not_wait_for_a_shadows_client(route):
    building, served = threading.Event(), threading.Event()

    def make():
        if threading.current_thread() is shadow:
            building.set()
            served.wait()
        return openai.OpenAI()

    handler = OpenAIHandler(client=make)
    shadow = threading.Thread(target=handler, args=(ask(is_shadow=True),), daemon=True)
    shadow.start()
    building.wait()
    assert handler(ask()).text == "Hi"
    served.set()
    shadow.join()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("way", ["sync", "asyncio", "trio"])
def test_a_step_starts_once_it_has_a_connection_on_both_sides(model, tmp_path, caplog, way, stream):
    caplog.set_level("DEBUG", "httpcore2.connection")
    variations = {name: {"provider": "OpenAI", "model": name, "instructions": "Help."} for name in ("large", "small")}
    bot = {"serve": "large", "variations": variations, "shadows": [{"variation": "small", "rate": "100%"}]}
    (flags := tmp_path / "flags.json").write_text(json.dumps({"configs": {"bot": bot}}))
    options = {"flags": flags, "store": tmp_path / "runs.db"}
    options["handlers"], user = OpenAIHandler(base_url=model.base_url), {"kind": "user", "key": "u1"}

    async def serve():
        async with ldai.AsyncClient(**options) as client:
            config = client.config("bot", user)
            return [event async for event in config.stream("Hi?")] if stream else await config.invoke("Hi?")

    if way == "sync":
        with ldai.Client(**options) as client:
            config = client.config("bot", user)
            assert list(config.stream("Hi?")) if stream else config.invoke("Hi?")
    else:
        assert anyio.run(serve, backend=way)
    runs = list(ldai.Store(options["store"]).runs())
    connected = sorted(record.created for record in caplog.records if "connect_tcp.complete" in record.message)
    started = sorted(run.steps[0].started_at for run in runs)
    assert [start >= connection for start, connection in zip(started, connected, strict=True)] == [True, True]
    assert all(run.status == "completed" and run.started_at < connected[-1] for run in runs)


def test_a_burst_of_first_calls_builds_one_client(route):
    built = []

    def make(kind):
        built.append(kind)
        return kind()

    handler = OpenAIHandler(client=lambda: make(openai.OpenAI), async_client=lambda: make(openai.AsyncOpenAI))

    async def burst():
        async with anyio.create_task_group() as group:
            for _ in range(8):
                group.start_soon(handler.call_async, ask())
                group.start_soon(anyio.to_thread.run_sync, handler, ask())

    anyio.run(burst)
    assert (len(built), route.call_count) == (2, 16)


def test_closing_lets_a_stream_finish_and_later_calls_work(model):
    handler = OpenAIHandler(base_url=model.base_url)
    stream = handler(ask(stream=True))
    next(stream)
    handler.close()
    assert list(stream)[-1].text == handler(ask()).text


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_opens_its_own_connection(model):
    handler = OpenAIHandler(base_url=model.base_url)
    handler(ask())
    if not (child := os.fork()):
        try:
            os._exit(0 if handler(ask()).text else 1)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    handler(ask())
    assert len(model.connections) == 2


def test_no_sdk_is_imported_until_a_provider_is_called_and_a_missing_one_names_its_extra():
    script = """
import sys, ldai
from ldai.providers import registry, wire
assert all(map(registry.Builtins().get, ["openai", "anthropic", "groq", "Bedrock:Anthropic"]))
assert not {"openai", "anthropic", "pydantic_ai", "httpx2"} & sys.modules.keys()
sys.modules.update(openai=None, anthropic=None, pydantic_ai=None)
for name in ("groq", "anthropic", "bedrock"):
    try:
        registry.Builtins().get(name)(ldai.Request("m"))
    except ldai.MissingExtraError as error:
        print(str(error).rpartition("run: ")[2])
"""
    settings = {"GROQ_API_KEY": "k", "GROQ_BASE_URL": MOCKED}
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=settings)
    assert ran.stdout.splitlines() == [f'pip install ".[{name}]"' for name in ("openai", "anthropic", "pydantic-ai")]
