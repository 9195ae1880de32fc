"""Reads a request that someone else wrote for a provider back into a Request."""

from collections.abc import Iterable, Iterator

from ldai.core.errors import InputError
from ldai.core.messages import Message, Request, Tool, read_message
from ldai.core.values import EMPTY, Json, JsonObject, freeze
from ldai.providers.apis import CHAT, MESSAGES, RESPONSES, Api
from ldai.providers.parts import simplest
from ldai.providers.reply import WRONG_SHAPE

_NOT_PARAMETERS = ("model", "messages", "input", "system", "instructions", "tools", "stream", "stream_options")
# Where each API keeps the schema of the answer.
_FORMATS = {
    CHAT: ("response_format", "json_schema"),
    RESPONSES: ("text", "format"),
    MESSAGES: ("output_config", "format"),
}
_NOT_CONTENT = ("tool_use", "tool_result", "thinking", "redacted_thinking")


def read_request(api: Api, body: JsonObject) -> Request:
    """Raises InputError, or one of WRONG_SHAPE."""
    turns = body.get("messages") or body.get("input") or []
    turns = [{"role": "user", "content": turns}] if isinstance(turns, str) else turns
    if system := body.get("system") or body.get("instructions"):
        turns = [{"role": "system", "content": system}, *turns]
    parameters = {name: value for name, value in body.items() if name not in _NOT_PARAMETERS and value is not None}
    tools = body.get("tools") or ()
    if hosted := [tool for tool in tools if not _is_function(tool)]:
        parameters["tools"] = hosted
    schema = _take_schema(api, parameters)
    return Request(
        model=str(body.get("model") or ""),
        messages=read_messages(turns),
        parameters=freeze(parameters),
        tools=tuple(_tool(tool.get("function") or tool) for tool in tools if _is_function(tool)),
        provider="anthropic" if api is MESSAGES else "openai",
        output_schema=schema,
        custom=freeze({"api": "responses"}) if api is RESPONSES else EMPTY,
        stream=body.get("stream") is True,
    )


def _is_function(tool: JsonObject) -> bool:
    return tool.get("type") == "function" or "input_schema" in tool


def _tool(spec: JsonObject) -> Tool:
    schema = freeze({**(spec.get("parameters") or spec.get("input_schema") or {})})
    return Tool(str(spec["name"]), str(spec.get("description") or ""), schema)


def _take_schema(api: Api, parameters: dict[str, Json]) -> JsonObject | None:
    outer, inner = _FORMATS[api]
    schema = (parameters.get(outer, {}).get(inner) or {}).get("schema")
    if not isinstance(schema, dict):
        return None
    if rest := {name: value for name, value in parameters.pop(outer).items() if name not in (inner, "type")}:
        parameters[outer] = rest
    frozen: JsonObject = freeze(schema)
    return frozen


def read_messages(turns: Iterable[Json]) -> tuple[Message, ...]:
    """Messages from OpenAI's or Anthropic's message dicts, or from Responses items. Raises InputError."""
    plain: list[dict[str, Json]] = []
    try:
        for turn in turns:
            if turn.get("type") == "function_call":
                if not plain or plain[-1]["role"] != "assistant":
                    plain.append({"role": "assistant"})
                plain[-1]["tool_calls"] = plain[-1].get("tool_calls") or []
                plain[-1]["tool_calls"].append({**turn, "id": turn.get("call_id")})
            else:
                plain += _plain(turn)
        messages = [read_message(data) for data in plain]
    except InputError:
        raise
    except WRONG_SHAPE:
        raise InputError('Each message must be a mapping with a "role" and a "content".') from None
    names: dict[str, str] = {}
    for index, message in enumerate(messages):
        names.update((call.id, call.name) for call in message.tool_calls)
        if message.role == "tool" and not message.name:
            messages[index] = message._replace(name=names.get(message.tool_call_id, ""))
    return tuple(messages)


def _plain(turn: JsonObject) -> Iterator[dict[str, Json]]:
    """One turn in OpenAI's form. Anthropic puts several tool results in a turn, and OpenAI one."""
    if turn.get("type") == "function_call_output":
        yield {"role": "tool", "content": simplest(turn.get("output")), "tool_call_id": turn.get("call_id")}
    if "role" not in turn and "type" in turn:
        return
    content, calls = turn.get("content"), [*(turn.get("tool_calls") or ())]
    if isinstance(content, list):
        blocks = [{"type": "text", "text": block} if isinstance(block, str) else block for block in content]
        results = [block for block in blocks if block.get("type") == "tool_result"]
        for result in results:
            call_id = result.get("tool_use_id")
            yield {**result, "role": "tool", "content": simplest(result.get("content")), "tool_call_id": call_id}
        calls += [{**block, "arguments": block.get("input")} for block in blocks if block.get("type") == "tool_use"]
        content = simplest([block for block in blocks if block.get("type") not in _NOT_CONTENT])
        if results and not content:
            return
    yield {**turn, "role": turn["role"], "content": content, "tool_calls": calls}
