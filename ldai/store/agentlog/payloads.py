"""Turns the payloads of `chat_request` and `chat_response` records into requests and responses, and back."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from ldai.core.errors import InputError
from ldai.core.messages import Message, Request, Response, Tool, ToolCall, Usage, parse_arguments, read_tool_call
from ldai.core.run import ModelStep
from ldai.core.values import EMPTY, Json, JsonObject, as_text, freeze, from_json
from ldai.store.encoding import encode

KEPT = "agentlog"
"""The key in `Request.custom` of the fields that a step has no place for: `{"request": {...}, "response": {...}}`.

It holds unknown fields, and known ones whose spelling in the file is not the one that ldai writes.
"""

_new = tuple.__new__
_REQUEST_FIELDS = frozenset({"model", "messages", "params", "tools"})
_RESPONSE_FIELDS = frozenset({"model", "content", "stop_reason", "latency_ms", "usage"})
_PLAIN_USAGE = frozenset({"input_tokens", "output_tokens", "thinking_tokens"})
_NUMBERS = (int, float)
_NOUNS: Mapping[type, str] = {str: "a string", list: "a list", dict: "an object"}


def field[T](data: JsonObject, name: str, kind: type[T], default: Any) -> T:
    """A field that may be absent or null, but not of another type."""
    value = data.get(name)
    if isinstance(value, kind):
        return value
    if value is None:
        return default  # type: ignore[no-any-return]
    raise InputError(f'"{name}" must be {_NOUNS[kind]}.')


def objects(data: JsonObject, name: str) -> list[dict[str, Json]]:
    items: list[dict[str, Json]] = field(data, name, list, [])
    for item in items:
        if not isinstance(item, dict):
            raise InputError(f'"{name}" must be a list of objects.')
    return items


def amount(data: JsonObject, name: str) -> Any:
    value = data.get(name) or 0
    if type(value) in _NUMBERS and 0 <= value < 2**53:
        return value
    raise InputError(f'"{name}" must be a number, and not negative.')


def read_request(payload: JsonObject, with_messages: bool = True) -> Request:
    kept = None if payload.keys() <= _REQUEST_FIELDS else {k: v for k, v in payload.items() if k not in _REQUEST_FIELDS}
    messages: tuple[Message, ...] = ()
    tools: tuple[Tool, ...] = ()
    if with_messages:
        messages, plain = _read_messages(objects(payload, "messages"))
        if not plain and list(map(_message_payload, messages)) != payload["messages"]:
            kept = {**(kept or {}), "messages": payload["messages"]}
        if listed := objects(payload, "tools"):
            tools, plain = _read_tools(encode(listed))
            if not plain:
                kept = {**(kept or {}), "tools": listed}
    model, parameters = field(payload, "model", str, ""), freeze(field(payload, "params", dict, EMPTY))
    custom = freeze({KEPT: {"request": kept}}) if kept else EMPTY
    return _new(
        Request, (model, messages, parameters, tools, "", None, custom, "", "completion", "", "", False, False, None)
    )


def read_messages(listed: list[dict[str, Json]]) -> tuple[Message, ...]:
    return _read_messages(listed)[0]


def _read_messages(listed: list[dict[str, Json]]) -> tuple[tuple[Message, ...], bool]:
    """The messages, and whether each is only a role and a text."""
    messages, plain = [], True
    for data in listed:
        role, content = data.get("role"), data.get("content")
        if type(content) is str and type(role) is str and len(data) == 2:
            messages.append(_new(Message, (role, content, (), "", "", False, None)))
        else:
            plain = False
            messages += _read_rich_message(data)
    return tuple(messages), plain


def _read_rich_message(data: JsonObject) -> list[Message]:
    """One message, after one more for each tool result that it holds."""
    messages, calls = [], [read_tool_call(call) for call in objects(data, "tool_calls")]
    content = data.get("content")
    if isinstance(content, list):
        parts, rest = [_as_part(part) for part in content], []
        for part in parts:
            if part.get("type") == "tool_use":
                calls.append(_read_tool_use(part))
            elif part.get("type") == "tool_result":
                answered, failed = field(part, "tool_use_id", str, ""), bool(part.get("is_error"))
                messages.append(Message("tool", _as_content(part.get("content")), (), answered, "", failed))
            else:
                rest.append(part)
        if messages and not rest and not calls:
            return messages
        only_text = len(rest) < len(parts) and len(rest) == 1 and rest[0].keys() == {"type", "text"}
        content = rest[0]["text"] if only_text and rest[0]["type"] == "text" else rest or ""
    role, answered, name = (field(data, key, str, "") for key in ("role", "tool_call_id", "name"))
    return [*messages, Message(role, _as_content(content), tuple(calls), answered, name, bool(data.get("is_error")))]


def _as_part(part: Json) -> dict[str, Json]:
    return part if isinstance(part, dict) else {"type": "text", "text": as_text(part)}


def _as_content(content: Json) -> Json:
    if isinstance(content, list):
        return freeze(list(map(_as_part, content)))
    return "" if content is None else as_text(content)


def _read_tool_use(part: JsonObject) -> ToolCall:
    return read_call(part, "name", "input", "id")


def read_call(data: JsonObject, name: str, arguments: str, call_id: str) -> ToolCall:
    """A tool call from the fields with these names."""
    given = freeze(parse_arguments(data.get(arguments)))
    return _new(ToolCall, (field(data, name, str, ""), given, field(data, call_id, str, "")))


@lru_cache(maxsize=16)
def _read_tools(text: bytes) -> tuple[tuple[Tool, ...], bool]:
    """The tools, which come again in request after request, and whether they are spelled as ldai writes them."""
    tools = tuple(map(_read_tool, listed := from_json(text)))
    return tools, list(map(_tool_payload, tools)) == listed


def _read_tool(data: JsonObject) -> Tool:
    data = field(data, "function", dict, data)
    schema = field(data, "input_schema", dict, None) or field(data, "parameters", dict, EMPTY)
    return Tool(field(data, "name", str, ""), field(data, "description", str, ""), freeze(schema))


def read_response(payload: JsonObject) -> tuple[Response, dict[str, Json]]:
    """The response, and the fields to keep beside it."""
    kept = {} if payload.keys() <= _RESPONSE_FIELDS else {k: v for k, v in payload.items() if k not in _RESPONSE_FIELDS}
    model, content = field(payload, "model", str, ""), payload.get("content")
    text, thinking, calls, plain = _read_parts(content)
    counts = field(payload, "usage", dict, EMPTY)
    usage = read_usage(counts, model)
    response = _new(Response, (text, usage, calls, field(payload, "stop_reason", str, ""), model, thinking, None))
    if not plain and _parts_of(response) != content:
        kept["content"] = content
    if counts and not (usage and (counts.keys() == _PLAIN_USAGE or _usage_payload(usage, model) == counts)):
        kept["usage"] = counts
    return response, kept


def _read_parts(content: Json) -> tuple[str, str, tuple[ToolCall, ...], bool]:
    """Text, thinking, tool calls, and whether the content is one plain text."""
    if content is None or isinstance(content, str):
        return content or "", "", (), content is None
    if not isinstance(content, list):
        raise InputError('"content" must be a list of parts.')
    texts, thoughts, calls = [], [], []
    for part in map(_as_part, content):
        kind = part.get("type")
        if kind == "text":
            texts.append(field(part, "text", str, ""))
            if len(content) == 1 and len(part) == 2 and texts[0]:
                return texts[0], "", (), True
        elif kind == "tool_use":
            calls.append(_read_tool_use(part))
        elif kind == "thinking":
            thoughts.append(field(part, "text", str, "") or field(part, "thinking", str, ""))
    return "\n".join(texts), "\n".join(thoughts), tuple(calls), False


def _counts_cache_apart(model: str) -> bool:
    # Recorders copy `input_tokens` from the provider: OpenAI's includes cached tokens, and Anthropic's does not.
    return "claude" in model


def read_usage(counts: JsonObject, model: str) -> Usage | None:
    read, written = amount(counts, "input_tokens"), amount(counts, "output_tokens")
    thinking, cached, cache_write = amount(counts, "thinking_tokens"), 0, 0
    if not counts.keys() <= _PLAIN_USAGE:
        cached, cache_write = amount(counts, "cached_input_tokens"), amount(counts, "cache_creation_input_tokens")
        if not cached or cached > read or _counts_cache_apart(model):
            cached = cached or amount(counts, "cache_read_input_tokens")
            read += cached
        read += cache_write
    # Recorders write zeros where the provider gave no counts.
    if not (read or written or thinking):
        return None
    return _new(Usage, (int(read), int(written + thinking), int(cached), int(cache_write), int(thinking)))


def _usage_payload(usage: Usage, model: str) -> dict[str, int]:
    apart = usage.cache_write + (usage.cached if _counts_cache_apart(model) else 0)
    counts = {
        "input_tokens": max(usage.input - apart, 0),
        "output_tokens": max(usage.output - usage.reasoning, 0),
        "thinking_tokens": usage.reasoning,
    }
    if usage.cached:
        counts["cached_input_tokens"] = usage.cached
    if usage.cache_write:
        counts["cache_creation_input_tokens"] = usage.cache_write
    return counts


def _tool_use(call: ToolCall) -> dict[str, Json]:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}


def _message_payload(message: Message) -> dict[str, Json]:
    role, content, calls, call_id, name, is_error, _ = message
    payload: dict[str, Json] = {"role": role, "content": content}
    if calls:
        parts = [_as_part(content)] if content and isinstance(content, str) else content
        payload["content"] = [*parts, *map(_tool_use, calls)]
    if call_id or name or is_error:
        extras = {"tool_call_id": call_id, "name": name, "is_error": is_error}
        payload |= {key: value for key, value in extras.items() if value}
    return payload


def _tool_payload(tool: Tool) -> dict[str, Json]:
    return {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}


def _parts_of(response: Response) -> list[dict[str, Json]]:
    parts: list[dict[str, Json]] = [{"type": "thinking", "text": response.thinking}] if response.thinking else []
    if response.text:
        parts.append({"type": "text", "text": response.text})
    parts += map(_tool_use, response.tool_calls)
    return parts


def _kept(step: ModelStep, side: str) -> dict[str, Json]:
    kept = step.request.custom.get(KEPT)
    return dict(kept.get(side) or {}) if kept and isinstance(kept, Mapping) else {}


def request_payload(step: ModelStep) -> dict[str, Json]:
    """The payload of a step's `chat_request`. For a step that was read from a file, it is as the file had it."""
    request, payload = step.request, _kept(step, "request")
    # A kept spelling holds only while it still says what the step says.
    if "messages" not in payload or read_messages(payload["messages"]) != request.messages:
        payload["messages"] = list(map(_message_payload, request.messages))
    if tuple(map(_read_tool, payload.get("tools", ()))) != request.tools:
        payload["tools"] = list(map(_tool_payload, request.tools))
    return {"model": request.model, "params": request.parameters, **payload}


def response_payload(step: ModelStep) -> dict[str, Json]:
    """The payload of a step's `chat_response`, likewise. It has no `usage` where that is unknown."""
    response, payload = step.response or Response(), _kept(step, "response")
    model = response.model or step.request.model
    said = (response.text, response.thinking, tuple(response.tool_calls))
    if "content" not in payload or _read_parts(payload["content"])[:3] != said:
        payload["content"] = _parts_of(response)
    if "usage" not in payload or read_usage(payload["usage"], model) != response.usage:
        payload.pop("usage", None)
        if response.usage:
            payload["usage"] = _usage_payload(response.usage, model)
    stop_reason = response.stop_reason or ("error" if step.error else "tool_use" if response.tool_calls else "end_turn")
    return {"model": model, "stop_reason": stop_reason, "latency_ms": round(step.duration_ms), **payload}
