"""`ldai.wrap` on the real SDKs, against a server on loopback."""

import base64
import gc
import gzip
import json

import anthropic
import anyio
import httpx2
import openai
import pydantic
import pytest

import ldai
from ldai.store.database import Store
from tests.support.providers import events
from tests.support.recording import (
    TOOLS,
    USAGE,
    agent,
    answer,
    asking,
    chunk,
    claude,
    claude_events,
    client_of,
    completion,
    gpt,
    shape,
    stall,
    stored,
)
from tests.support.stored_runs import everything

WITH_USAGE = {"stream_options": {"include_usage": True}}


class Count(pydantic.BaseModel):
    n: int


def inside(manager, read):
    with manager as entered:
        return read(entered)


def raw(response, read=lambda parsed: parsed):
    return response.headers["x-request-id"], response.elapsed is not None, read(response.parse())


def raw_stream(response):
    return response.headers["x-request-id"], list(response.parse())


GPT_WAYS = {
    "create": lambda c: c.chat.completions.create(**asking()),
    "parse": lambda c: c.chat.completions.parse(**asking(response_format=Count)),
    "stream=True": lambda c: list(c.chat.completions.create(**asking(stream=True, **WITH_USAGE))),
    "with stream": lambda c: inside(c.chat.completions.create(**asking(stream=True, **WITH_USAGE)), list),
    "helper": lambda c: inside(c.chat.completions.stream(**asking(**WITH_USAGE)), lambda s: s.get_final_completion()),
    "raw": lambda c: raw(c.chat.completions.with_raw_response.create(**asking())),
    "raw stream": lambda c: raw_stream(
        c.chat.completions.with_raw_response.create(**asking(stream=True, **WITH_USAGE))
    ),
    "streaming response": lambda c: inside(
        c.chat.completions.with_streaming_response.create(**asking()), type_and_json
    ),
    "with_options": lambda c: c.with_options(timeout=9).chat.completions.create(**asking()),
    "responses": lambda c: c.responses.create(model="gpt-4o", input="Hello"),
}
CLAUDE_WAYS = {
    "create": lambda c: c.messages.create(**asking()),
    "beta": lambda c: c.beta.messages.create(**asking()),
    "parse": lambda c: c.messages.parse(**asking(output_format=Count)),
    "stream=True": lambda c: list(c.messages.create(**asking(stream=True))),
    "helper": lambda c: inside(c.messages.stream(**asking()), lambda s: s.get_final_message()),
    "raw": lambda c: raw(c.messages.with_raw_response.create(**asking())),
}


def type_and_json(response):
    return type(response), response.json()


@pytest.mark.parametrize(
    ("make", "way"),
    [
        pytest.param(make, way, id=f"{make.__name__} {name}")
        for make, ways in ((gpt, GPT_WAYS), (claude, CLAUDE_WAYS))
        for name, way in ways.items()
    ],
)
def test_each_way_of_calling_gives_what_it_gave_and_is_recorded_once(server, db, make, way):
    client = make(server)
    before = way(client)
    assert ldai.wrap(client, task_type="review", store=db, tags={"env": "dev"}) is client
    after = way(client)
    assert (type(after), after) == (type(before), before)
    assert server.requests[0][2] == server.requests[1][2]
    (run,) = stored(db)
    assert (run.kind, run.task_type, run.status, run.tags) == ("recorded", "review", "completed", {"env": "dev"})
    assert (run.steps[0].request.messages[0].content, run.output, run.usage) == ("Hello", '{"n": 1}', USAGE)
    assert run.latency_ms > 0 and run.steps[0].cost > 0


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_async_clients_are_recorded(server, db, backend):
    async def main():
        async with ldai.wrap(client_of(openai.AsyncOpenAI, server), store=db) as client:
            await client.chat.completions.create(**asking())
            async with await client.chat.completions.create(**asking(stream=True)) as stream:
                assert len([part async for part in stream]) == 2
        client = ldai.wrap(client_of(anthropic.AsyncAnthropic, server), store=db)
        async with client, client.messages.stream(**asking()) as stream:
            assert await stream.get_final_text() == '{"n": 1}'

    anyio.run(main, backend=backend)
    runs = stored(db)
    assert {(run.status, run.output) for run in runs} == {("completed", '{"n": 1}')}
    # Nobody asked for the usage of the second.
    assert [(run.usage, bool(run.steps[0].first_token_ms)) for run in runs] == [
        (USAGE, False),
        (None, True),
        (USAGE, True),
    ]


def hang_up(connection):
    connection.close_connection = True


def break_off(connection):
    connection.begin()
    connection.write(events(chunk("Hel")))
    hang_up(connection)


@pytest.mark.parametrize(
    ("script", "error_type", "output"),
    [
        (lambda c: c.reply({"error": {"message": "Slow down"}}, 429), "HTTP429", ""),
        (hang_up, "RemoteProtocolError", ""),
        (break_off, "RemoteProtocolError", "Hel"),
        (lambda c: c.reply(events(chunk("Hel"), {"error": {"message": "Overloaded"}})), "ProviderError", "Hel"),
    ],
)
def test_a_failed_call_raises_what_it_raised_and_is_recorded(server, db, script, error_type, output):
    server.script, raised = script, []
    for client in (gpt(server), ldai.wrap(gpt(server), store=db)):
        with pytest.raises((openai.APIError, httpx2.HTTPError)) as caught:
            list(client.chat.completions.create(**asking(stream=True)))
        raised.append((caught.type, str(caught.value)))
    assert raised[0] == raised[1]
    assert [(run.status, run.error_type, run.output) for run in stored(db)] == [("failed", error_type, output)]


def test_an_error_sent_with_status_200_is_no_success(server, db):
    server.script = lambda c: c.reply({"error": {"message": "No capacity"}})
    assert ldai.wrap(gpt(server), store=db).chat.completions.create(**asking()).choices is None
    assert [(run.status, run.error) for run in stored(db)] == [("failed", "No capacity")]


def test_each_retry_is_recorded(server, db):
    server.script = lambda c: answer(c) if server.requests[1:] else c.reply({}, 500, **{"retry-after-ms": "1"})
    ldai.wrap(gpt(server, max_retries=1), store=db).chat.completions.create(**asking())
    assert [(run.status, run.tags) for run in stored(db)] == [("failed", {}), ("completed", {"retries": "1"})]


@pytest.mark.parametrize(("reads", "closes"), [(True, True), (True, False), (False, False)])
def test_an_abandoned_stream_is_recorded_with_what_had_arrived(server, db, reads, closes):
    server.script = stall
    client = ldai.wrap(gpt(server), store=db)
    stream = client.chat.completions.create(**asking(stream=True))
    if reads:
        next(stream)
    if closes:
        stream.close()
    else:
        del stream
        gc.collect()
    assert [(run.status, run.output) for run in stored(db)] == [("abandoned", "Hel" if reads else "")]


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_cancellation_in_a_stream_reaches_the_caller(server, db, backend):
    server.script = stall

    async def main():
        async with ldai.wrap(client_of(openai.AsyncOpenAI, server), store=db) as client:
            with anyio.CancelScope() as scope:
                async for _ in await client.chat.completions.create(**asking(stream=True)):
                    scope.cancel()
            return scope.cancelled_caught

    assert anyio.run(main, backend=backend)
    assert [(run.status, run.output) for run in stored(db)] == [("cancelled", "Hel")]


def test_a_compressed_answer_is_read(server, db):
    def compressed(connection):
        data = gzip.compress(json.dumps(completion("Small")).encode())
        connection.begin("application/json", **{"content-encoding": "gzip"})
        connection.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(data), data))

    server.script = compressed
    ldai.wrap(gpt(server), store=db).chat.completions.create(**asking())
    assert stored(db)[0].output == "Small"


def test_a_mock_transport_is_recorded(server, db):
    http = httpx2.Client(transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json=completion("Mock"))))
    ldai.wrap(gpt(server, http_client=http), store=db).chat.completions.create(**asking())
    assert stored(db)[0].output == "Mock"


def test_claude_on_vertex_and_bedrock_is_recorded(server, db):
    http = httpx2.Client(verify=False, trust_env=False)
    options = {"base_url": server.url, "http_client": http, "max_retries": 0}
    vertex = ldai.wrap(anthropic.AnthropicVertex(region="r", project_id="p", access_token="t", **options), store=db)
    vertex.messages.create(**asking(model="claude-sonnet-4-5@1"))
    list(vertex.messages.create(**asking(model="claude-sonnet-4-5@1", stream=True)))
    vertex.messages.count_tokens(model="claude-sonnet-4-5@1", messages=[])
    bedrock = ldai.wrap(anthropic.AnthropicBedrock(aws_region="r", api_key="t", **options), store=db)
    bedrock.messages.create(**asking(model="anthropic.claude-v9:0"))

    def frames(connection):
        connection.begin("application/vnd.amazon.eventstream")
        for event in claude_events('{"n": 1}'):
            connection.write(
                f'\0\0\1:event-type{{"bytes":"{base64.b64encode(json.dumps(event).encode()).decode()}"}}\1'
            )
        connection.write("")

    server.script = frames
    with bedrock.messages.with_streaming_response.create(**asking(model="anthropic.claude-v9:0", stream=True)) as sent:
        sent.read()
    assert [(run.steps[0].request.model, run.output, run.usage) for run in stored(db)] == [
        (model, '{"n": 1}', USAGE) for model in ["claude-sonnet-4-5@1"] * 2 + ["anthropic.claude-v9:0"] * 2
    ]


def test_changing_the_messages_afterwards_does_not_change_the_record(server, db):
    arguments = asking("Before")
    ldai.wrap(gpt(server), store=db).chat.completions.create(**arguments)
    arguments["messages"][0]["content"] = "After"
    assert stored(db)[0].steps[0].request.messages[0].content == "Before"


def test_tool_calls_and_results_in_the_messages_become_steps(server, db):
    agent(ldai.wrap(gpt(server), store=db), tool=lambda order: "sent")
    first, second = stored(db)
    assert (shape(first), shape(second), second.steps[0].result) == (["model", "A7"], ["A7", "model"], '"sent"')


def test_secrets_and_the_api_key_are_not_stored(server, db):
    ldai.wrap(gpt(server), store=db).chat.completions.create(**asking("I am ada@example.com"))
    assert stored(db)[0].steps[0].request.messages[0].content == "I am [REDACTED:email]"
    assert "never-stored" not in everything(Store(db))


def test_without_capture_no_prompt_is_kept_anywhere(server, db, trace):
    client = ldai.wrap(gpt(server), capture_inputs=False, store=db)
    tools = [{"type": "function", "function": {**TOOLS[0]["function"], "description": "plum"}}]
    call = {"id": "c", "type": "function", "function": {"name": "lookup", "arguments": '{"order": "plum"}'}}
    turns = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": "plum"}]
    with ldai.Session(trace):
        for text in ("plum", "plum", "plum pie"):
            client.chat.completions.create(**asking(text, stop=["plum"]))
        with ldai.run():
            client.chat.completions.create(**asking(messages=turns, tools=tools))
            ldai.tool(lambda text: text)("plum")
        server.script = lambda c: c.reply({"error": {"message": "plum is not allowed"}}, 400)
        with pytest.raises(openai.BadRequestError):
            client.chat.completions.create(**asking("plum"))
    a, b, c, _, _ = runs = stored(db)
    assert "plum" not in everything(Store(db)) + trace.read_text()
    assert a.fingerprints.input == b.fingerprints.input != c.fingerprints.input
    assert (a.output, a.usage, {run.captured for run in runs}) == ('{"n": 1}', USAGE, {False})


def test_wrapping_again_replaces_the_settings_and_leaves_a_shared_http_client_alone(server, db):
    other = gpt(server)
    client = ldai.wrap(ldai.wrap(other.with_options(), "old", store=db), "new", store=db)
    for each in (client, other):
        each.chat.completions.create(**asking())
    assert [run.task_type for run in stored(db)] == ["new"]
    del client, each
    gc.collect()
    assert other.chat.completions.create(**asking()).id == "c"


def test_other_endpoints_are_not_recorded(server, db):
    ldai.wrap(claude(server), store=db).messages.count_tokens(model="m", messages=[])
    assert (len(server.requests), stored(db)) == (1, [])


def test_a_moved_hook_and_wrong_arguments_are_refused_at_once(server, db, monkeypatch):
    with pytest.raises(ldai.InputError, match="needs an OpenAI or Anthropic client"):
        ldai.wrap(openai.OpenAI, store=db)
    with pytest.raises(ldai.InputError, match="task_type must be a name"):
        ldai.wrap(gpt(server), 7, store=db)
    # The method is still there, but nothing calls it.
    monkeypatch.setattr(httpx2.Client, "_send_handling_redirects", lambda *_: None)
    with pytest.raises(ldai.InputError, match="no longer sends them through Client._send_single_request"):
        ldai.wrap(gpt(server), store=db)


def test_a_damaged_store_never_reaches_the_caller(server, db):
    db.write_text("This is no database. " * 100)
    assert ldai.wrap(gpt(server), store=db).chat.completions.create(**asking()).id == "c"
    recorder = ldai.recorder(db)
    assert (recorder.flush(), recorder.depth, recorder.dropped) == (True, 0, 1)


def test_the_default_store_holds_all_that_was_recorded(server, db, monkeypatch):
    monkeypatch.setenv("LDAI_DB", str(db))
    ldai.wrap(gpt(server)).chat.completions.create(**asking())
    with ldai.default_store() as store:
        assert [run.task_type for run in store.runs()] == ["default"]


def test_the_time_that_a_reader_spends_between_chunks_is_not_the_models(server, db, monkeypatch):
    clock = [0.0]
    for module in ("tap", "calls"):
        monkeypatch.setattr(f"ldai.recording.{module}.perf_counter", lambda: clock[0])

    def two_seconds_a_chunk(_):
        def body():
            for item in (chunk("Hel"), chunk("lo", "stop")):
                clock[0] += 2
                yield events(item).encode()

        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=body())

    client = gpt(server, http_client=httpx2.Client(transport=httpx2.MockTransport(two_seconds_a_chunk)))
    for _ in ldai.wrap(client, store=db).chat.completions.create(**asking(stream=True)):
        clock[0] += 60
    (step,) = stored(db)[0].steps
    assert (step.response.text, step.first_token_ms, step.duration_ms) == ("Hello", 2000, 4000)


def test_without_capture_a_session_keeps_no_result_of_a_tool_that_the_model_asked_for(server, trace):
    with ldai.Session(trace):
        agent(ldai.wrap(gpt(server), capture_inputs=False, store=False), tool=ldai.tool("lookup")(lambda order: "plum"))
    assert ('"tool_result"' in trace.read_text(), "plum" in trace.read_text()) == (True, False)
