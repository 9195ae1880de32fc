"""What goes to a model and what comes back, in a form that belongs to no provider."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ldai.core.errors import InputError
from ldai.core.values import EMPTY, Json, JsonObject, freeze, from_json, thaw

Content = str | Sequence[JsonObject]
"""Plain text, or a list of parts such as `{"type": "text", "text": ...}` and `{"type": "image", "source": ...}`."""

SYSTEM_ROLES = ("system", "developer")


class Usage(NamedTuple):
    """Token counts. `input` includes `cached` and `cache_write`; `output` includes `reasoning`."""

    input: int = 0
    output: int = 0
    cached: int = 0
    cache_write: int = 0
    reasoning: int = 0

    @property
    def total(self) -> int:
        return self.input + self.output


def total_usage(usages: Iterable[Usage | None]) -> Usage | None:
    """The sum of the known counts, or None when none is known: unknown is not zero."""
    known = [usage for usage in usages if usage is not None]
    if len(known) > 1:
        return Usage(*map(sum, zip(*known, strict=True)))
    return known[0] if known else None


class Tool(NamedTuple):
    """A function that the model may call. `parameters` is a JSON Schema; `custom` is for the application."""

    name: str
    description: str = ""
    parameters: JsonObject = EMPTY
    custom: JsonObject = EMPTY


class ToolCall(NamedTuple):
    """A model's request to run a tool. `arguments` is a mapping, or the raw text if that was not a JSON object."""

    name: str
    arguments: Json = EMPTY
    id: str = ""


def parse_arguments(arguments: Json) -> Json:
    """Tool arguments as a mapping where they are one, whether they came as JSON text or as data."""
    if not isinstance(arguments, str):
        return {} if arguments is None else arguments
    try:
        parsed = from_json(arguments.strip() or "{}")
    except ValueError:
        return arguments
    return parsed if isinstance(parsed, dict) else arguments


class Message(NamedTuple):
    """One turn. The role is system, user, assistant or tool.

    `native` is `Response.native`, carried into the next step of a tool loop.
    """

    role: str
    content: Content
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str = ""
    name: str = ""
    is_error: bool = False
    native: Json = None

    @property
    def text(self) -> str:
        return text_of(self.content)


def text_of(content: Content) -> str:
    """The text of some content, without its other parts."""
    if isinstance(content, str):
        return content
    return "\n".join(text for part in content if isinstance(text := part.get("text"), str))


class Request(NamedTuple):
    """One call to a model, as a handler receives it. Nothing in it can be changed.

    `stream` says that the caller reads chunks; `timeout` is the seconds that a background call may take.
    """

    model: str
    messages: tuple[Message, ...] = ()
    parameters: JsonObject = EMPTY
    tools: tuple[Tool, ...] = ()
    provider: str = ""
    output_schema: JsonObject | None = None
    custom: JsonObject = EMPTY
    region: str = ""
    mode: str = "completion"
    config_key: str = ""
    variation_key: str = ""
    is_shadow: bool = False
    stream: bool = False
    timeout: float | None = None


class Response(NamedTuple):
    """A model's answer. `usage` is None when the provider gave none.

    `stop_reason` is end_turn, tool_use, max_tokens, stop_sequence, content_filter (a refusal too), error, or empty.
    `model` is the name that the provider reported. `native` is whatever the provider needs back in the next step of a
    tool loop, such as signed thinking blocks; it is never stored.
    """

    text: str = ""
    usage: Usage | None = None
    tool_calls: Sequence[ToolCall] = ()
    stop_reason: str = ""
    model: str = ""
    thinking: str = ""
    native: Json = None


def read_content(content: Any, place: str) -> Content:
    """A snapshot of a string or a list of parts."""
    if isinstance(content, str):
        return content
    if content is None:
        return ""
    if isinstance(content, list | tuple):
        parts: Sequence[JsonObject] = freeze(
            [{"type": "text", "text": part} if isinstance(part, str) else part for part in content]
        )
        if all(isinstance(part, dict) for part in parts):
            return parts
    raise InputError(f"{place} must be a string or a list of content parts, not {type(content).__name__}.")


def read_tool_call(data: JsonObject) -> ToolCall:
    """A call as `tool_call_data` writes it, or in OpenAI's form."""
    function = data.get("function") or data
    arguments = freeze(parse_arguments(function.get("arguments")))
    return ToolCall(str(function.get("name") or ""), arguments, str(data.get("id") or ""))


def read_message(data: Any, place: str = "A message") -> Message:
    """A snapshot of a Message, or of a mapping as `message_data` writes it or in OpenAI's form."""
    if isinstance(data, Message):
        calls = tuple(call._replace(arguments=freeze(call.arguments)) for call in data.tool_calls)
        return data._replace(content=read_content(data.content, place), tool_calls=calls)
    if not isinstance(data, Mapping):
        data = freeze(data)
    if not isinstance(data, Mapping) or not isinstance(data.get("role"), str):
        raise InputError(f'{place} must be a mapping with a "role" and a "content".')
    listed = data.get("tool_calls") or ()
    if not isinstance(listed, list | tuple) or not all(isinstance(call, Mapping | ToolCall) for call in listed):
        raise InputError(f'"tool_calls" of {place} must be a list of mappings.')
    return Message(
        data["role"],
        read_content(data.get("content"), f"The content of {place}"),
        tuple(read_tool_call(call._asdict() if isinstance(call, ToolCall) else call) for call in listed),
        str(data.get("tool_call_id") or ""),
        str(data.get("name") or ""),
        bool(data.get("is_error")),
    )


def tool_call_data(call: ToolCall) -> dict[str, Json]:
    return {"name": call.name, "arguments": thaw(call.arguments), "id": call.id}


def message_data(message: Message) -> dict[str, Json]:
    """A message as plain JSON, without its empty fields."""
    data = {"role": message.role, "content": thaw(message.content)}
    if message.tool_calls:
        data["tool_calls"] = [tool_call_data(call) for call in message.tool_calls]
    if message.tool_call_id:
        data["tool_call_id"] = message.tool_call_id
    if message.name:
        data["name"] = message.name
    if message.is_error:
        data["is_error"] = True
    return data
