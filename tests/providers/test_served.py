"""The built-in providers behind a Client: what reaches the provider, and what becomes of each shadow."""

import json
import subprocess
import sys

import anyio
import pytest

import ldai
from tests.support.providers import CHAT, MESSAGES, RESPONSES, delta, events
from tests.support.scripted_server import ScriptedServer

USER = {"kind": "user", "key": "u1"}
APIS = {
    "chat": {"provider": "OpenAI"},
    "responses": {"provider": "OpenAI", "parameters": {"api": "responses"}},
    "anthropic": {"provider": "Anthropic"},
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
    stream = STREAMS[connection.path.rpartition("/")[2]]
    connection.reply(stream if connection.body.get("stream") else {**CHAT, **RESPONSES, **MESSAGES})


@pytest.fixture
def server(monkeypatch):
    with ScriptedServer(hello) as server:
        for provider in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{provider}_BASE_URL", server.url)
            monkeypatch.setenv(f"{provider}_API_KEY", f"key-of-{provider}")
        server.bodies = lambda model: [body for _, _, body in server.requests if body["model"] == model]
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


@pytest.mark.parametrize("api", APIS)
def test_every_entry_point_gives_one_completed_shadow_on_every_api(server, flags, api):
    async def on_loop():
        async with ldai.AsyncClient(flags=flags(api, api)) as client:
            config = client.config("bot", USER)
            results = [await config.invoke("Q"), [event async for event in config.stream("Q")][-1].result]
        return results, client

    with ldai.Client(flags=flags(api, api)) as client:
        config = client.config("bot", USER)
        results = [config.invoke("Q"), list(config.stream("Q"))[-1].result]
    more, async_client = anyio.run(on_loop)
    assert [result.output for result in results + more] == ["Hi"] * 4
    assert fates(client) == fates(async_client) == {"completed": 2}
    assert len(server.bodies("small")) == 4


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


def test_a_script_that_just_ends_finishes_a_shadow_whose_sdk_is_still_loading(server, flags):
    script = """
import asyncio, sys, ldai
client = ldai.AsyncClient(flags=sys.argv[1])
print(asyncio.run(client.config("bot", {"kind": "user", "key": "u1"}).invoke("Q")).output)
"""
    ran = subprocess.run([sys.executable, "-c", script, flags("chat", "anthropic")], capture_output=True, text=True)
    assert (ran.stdout, ran.stderr, len(server.bodies("small"))) == ("Hi\n", "", 1)
