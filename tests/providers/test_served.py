"""The built-in providers behind a Client: what reaches the provider, and what becomes of each shadow."""

import json
import subprocess
import sys
import threading
from urllib.parse import urlsplit

import anyio
import pytest

import ldai
from ldai.store.database import Store
from tests.support import bedrock
from tests.support.providers import CHAT, MESSAGES, RESPONSES, delta, events
from tests.support.scripted_server import ScriptedServer

USER = {"kind": "user", "key": "u1"}
COMPATIBLE = ("gemini", "groq", "mistral", "deepseek", "openrouter", "ollama")
APIS = {
    "chat": {"provider": "OpenAI"},
    "responses": {"provider": "OpenAI", "parameters": {"api": "responses"}},
    "anthropic": {"provider": "Anthropic"},
    "azure": {"provider": "Azure"},
    "azure-responses": {"provider": "Azure", "parameters": {"api": "responses"}},
    **{name: {"provider": name} for name in COMPATIBLE},
    "bedrock": {"provider": "Bedrock"},
}
STREAMS = {
    "completions": events(delta("Hi", "stop"), "[DONE]"),
    "responses": events(
        {"type": "response.output_text.delta", "delta": "Hi"}, {"type": "response.completed", "response": RESPONSES}
    ),
    "messages": events(
        {"type": "content_block_start", "index": 0, "content_block": MESSAGES["content"][0]}, {"type": "message_stop"}
    ),
}


def hello(connection):
    ending = urlsplit(connection.path).path.rpartition("/")[2]
    if ending.startswith("converse"):
        return bedrock.hello(connection)
    return connection.reply(STREAMS[ending] if connection.body.get("stream") else {**CHAT, **RESPONSES, **MESSAGES})


@pytest.fixture
def server(monkeypatch):
    def bodies(model):
        return [body for path, _, body in server.requests if body.get("model") == model or f"/{model}/" in path]

    with ScriptedServer(hello) as server:
        for provider in map(str.upper, ("openai", "anthropic", "azure_openai", *COMPATIBLE)):
            monkeypatch.setenv(f"{provider}_BASE_URL", server.url)
            monkeypatch.setenv(f"{provider}_API_KEY", f"key-of-{provider}")
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.url)
        bedrock.point_at(server, monkeypatch)
        server.bodies = bodies
        yield server


@pytest.fixture
def flags(tmp_path):
    def write(served="chat", shadowed="chat", rate=1):
        variations = {
            model: {**APIS[api], "model": model, "instructions": "Help."}
            for model, api in (("large", served), ("small", shadowed))
        }
        config = {"serve": "large", "variations": variations, "shadows": [{"variation": "small", "rate": rate}]}
        path = tmp_path / "flags.json"
        path.write_text(json.dumps({"configs": {"bot": config}}))
        return path

    return write


def fates(client):
    return {fate: count for fate, count in client.stats().shadows.items() if count}


@pytest.mark.parametrize("way", ["sync", "asyncio", "trio"])
@pytest.mark.parametrize("api", APIS)
def test_invoke_and_stream_each_give_one_completed_shadow_on_every_api(server, flags, api, way):
    async def on_loop():
        async with ldai.AsyncClient(flags=flags(api, api)) as client:
            config = client.config("bot", USER)
            return client, await config.invoke("Q"), [event async for event in config.stream("Q")]

    def plainly():
        with ldai.Client(flags=flags(api, api)) as client:
            config = client.config("bot", USER)
            return client, config.invoke("Q"), list(config.stream("Q"))

    client, result, (chunk, done) = plainly() if way == "sync" else anyio.run(on_loop, backend=way)
    assert result.output == chunk.text == done.result.output == "Hi"
    assert fates(client) == {"completed": 2}
    assert len(server.bodies("large")) == len(server.bodies("small")) == 2


def test_a_shadow_changes_nothing_in_the_served_request_and_its_settings_reach_no_provider(server, flags):
    for rate in (0, 1):
        with ldai.Client(flags=flags(rate=rate)) as client:
            client.config("bot", USER).invoke("Q")
    messages = [{"role": "system", "content": "Help."}, {"role": "user", "content": "Q"}]
    assert server.bodies("large") == [{"model": "large", "messages": messages}] * 2
    assert server.bodies("small") == [{"model": "small", "messages": messages}]


def test_an_image_reaches_a_shadow_on_another_provider_and_its_task_holds_no_key(server, flags):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,QQ=="}}
    with ldai.Client(flags=flags("chat", "anthropic")) as client:
        [task] = client.config("bot", USER, skip_shadows=True).invoke([image]).shadow_tasks
        assert client.run_shadow(json.loads(json.dumps(task))).status == "completed"
    assert "key-of" not in json.dumps(task)
    assert server.bodies("large")[0]["messages"][-1]["content"] == [image]
    source = {"type": "base64", "media_type": "image/png", "data": "QQ=="}
    assert server.bodies("small")[0]["messages"][-1]["content"] == [{"type": "image", "source": source}]


@pytest.mark.parametrize(
    ("fault", "fate"),
    [
        (lambda connection: connection.hang(), "timed_out"),
        (lambda connection: (connection.begin("application/json"), connection.trickle(" ")), "timed_out"),
        (lambda connection: connection.reply('{"choices": ['), "failed"),
        (lambda connection: connection.reply({"error": {"message": "Down"}}, 503), "failed"),
    ],
    ids=["hangs", "trickles", "malformed", "down"],
)
def test_a_shadows_faulty_provider_gives_a_fate_and_never_touches_the_served_call(server, flags, fault, fate):
    server.script = lambda connection: (fault if connection.body["model"] == "small" else hello)(connection)
    with ldai.Client(flags=flags(), shadow_timeout_ms=200 if fate == "timed_out" else 60_000) as client:
        assert client.config("bot", USER).invoke("Q").output == "Hi"
    assert fates(client) == {fate: 1}
    assert len(server.bodies("small")) <= 1


BARE_SCRIPT = """
import asyncio, sys, ldai
from ldai.background import lifecycle

lifecycle.DEFAULT_TIMEOUT = 150  # On a loaded machine, an SDK's import outlasts the deadline at exit.

async def main():
    client = ldai.AsyncClient(flags=sys.argv[1], store=sys.argv[2], shadow_timeout_ms=150_000)
    config = client.config("bot", {"kind": "user", "key": "u1"})
    await asyncio.gather(*(config.invoke("Q") for _ in range(5)))
    async for event in config.stream("Q"):
        pass

asyncio.run(main())
print("The loop has ended.", flush=True)
"""


@pytest.mark.parametrize("shadowed", ["chat", "anthropic", "bedrock"])
def test_a_bare_asyncio_run_loses_no_shadow_that_is_answered_after_its_loop_ends(server, flags, tmp_path, shadowed):
    """The shadows on other providers are still importing their SDK as the script ends."""
    ended = threading.Event()

    def answer(connection):
        if connection.body.get("model") != "large":
            ended.wait()
        hello(connection)

    server.script = answer
    command = [sys.executable, "-c", BARE_SCRIPT, flags("chat", shadowed), tmp_path / "runs.db"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as script:
        line = script.stdout.readline()
        ended.set()
        assert (line, script.stderr.read()) == ("The loop has ended.\n", "")
    with Store(tmp_path / "runs.db") as store:
        assert [(shadow.status, shadow.output) for _, shadow in store.shadow_pairs()] == [("completed", "Hi")] * 6
