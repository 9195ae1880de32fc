"""A recorded SDK client that makes the calls which a `Client` serves."""

import asyncio
import json

import openai
import pytest

import ldai
from ldai.store.agentlog import read_runs
from tests.support.recording import TOOLS, asking, client_of, gpt, lookup, stored

PRIVATE = {
    "kind": "user",
    "key": "u1",
    "name": "Zephyrine",
    "seats": 15,
    "_meta": {"privateAttributes": ["name", "seats"]},
}


@pytest.fixture
def flags(tmp_path):
    variation = {"provider": "openai", "model": "gpt-4o", "instructions": "Help {{ldctx.name}}."}
    (path := tmp_path / "flags.json").write_text(
        json.dumps({"configs": {"bot": {"variations": {"a": variation}, "serve": "a"}}})
    )
    return path


def serve(face, flags, server, wrapped_store, **options):
    """One served request, and then one call that is not served."""
    sdk = ldai.wrap(gpt(server), store=wrapped_store)

    def plain(request):
        return sdk.chat.completions.create(**asking(request.messages[0].text)).choices[0].message.content

    def streaming(request):
        yield plain(request)

    async def awaited(request):
        async with ldai.wrap(client_of(openai.AsyncOpenAI, server), store=wrapped_store) as own:
            return (await own.chat.completions.create(**asking(request.messages[0].text))).choices[0].message.content

    async def on_a_loop():
        async with ldai.AsyncClient(flags, handlers={"*": awaited}, **options) as client:
            await client.config("bot", PRIVATE).invoke("Hi")

    if face == "async":
        asyncio.run(on_a_loop())
    else:
        with ldai.Client(flags, handlers={"*": streaming if face == "stream" else plain}, **options) as client:
            config = client.config("bot", PRIVATE)
            if face == "track":
                with config.track("Hi") as call:
                    call.record(plain(call.request))
            else:
                list(config.stream("Hi")) if face == "stream" else config.invoke("Hi")
    sdk.chat.completions.create(**asking("Later, Zephyrine"))


every_face = pytest.mark.parametrize("face", ["invoke", "stream", "async", "track"])


@every_face
def test_a_served_call_is_stored_once(face, flags, server, db):
    serve(face, flags, server, db, store=db)
    assert [run.kind for run in stored(db)] == ["primary", "recorded"]


@every_face
def test_private_attributes_reach_neither_a_wrapped_clients_store_nor_a_session(face, flags, server, db, trace):
    with ldai.Session(trace):
        serve(face, flags, server, db)
    for runs in (stored(db), read_runs(trace)):
        assert [(run.steps[0].request.messages[0].text, run.redacted, run.usage.output) for run in runs] == [
            ("Help [REDACTED:private].", True, 15),
            ("Later, Zephyrine", False, 15),
        ]


def test_private_attributes_go_from_a_blocks_tools_and_error_too(flags, server, db, trace):
    sdk = gpt(server)

    def handler(request):
        answer = sdk.chat.completions.create(**asking(request.messages[0].text, tools=TOOLS))
        raise ValueError(lookup(**json.loads(answer.choices[0].message.tool_calls[0].function.arguments)))

    client = ldai.Client(flags, handlers={"*": handler})
    with client, ldai.Session(trace), pytest.raises(ValueError, match="Zephyrine"), ldai.run(store=db):
        client.config("bot", PRIVATE).invoke("Hi")
    for (run,) in (stored(db), read_runs(trace)):
        (tool,) = run.tool_steps
        assert all(
            "Help [REDACTED:private]." in text for text in (tool.call.arguments["order"], tool.result, run.error)
        )
