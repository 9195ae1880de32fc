"""The chat completions format, which OpenAI and most other providers speak."""

import re

from ldai.core.messages import Message, Request, ToolCall, Usage, text_of
from ldai.core.values import Json, JsonObject, as_text
from ldai.providers import parameters
from ldai.providers.output_format import named_schema
from ldai.providers.parts import for_chat
from ldai.providers.reply import Reply, ReportedError, count, native_of, tool_call

# These models refuse max_tokens, which is the only spelling that many other servers know.
_REASONING_MODEL = re.compile(r"o\d|gpt-[5-9]")
_STOP_REASONS = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "function_call": "tool_use",
    "length": "max_tokens",
    "model_length": "max_tokens",
    "content_filter": "content_filter",
}


def write(request: Request) -> dict[str, Json]:
    body = parameters.body_fields(request)
    modern = "max_completion_tokens" in body or _REASONING_MODEL.match(request.model)
    parameters.rename(body, parameters.MAX_TOKENS, "max_completion_tokens" if modern else "max_tokens")
    parameters.rename(body, ("stop_sequences",), "stop")
    functions = [
        {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}
        for name, description, schema, _ in request.tools
    ]
    parameters.add_tools(body, functions)
    if request.output_schema is not None:
        body["response_format"] = {"type": "json_schema", "json_schema": named_schema(request.output_schema)}
    stream_options = body.pop("stream_options", {})
    if request.stream:
        body.update(stream=True, stream_options={"include_usage": True, **stream_options})
    return {"model": request.model, "messages": [_message(message) for message in request.messages], **body}


def _message(message: Message) -> dict[str, Json]:
    role, content = message.role, message.content
    data: dict[str, Json] = {"role": role, "content": content if type(content) is str else for_chat(content)}
    if role == "tool":
        data["tool_call_id"] = message.tool_call_id
    elif message.name:
        data["name"] = message.name
    if message.tool_calls:
        data["content"] = data["content"] or None
        data["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": as_text(arguments)}}
            for name, arguments, call_id in message.tool_calls
        ]
        if native := native_of(message, ChatReply.api):
            data.update(native["message"])
            for call, extra in zip(data["tool_calls"], native["calls"], strict=False):
                call.update(extra)
    return data


def read_usage(usage: JsonObject | None) -> Usage | None:
    if not usage or (usage.get("prompt_tokens") is None and usage.get("completion_tokens") is None):
        return None
    given, shown = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
    # Gemini counts its thinking only in the total.
    output = max(shown, count(usage, "total_tokens") - given)
    details = usage.get("prompt_tokens_details")
    return Usage(
        given,
        output,
        count(details, "cached_tokens") or count(usage, "prompt_cache_hit_tokens"),
        count(details, "cache_write_tokens"),
        count(usage.get("completion_tokens_details"), "reasoning_tokens") or output - shown,
    )


class _Call:
    def __init__(self, call_id: Json) -> None:
        self.id = call_id
        self.name: Json = ""
        self.arguments: list[str] = []
        self.extra: dict[str, Json] = {}


class ChatReply(Reply):
    """The first choice of a chat completion."""

    api = "chat"

    def __init__(self) -> None:
        super().__init__()
        self._text: list[str] = []
        self._thinking: list[str] = []
        self._calls: list[_Call] = []
        self._call_at: dict[Json, _Call] = {}
        self._details: list[Json] = []
        self._wants_thinking_back = False

    def _take_whole(self, data: JsonObject) -> None:
        choice = data["choices"][0]
        message = choice["message"]
        calls = [{**call, "index": index} for index, call in enumerate(message.get("tool_calls") or ())]
        self._take_event({**data, "choices": [{**choice, "index": 0, "delta": {**message, "tool_calls": calls}}]})

    def _take_event(self, data: JsonObject) -> str | None:
        self.model = data.get("model") or self.model
        if usage := data.get("usage") or ("x_groq" in data and data["x_groq"].get("usage")):
            self.usage = read_usage(usage) or self.usage
        for choice in data.get("choices") or ():
            if not choice.get("index"):
                text = self._take_delta(delta) if (delta := choice.get("delta")) else None
                if reason := choice.get("finish_reason"):
                    if reason == "error":
                        raise ReportedError(choice.get("error"))
                    self.finished = True
                    self.stop_reason = self.stop_reason or _STOP_REASONS.get(reason, "")
                return text
        return None

    def _take_delta(self, delta: JsonObject) -> str | None:
        text: Json = delta.get("content")
        if type(text) is list:
            self._thinking += [text_of(part["thinking"]) for part in text if part.get("type") == "thinking"]
            text = text_of(text)
        if refusal := delta.get("refusal"):
            text, self.stop_reason = (text or "") + refusal, "content_filter"
        if thinking := delta.get("reasoning_content") or delta.get("reasoning"):
            self._thinking.append(thinking)
            self._wants_thinking_back = "reasoning_content" in delta
        for detail in delta.get("reasoning_details") or ():
            self._details.append(detail)
        for piece in delta.get("tool_calls") or ():
            self._take_call(piece)
        if older := delta.get("function_call"):
            self._take_call({"function": older})
        if not text:
            return None
        self._text.append(text)
        return text  # type: ignore[no-any-return]

    def _take_call(self, piece: JsonObject) -> None:
        call, call_id = self._call_at.get(piece.get("index")), piece.get("id")
        # Some servers give every call the same index, or none, and only the id tells them apart.
        if call is None or (call_id and call.id and call_id != call.id):
            call = self._call_at[piece.get("index")] = _Call(call_id)
            self._calls.append(call)
        function = piece.get("function") or piece.get("custom") or {}
        call.id, call.name = call.id or call_id, call.name or function.get("name")
        call.arguments.append(as_text(function.get("arguments") or function.get("input") or ""))
        if signature := piece.get("extra_content"):
            call.extra["extra_content"] = signature

    def _contents(self) -> tuple[str, str, list[ToolCall], Json]:
        thinking = "".join(self._thinking)
        calls = [tool_call(call.name, "".join(call.arguments), call.id) for call in self._calls]
        message: dict[str, Json] = {"reasoning_content": thinking} if self._wants_thinking_back else {}
        if self._details and calls:
            message["reasoning_details"] = _joined(self._details)
        extras = [call.extra for call in self._calls]
        native = {"message": message, "calls": extras} if message or any(extras) else None
        return "".join(self._text), thinking, calls, native


def _joined(details: list[Json]) -> list[Json]:
    """OpenRouter streams a signed thought in pieces, and wants it back whole."""
    whole: list[Json] = []
    for detail in details:
        last = whole[-1] if whole else {}
        if detail.get("type") == last.get("type") == "reasoning.text" and detail.get("index") == last.get("index"):
            text = (last.get("text") or "") + (detail.get("text") or "")
            last.update({name: value for name, value in detail.items() if value}, text=text)
        else:
            whole.append(dict(detail))
    return whole
