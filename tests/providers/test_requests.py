import anthropic
import openai
import pytest

from ldai.core.errors import InputError
from ldai.core.messages import Message, Tool
from ldai.core.values import freeze
from ldai.providers import wire
from tests.support.providers import answer_with, ask, call, delta, events, sent

RESPONSES = {"api": "responses"}
SCHEMA = freeze({"type": "object", "properties": {"x": {"type": "integer"}}, "required": ["x"]})
TOOLS = (Tool("f", "Does it.", SCHEMA),)


@pytest.mark.parametrize(
    ("provider", "fields", "expected"),
    [
        ("openai", {}, {"max_tokens": 9, "stop": ["x"]}),
        ("openai", {"model": "gpt-5-mini"}, {"max_completion_tokens": 9, "stop": ["x"]}),
        ("openai", {"custom": RESPONSES}, {"max_output_tokens": 9, "stop_sequences": ["x"]}),
        ("anthropic", {}, {"max_tokens": 9, "stop_sequences": ["x"]}),
    ],
)
def test_launchdarkly_spellings_and_unknown_parameters_reach_the_body(route, builtin, provider, fields, expected):
    parameters = {"maxTokens": 9, "topK": 3, "stopSequences": ["x"], "metadata": {"userId": "u"}, "toolChoice": "auto"}
    builtin(provider)(ask(parameters=freeze({**parameters, "extraBody": {"asIs": 1}}), **fields))
    body = {name: value for name, value in sent(route).items() if name not in ("model", "messages", "input")}
    assert body == {**expected, "top_k": 3, "metadata": {"userId": "u"}, "asIs": 1}


@pytest.mark.parametrize("place", ["custom", "parameters"])
def test_a_variation_asks_for_responses_without_telling_the_provider(route, builtin, place):
    assert builtin("openai")(ask(**{place: RESPONSES})).text == "Hi"
    assert route.calls.last.request.url.path == "/v1/responses"
    assert sent(route) == {"model": "m", "input": [{"role": "user", "content": "Hello"}]}
    with pytest.raises(InputError, match='"chat" or "responses"'):
        builtin("openai")(ask(parameters={"api": "response"}))


IMAGES = {
    "anthropic": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QQ=="}},
    "chat": {"type": "image_url", "image_url": {"url": "data:image/png;base64,QQ=="}},
    "responses": {"type": "input_image", "image_url": "data:image/png;base64,QQ==", "detail": "auto"},
}


@pytest.mark.parametrize("given", ["anthropic", "chat"])
@pytest.mark.parametrize("api", IMAGES)
def test_an_image_is_written_in_each_apis_form_and_other_parts_pass(given, api):
    unknown = {"type": "video", "id": "v"}
    body = wire.arguments(ask(freeze([IMAGES[given], unknown])), api)
    assert (body.get("messages") or body["input"])[0]["content"] == [IMAGES[api], unknown]


PDF = {"filename": "document.pdf", "file_data": "data:application/pdf;base64,QQ=="}
FILES = {
    "anthropic": {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "QQ=="}},
    "chat": {"type": "file", "file": PDF},
    "responses": {"type": "input_file", **PDF},
}


@pytest.mark.parametrize("given", FILES)
@pytest.mark.parametrize("api", FILES)
def test_a_file_and_its_text_are_written_in_each_apis_form(given, api):
    texts = {name: {"type": "input_text" if name == "responses" else "text", "text": "Read it."} for name in FILES}
    body = wire.arguments(ask(freeze([FILES[given], texts[given]])), api)
    assert (body.get("messages") or body["input"])[0]["content"] == [FILES[api], texts[api]]


def test_openais_settings_for_tools_are_translated_for_anthropic():
    request = ask(parameters={"toolChoice": "required", "parallelToolCalls": False}, tools=TOOLS)
    assert wire.arguments(request, "anthropic")["tool_choice"] == {"type": "any", "disable_parallel_tool_use": True}


def test_an_output_schema_is_strict_only_where_openai_takes_that(route, builtin):
    closed = {**SCHEMA, "additionalProperties": False}
    for schema, strict in ((SCHEMA, False), (closed, True), ({**closed, "required": []}, False)):
        builtin("openai")(ask(output_schema=schema))
        assert sent(route)["response_format"]["json_schema"] == {"name": "output", "schema": schema, "strict": strict}
    builtin("openai")(ask(output_schema=closed, custom=RESPONSES))
    assert sent(route)["text"]["format"]["schema"] == closed
    builtin("anthropic")(ask(output_schema=SCHEMA))
    assert sent(route)["output_config"] == {"format": {"type": "json_schema", "schema": closed}}
    builtin("deepseek")(ask(output_schema=SCHEMA))
    assert sent(route)["response_format"] == {"type": "json_object"}
    assert '"required":["x"]' in sent(route)["messages"][0]["content"]


def next_step(handler, request):
    response = call(handler, request)[-1]
    said = Message("assistant", response.text, tuple(response.tool_calls), native=response.native)
    results = [Message("tool", "2", tool_call_id=each.id, is_error=True) for each in response.tool_calls]
    call(handler, request._replace(messages=(*request.messages, said, *results)))


def test_signed_thinking_goes_back_to_anthropic_with_the_results_in_one_turn(route, builtin):
    uses = [{"type": "tool_use", "id": name, "name": "f", "input": {"x": 1}} for name in "ab"]
    blocks = [{"type": "thinking", "thinking": "Hm", "signature": "sig"}, *uses]
    stream = [{"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}}]
    for piece in ({"type": "thinking_delta", "thinking": "Hm"}, {"type": "signature_delta", "signature": "sig"}):
        stream.append({"type": "content_block_delta", "index": 0, "delta": piece})
    for index, use in enumerate(uses, 1):
        piece = {"type": "input_json_delta", "partial_json": '{"x": 1}'}
        stream.append({"type": "content_block_start", "index": index, "content_block": {**use, "input": {}}})
        stream.append({"type": "content_block_delta", "index": index, "delta": piece})
    answer_with(route, events(*stream, {"type": "message_stop"}))
    next_step(builtin("anthropic"), ask(tools=TOOLS, stream=True))
    results = [{"type": "tool_result", "tool_use_id": name, "content": "2", "is_error": True} for name in "ab"]
    assert sent(route)["messages"][1:] == [
        {"role": "assistant", "content": blocks},
        {"role": "user", "content": results},
    ]
    assert sent(route)["tools"] == [{"name": "f", "description": "Does it.", "input_schema": SCHEMA}]


def test_reasoning_items_go_back_to_responses(route, builtin):
    output = [
        {"type": "reasoning", "id": "r", "encrypted_content": "secret", "summary": []},
        {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
    ]
    answer_with(route, {"output": output})
    next_step(builtin("openai"), ask(tools=TOOLS, parameters={**RESPONSES, "store": False}))
    assert sent(route)["input"][1:] == [*output, {"type": "function_call_output", "call_id": "c", "output": "2"}]
    assert sent(route)["include"] == ["reasoning.encrypted_content"]


def test_thought_signatures_go_back_in_chat(route, builtin):
    signed = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}, "extra_content": {"s": 1}}
    answer_with(route, events(delta(reasoning_content="Hm", tool_calls=[signed]), "[DONE]"))
    next_step(builtin("gemini"), ask(tools=TOOLS, stream=True))
    said = {"role": "assistant", "content": None, "reasoning_content": "Hm", "tool_calls": [signed]}
    assert sent(route)["messages"][1:] == [said, {"role": "tool", "content": "2", "tool_call_id": "c"}]


def test_a_thought_that_openrouter_streams_in_pieces_goes_back_whole(route, builtin):
    thought = {"type": "reasoning.text", "index": 0}
    pieces = [delta(reasoning_details=[thought | piece]) for piece in ({"text": "H"}, {"text": "m", "signature": "s"})]
    answer_with(route, events(*pieces, delta(tool_calls=[{"id": "c", "function": {"name": "f"}}]), "[DONE]"))
    next_step(builtin("openrouter"), ask(tools=TOOLS, stream=True))
    assert sent(route)["messages"][1]["reasoning_details"] == [thought | {"text": "Hm", "signature": "s"}]


def test_a_stored_prompt_gives_a_shadow_no_tools(route, builtin):
    request = ask(parameters={**RESPONSES, "prompt": {"id": "pmpt_1"}, "tool_choice": "required"}, is_shadow=True)
    builtin("openai")(request)
    assert (sent(route)["tools"], sent(route)["tool_choice"]) == ([], "none")
    builtin("openai")(request._replace(tools=TOOLS))
    allowed = {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "f"}]}
    assert sent(route)["tool_choice"] == allowed
    builtin("openai")(request._replace(is_shadow=False))
    assert ("tools" in sent(route), sent(route)["tool_choice"]) == (False, "required")


def test_anthropic_gets_the_system_prompt_apart_and_room_to_think(route, builtin):
    messages = (Message("system", "Be kind."), Message("user", "Hello"))
    builtin("anthropic")(ask(messages=messages, parameters={"thinking": {"type": "enabled", "budgetTokens": 5000}}))
    assert (sent(route)["system"], sent(route)["max_tokens"], len(sent(route)["messages"])) == ("Be kind.", 9096, 1)


def test_a_stream_asks_for_usage_except_of_mistral(route, builtin):
    for provider, options in (("openai", {"include_usage": True}), ("mistral", None)):
        assert call(builtin(provider), ask(stream=True))[0] == "Hi"
        assert sent(route).get("stream_options") == options


def test_the_sdks_take_the_arguments_for_a_call_of_your_own(route):
    request = ask(parameters=freeze({"maxTokens": 9, "temperature": 0.5, "topK": 3}), tools=TOOLS)
    creators = {"chat": openai.OpenAI().chat.completions, "responses": openai.OpenAI().responses}
    for api, creator in {**creators, "anthropic": anthropic.Anthropic().messages}.items():
        assert wire.as_response(creator.create(**wire.arguments(request, api))).text == "Hi"
        assert (sent(route)["top_k"], sent(route)["temperature"], len(sent(route)["tools"])) == (3, 0.5, 1)
