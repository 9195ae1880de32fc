"""Real providers' replies, through the real SDKs and through the reader of recordings."""

import json

import anthropic
import anyio
import openai
import pytest

from ldai.core.messages import Usage
from ldai.providers import wire
from tests.support.providers import answer_with, call, sent

FRANCE = "The capital of France is Paris."
FAMILY = [("retrieve_entity_info", {"name": name}) for name in ("Alice", "Bob", "Charlie", "Daisy")]
WEATHER = [("get_current_weather", {"location": place}) for place in ("Seattle, WA", "San Francisco, CA")]
RATE = [("get_exchange_rate", {"from_currency": "USD", "to_currency": "EUR"})]
DICE = [("load_capability", {"id": "DICE_ROLL"})]
# The start of the text, the usage, and the tool calls or an unusual stop reason.
ANSWERS = {
    "anthropic_cache_read_and_write": ("Python is a beginner", (1532, 33, 1111, 418), None),
    "anthropic_parallel_tool_calls": ("I'll help you", (423, 202), FAMILY),
    "anthropic_parallel_tool_results": ("Based on the", (771, 77), None),
    "anthropic_stream_server_tool": ("I'll calculate", (4714, 304), None),
    "anthropic_stream_text": ("2", (20, 5), None),
    "anthropic_stream_thinking": ("Here are the basic", (43, 282), None),
    "anthropic_stream_tool_call": ("Let me search", (1591, 175), RATE),
    "anthropic_structured": ('{"amount":12.34}', (222, 10), None),
    "anthropic_text": (FRANCE, (20, 10), None),
    "anthropic_thinking": ("Here's how to cross", (43, 321), None),
    "deepseek_tool_call_cached_reasoning": ("Let me load", (563, 116, 512, 0, 60), DICE),
    "groq_stream_tool_call": ("", (304, 49, 0, 0, 23), [("get_something_by_name", {"name": "example"})]),
    "mistral_cached": ("cache probe two.", (268, 5, 224), None),
    "ollama_structured": ('{ "city": "Paris"', (136, 15), None),
    "openai_chat_cached": ("OK", (4020, 4, 4012), None),
    "openai_chat_reasoning": ("When it comes", (577, 2320, 0, 0, 1792), None),
    "openai_chat_refusal": ("I'm very sorry", (79, 12), "content_filter"),
    "openai_chat_stream_no_usage": ("This is a test.", None, None),
    "openai_chat_stream_parallel_tool_calls": ("", (75, 51), WEATHER),
    "openai_chat_stream_refusal": ("I'm sorry", (79, 11), "content_filter"),
    "openai_chat_stream_text": ('"This is a test."', (12, 5), None),
    "openai_chat_stream_tool_call": ("", (53, 15), [("get_capital", {"country": "UK"})]),
    "openai_chat_stream_tool_result": ("The capital of the UK", (78, 9), None),
    "openai_chat_structured": ('{"city":"Mexico City"', (92, 15), None),
    "openai_chat_text": (FRANCE, (24, 8), None),
    "openai_chat_tool_call": ("", (50, 15), [("get_temperature", {"city": "Tokyo"})]),
    "openai_chat_tool_result": ("The temperature in Tokyo", (75, 15), None),
    "openai_chat_truncated": ('{"', (79, 1), "max_tokens"),
    "openai_chat_two_choices": ("This is a test.", (12, 24), None),
    "openai_responses_cached": ("OK", (4020, 5, 4012), None),
    "openai_responses_stream_reasoning": ("", (53, 469, 0, 0, 448), [("final_result", {"result": 6666})]),
    "openai_responses_stream_tool_call": ("", (255, 16), [("get_capital", {"country": "France"})]),
    "openai_responses_stream_tool_result": (FRANCE, (278, 9), None),
    "openai_responses_structured": ('{"city":"Mexico City"', (89, 16), None),
    "openai_responses_text": (FRANCE, (14, 8), None),
    "openai_responses_tool_call": ("", (40, 18), [("get_capital", {"country": "PotatoLand"})]),
    "openai_responses_tool_result": ("The capital of PotatoLand", (67, 11), None),
}
ERRORS = {
    "anthropic_error_400": (anthropic.BadRequestError, "does not support effort"),
    "groq_stream_error_midway": (openai.APIError, "Tool call validation failed"),
    "openai_chat_error_400": (openai.BadRequestError, "Unsupported value"),
    "openai_chat_error_404": (openai.NotFoundError, "does not exist"),
    "openai_responses_error_400": (openai.BadRequestError, "Invalid 'temperature'"),
    "openrouter_error_429": (openai.RateLimitError, "Provider returned error"),
    "openrouter_stream_error_midway": (openai.APIError, "Token limit reached"),
}


def load(shared, name, route):
    tape = json.loads((shared / "data/provider_cassettes" / f"{name}.json").read_bytes())
    answer_with(route, tape["body"], tape["status"], tape["content_type"])
    request = json.dumps(tape["request"]).encode()
    return wire.read_exchange(tape["url_path"], request, tape["status"], tape["content_type"], tape["body"].encode())


def test_every_cassette_has_an_expectation(shared):
    assert {path.stem for path in (shared / "data/provider_cassettes").glob("*.json")} == {*ANSWERS, *ERRORS}


@pytest.mark.parametrize("name", ANSWERS)
def test_a_cassette_gives_its_text_tool_calls_and_usage(shared, route, builtin, name):
    start, usage, ending = ANSWERS[name]
    request, recorded, error = load(shared, name, route)
    *chunks, response = call(builtin(name.partition("_")[0]), request)
    assert (response, error) == (recorded, None)
    assert response.text.startswith(start) if start else response.text == ""
    assert response.usage == (usage and Usage(*usage))
    calls = ending if isinstance(ending, list) else []
    assert [tool_call[:2] for tool_call in response.tool_calls] == calls
    assert response.stop_reason == ("tool_use" if calls else ending or "end_turn")
    if request.stream:
        assert "".join(chunk for chunk in chunks if isinstance(chunk, str)) == response.text
    again = wire.read_exchange(route.calls.last.request.url.path, json.dumps(sent(route)).encode(), 500, "", b"")
    assert again.request.tools == request.tools
    assert [m.text for m in again.request.messages if m.text] == [m.text for m in request.messages if m.text]


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_async_calls_give_the_same_answers(shared, route, builtin, backend):
    async def play():
        for name in ANSWERS:
            request, recorded, _ = load(shared, name, route)
            answer = builtin(name.partition("_")[0]).call_async(request)
            assert ([item async for item in answer][-1] if request.stream else await answer) == recorded

    anyio.run(play, backend=backend)


@pytest.mark.parametrize("way", ["sync", "trio"])
@pytest.mark.parametrize("name", ERRORS)
def test_a_cassette_of_an_error_raises_the_sdks_own(shared, route, builtin, name, way):
    kind, words = ERRORS[name]
    request, _, error = load(shared, name, route)
    assert words in error
    with pytest.raises(kind, match=words):
        call(builtin(name.partition("_")[0]), request._replace(timeout=5), way)
