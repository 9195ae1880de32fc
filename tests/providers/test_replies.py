import json

import anthropic
import httpx
import httpx2
import openai
import pytest
from hypothesis import given, strategies as st

from ldai.core.errors import InputError, ProviderError
from ldai.core.messages import Message, ToolCall, Usage
from ldai.providers import wire
from ldai.providers.chat import ChatReply
from ldai.providers.recorded import read_messages
from tests.support.providers import CHAT, MESSAGES, RESPONSES, answer_with, ask, call, delta, events

APIS = [("openai", {}), ("openai", {"api": "responses"}), ("anthropic", {})]
PATHS = ["/v1/chat/completions", "/v1/responses", "/v1/messages"]
START = {"type": "message_start", "message": {"usage": {"input_tokens": 100, "output_tokens": 1}}}
TEXT = [
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hel"}},
]


def read(body, path=PATHS[0]):
    kind, text = ("application/json", json.dumps(body)) if isinstance(body, dict) else ("text/event-stream", body)
    return wire.read_exchange(path, b"{}", 200, kind, text.encode())


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("provider", "custom"), APIS)
def test_an_error_inside_a_200_is_raised_with_its_status(route, builtin, provider, custom, stream):
    answer_with(route, {"error": {"message": "Upstream is busy", "code": 429}, "choices": None, "output": None})
    with pytest.raises(ProviderError, match="Upstream is busy") as raised:
        call(builtin(provider), ask(custom=custom, stream=stream))
    assert raised.value.status_code == 429


@pytest.mark.parametrize("body", ['{"choices": [', "<html>Sign in</html>", "[]", "{}", '{"choices": []}', ""])
@pytest.mark.parametrize(("provider", "custom"), APIS)
def test_a_malformed_reply_is_a_provider_error(route, builtin, provider, custom, body):
    answer_with(route, body, content_type="application/json")
    with pytest.raises(ProviderError, match="not JSON in the format"):
        builtin(provider)(ask(custom=custom))


@pytest.mark.parametrize("ending", ["", 'data: {"cho'])
@pytest.mark.parametrize(
    ("api", "start"),
    [(0, [delta("Hel")]), (1, [{"type": "response.output_text.delta", "delta": "Hel"}]), (2, [START, *TEXT])],
)
def test_a_cut_stream_fails_and_keeps_what_arrived(route, builtin, api, start, ending):
    answer_with(route, events(*start) + ending)
    items = []
    with pytest.raises(ProviderError, match="ended before"):
        call(builtin(APIS[api][0]), ask(custom=APIS[api][1], stream=True), into=items)
    assert (items[-2], items[-1].text, items[-1].stop_reason) == ("Hel", "Hel", "error")


@pytest.mark.parametrize("way", ["sync", "asyncio"])
def test_a_dropped_connection_raises_as_the_sdk_does(route, builtin, way):
    class Dropped(httpx.SyncByteStream, httpx.AsyncByteStream):
        def __iter__(self):
            yield events(delta("Hel")).encode()
            raise httpx2.ReadError("reset")

        async def __aiter__(self):
            for chunk in self:
                yield chunk

    route.mock(side_effect=lambda _: httpx.Response(200, stream=Dropped()))
    items = []
    with pytest.raises(openai.APIConnectionError):
        call(builtin("openai"), ask(stream=True), way, items)
    assert items[0] == "Hel"


def test_an_error_in_an_anthropic_stream_keeps_the_billed_tokens(route, builtin):
    answer_with(route, events(START, *TEXT, {"type": "error", "error": {"message": "Overloaded"}}))
    items = []
    with pytest.raises(anthropic.APIStatusError, match="Overloaded"):
        call(builtin("anthropic"), ask(stream=True), into=items)
    assert items[0].usage == items[-1].usage == Usage(100, 1)


def test_a_failed_response_is_an_error():
    failed = {"status": "failed", "output": [], "error": {"message": "Server broke"}}
    assert read(events({"type": "response.failed", "response": failed}), PATHS[1]).error == "Server broke"
    assert "queued" in read({"status": "queued", "output": []}, PATHS[1]).error


def test_a_chat_stream_that_finishes_with_an_error_is_no_answer():
    _, response, error = read(events(delta("Hel"), delta(finish="error"), "[DONE]"))
    assert (response.text, response.stop_reason, error) == ("Hel", "error", "The provider reported an error.")


def test_usage_comes_from_a_last_chunk_without_choices_or_is_unknown():
    usage = {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 2}}
    assert read(events(delta("a", "stop"), usage, "[DONE]")).response.usage == Usage(3, 2)
    assert read(events(delta("a"), "[DONE]"))[1:] == (read({"choices": [{"message": {"content": "a"}}]})[1:])
    assert read(events(delta("a"), "[DONE]")).response.usage is None


def test_anthropic_counts_are_running_totals():
    end = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 15}}
    assert read(events(START, *TEXT, end), PATHS[2]).response.usage == Usage(100, 15)


def test_input_includes_cached_tokens_for_every_provider():
    theirs = {"prompt_tokens": 1000, "completion_tokens": 0, "prompt_tokens_details": {"cached_tokens": 900}}
    others = {"input_tokens": 100, "output_tokens": 0, "cache_read_input_tokens": 900}
    usages = [wire.as_response(body).usage for body in ({**CHAT, "usage": theirs}, {**MESSAGES, "usage": others})]
    assert usages == [Usage(1000, 0, 900)] * 2


def test_thinking_that_only_the_total_shows_counts_as_output():
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115}
    assert read({**CHAT, "usage": usage}).response.usage == Usage(10, 105, reasoning=100)


def test_a_refusal_is_content_filter_on_every_api():
    refusal = {"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]}
    bodies = [{"choices": [{"message": {"refusal": "No."}}]}, refusal, {**MESSAGES, "stop_reason": "refusal"}]
    assert [wire.as_response(body).stop_reason for body in bodies] == ["content_filter"] * 3


def test_streamed_calls_without_an_index_stay_apart_and_broken_arguments_stay_text():
    pieces = [{"id": name, "function": {"name": name, "arguments": text}} for name, text in (("a", "{}"), ("b", '{"x'))]
    response = read(events(*(delta(tool_calls=[piece]) for piece in pieces), delta(finish="stop"))).response
    assert response.tool_calls == (ToolCall("a", {}, "a"), ToolCall("b", '{"x', "b"))
    assert response.stop_reason == "tool_use"


def test_an_sdk_object_reads_as_a_response():
    kinds = (openai.types.chat.ChatCompletion, openai.types.responses.Response, anthropic.types.Message)
    for kind, body in zip(kinds, (CHAT, RESPONSES, MESSAGES), strict=True):
        assert wire.as_response(kind.construct(**body)).text == "Hi"
    assert [wire.as_response(other) for other in ("Hi", {"a": 1}, {"choices": None, "error": "x"})] == [None] * 3


def test_each_providers_turns_read_as_the_same_messages():
    function = {"name": "f", "arguments": '{"x": 1}'}
    chat = [
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c", "function": function}]},
        {"role": "tool", "tool_call_id": "c", "content": "2"},
    ]
    items = [
        {"type": "reasoning"},
        {"type": "function_call", "call_id": "c", **function},
        {"type": "function_call_output", "call_id": "c", "output": "2"},
    ]
    blocks = [
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "f", "input": {"x": 1}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "2"}]},
    ]
    expected = (Message("assistant", "", (ToolCall("f", {"x": 1}, "c"),)), Message("tool", "2", (), "c", "f"))
    assert [read_messages(turns) for turns in (chat, items, blocks)] == [expected] * 3
    with pytest.raises(InputError, match="role"):
        read_messages(["Hello"])


@given(st.lists(st.text(min_size=1), max_size=5), st.integers(1, 40), st.sampled_from(["\n", "\r\n"]))
def test_a_stream_reads_the_same_however_its_bytes_are_split(texts, size, newline):
    lines = [": comment", *(f"data: {json.dumps(delta(text), ensure_ascii=False)}" for text in texts), "data: [DONE]"]
    body, reply = (newline * 2).join(lines).encode(), ChatReply()
    chunks = [text for start in range(0, len(body), size) for text in reply.feed(body[start : start + size])]
    assert [*chunks, *reply.end()] == texts


NAMES = st.sampled_from(
    [
        *("choices", "message", "delta", "content", "type", "text", "usage", "output", "index", "tool_calls", "error"),
        *("function", "role", "messages", "tools", "response", "refusal", "content_block_delta", "prompt_tokens"),
    ]
)
JSON = st.recursive(
    st.none() | st.integers(-1, 2) | NAMES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=4),
    max_leaves=10,
)


@given(JSON, JSON)
def test_any_json_reads_as_an_answer_or_an_error(request, body):
    for path in PATHS:
        for kind, text in (("application/json", json.dumps(body)), ("text/event-stream", events(body, "[DONE]"))):
            _, response, error = wire.read_exchange(path, json.dumps(request).encode(), 200, kind, text.encode())
            assert error or isinstance(response.text, str)
