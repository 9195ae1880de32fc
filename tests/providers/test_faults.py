"""Providers that hang, trickle, flood, redirect or hang up, over real sockets."""

import threading

import anthropic
import anyio
import openai
import pytest

from ldai.core.errors import ProviderError
from ldai.providers import arrival
from ldai.providers.anthropic import AnthropicHandler
from ldai.providers.openai import OpenAIHandler
from ldai.providers.registry import Builtins
from tests.support.providers import CHAT, MESSAGES, ask, call, delta, events
from tests.support.scripted_server import ScriptedServer

SDKS = {OpenAIHandler: openai, AnthropicHandler: anthropic}


@pytest.fixture
def server():
    with ScriptedServer() as server:
        yield server


def silent(connection):
    connection.hang()


def stalled(connection):
    connection.begin()
    connection.write(events(delta("Hel")))
    connection.hang()


def trickling(connection):
    connection.begin()
    connection.trickle(": still here\n\n" if connection.body.get("stream") else " ")


@pytest.mark.parametrize("script", [silent, stalled, trickling])
@pytest.mark.parametrize(
    ("kind", "way", "stream"),
    [(OpenAIHandler, "sync", False), (OpenAIHandler, "asyncio", True), (AnthropicHandler, "sync", True)],
)
def test_a_background_call_to_a_hung_provider_ends_and_frees_its_connection(server, script, kind, way, stream):
    server.script = script
    with pytest.raises(SDKS[kind].APITimeoutError):
        call(kind(base_url=server.url), ask(is_shadow=True, timeout=0.15, stream=stream), way)
    assert server.hung_up.wait(30)
    assert server.connections == 1


def test_a_served_call_takes_its_timeout_from_the_variation(server):
    server.script = stalled
    items = []
    with pytest.raises(openai.APITimeoutError):
        call(OpenAIHandler(base_url=server.url), ask(parameters={"timeout": 0.5}, stream=True), into=items)
    assert (items[0], items[-1].stop_reason) == ("Hel", "error")
    assert "timeout" not in server.requests[0][2]


@pytest.mark.parametrize("stream", [False, True])
def test_an_endless_reply_is_refused_at_the_limit(server, monkeypatch, stream):
    monkeypatch.setattr(arrival, "MAX_REPLY_BYTES", 2**20)
    server.script = lambda connection: (connection.begin(), connection.trickle("x" * 2**18))
    with pytest.raises(ProviderError, match="over the limit of 1 MB"):
        call(OpenAIHandler(base_url=server.url), ask(is_shadow=True, stream=stream))


@pytest.mark.parametrize("stream", [False, True])
def test_a_connection_cut_inside_the_body_is_an_error_and_never_an_answer(server, stream):
    def cut(connection):
        connection.begin()
        connection.write(events(delta("Hel")))
        connection.close_connection = True

    server.script = cut
    with pytest.raises(openai.APIConnectionError):
        call(OpenAIHandler(base_url=server.url), ask(is_shadow=True, stream=stream))
    assert len(server.requests) == 1


def test_malformed_json_inside_a_stream_fails_it_and_keeps_what_arrived(server):
    server.script = lambda connection: connection.reply(events(delta("Hel"), "{oops", delta("lo", "stop"), "[DONE]"))
    items = []
    with pytest.raises(ProviderError, match="not JSON"):
        call(OpenAIHandler(base_url=server.url), ask(stream=True), into=items)
    assert (items[:-1], items[-1].text) == (["Hel"], "Hel")


def test_a_web_page_in_place_of_a_stream_points_at_the_url(server):
    server.script = lambda connection: (connection.begin("text/html"), connection.write("<p>"), connection.write(""))
    with pytest.raises(ProviderError, match="Check the URL"):
        call(OpenAIHandler(base_url=server.url), ask(stream=True))


@pytest.mark.parametrize("way", ["sync", "trio"])
def test_a_stream_ends_at_done_though_the_server_stays(server, way):
    server.script = lambda each: (each.begin(), each.write(events(delta("Hi", "stop"), "[DONE]")), each.hang())
    assert call(OpenAIHandler(base_url=server.url), ask(stream=True), way)[-1].text == "Hi"


def test_async_streams_share_a_connection(server, monkeypatch):
    monkeypatch.setattr("ldai.providers.sdk_handler._LINGER_SECONDS", 30)
    server.script = lambda connection: connection.reply(events(delta("Hi", "stop"), "[DONE]"))
    handler = OpenAIHandler(base_url=server.url)

    async def thrice():
        return [item for _ in range(3) async for item in handler.call_async(ask(stream=True)) if item == "Hi"]

    assert (anyio.run(thrice), server.connections) == (["Hi"] * 3, 1)


@pytest.mark.parametrize("way", ["sync", "async", "thread"])
def test_a_reader_who_leaves_closes_the_connection(server, way):
    server.script = stalled
    own = openai.OpenAI(base_url=server.url, api_key="k")
    handler = OpenAIHandler(client=own) if way == "thread" else OpenAIHandler(base_url=server.url)

    async def leave():
        stream = handler.call_async(ask(stream=True))
        assert await anext(stream) == "Hel"
        await stream.aclose()
        assert await anyio.to_thread.run_sync(server.hung_up.wait, 30)

    if way == "sync":
        stream = handler(ask(stream=True))
        assert next(stream) == "Hel"
        stream.close()
    else:
        anyio.run(leave)
    assert server.hung_up.wait(30)


def test_calls_from_threads_are_not_held_to_anyios_shared_limit(server):
    everyone = threading.Barrier(3, timeout=30)
    server.script = lambda connection: (everyone.wait(), connection.reply(CHAT))
    handler = OpenAIHandler(client=openai.OpenAI(base_url=server.url, api_key="k", max_retries=0))

    async def together():
        anyio.to_thread.current_default_thread_limiter().total_tokens = 1
        async with anyio.create_task_group() as group:
            for _ in range(3):
                group.start_soon(handler.call_async, ask())

    anyio.run(together)
    assert not everyone.broken


@pytest.mark.parametrize("kind", SDKS)
def test_a_redirect_carries_no_key_to_another_server(server, kind):
    with ScriptedServer(lambda connection: connection.reply({**CHAT, **MESSAGES})) as other:
        server.script = lambda connection: connection.reply({}, 307, location=other.url)
        try:
            kind(base_url=server.url, api_key="secret")(ask())
        except anthropic.APIStatusError as error:
            assert error.status_code == 307
    assert "secret" in str(server.requests[0][1])
    assert not any("secret" in str(headers) for _, headers, _ in other.requests)


@pytest.mark.parametrize("provider", ["openai", "azure_openai", "groq", "anthropic"])
def test_a_key_that_ends_in_a_line_break_works(server, monkeypatch, provider):
    server.script = lambda connection: connection.reply({**CHAT, **MESSAGES})
    monkeypatch.setenv(f"{provider.upper()}_{'ENDPOINT' if 'azure' in provider else 'BASE_URL'}", server.url)
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "secret\r\n")
    assert Builtins().get(provider)(ask(is_shadow=True)).text == "Hi"
    assert any(value.endswith("secret") for value in server.requests[0][1].values())
