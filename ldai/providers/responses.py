"""The format of OpenAI's Responses API."""

from ldai.core.messages import Message, Request, ToolCall, Usage
from ldai.core.values import Json, JsonObject, as_text
from ldai.providers import parameters
from ldai.providers.output_format import named_schema
from ldai.providers.parts import for_responses
from ldai.providers.reply import Reply, ReportedError, count, native_of, tool_call

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def write(request: Request) -> dict[str, Json]:
    body = parameters.body_fields(request)
    parameters.rename(body, parameters.MAX_TOKENS, "max_output_tokens")
    body.pop("stream_options", None)
    for flat, group, name in (("reasoning_effort", "reasoning", "effort"), ("verbosity", "text", "verbosity")):
        if flat in body:
            body[group] = {name: body.pop(flat), **body.get(group, {})}
    if chat_format := body.pop("response_format", None):
        text_format = {"type": chat_format.get("type"), **chat_format.get("json_schema", {})}
        body["text"] = {"format": text_format, **body.get("text", {})}
    if request.output_schema is not None:
        body["text"] = {
            **body.get("text", {}),
            "format": {"type": "json_schema", **named_schema(request.output_schema)},
        }
    # Unlike chat completions, this API makes a tool strict unless told otherwise.
    functions = [
        {"type": "function", "name": name, "description": description, "parameters": schema, "strict": False}
        for name, description, schema, _ in request.tools
    ]
    parameters.add_tools(body, functions)
    if request.is_shadow and "prompt" in body:
        _allow_only(functions, body)
    if functions and body.get("store") is False:
        # Reasoning that the provider does not keep has to travel with the tool results.
        body["include"] = list(dict.fromkeys([*body.get("include", ()), "reasoning.encrypted_content"]))
    if request.stream:
        body["stream"] = True
    return {"model": request.model, "input": [item for turn in request.messages for item in _items(turn)], **body}


def _allow_only(functions: list[Json], body: dict[str, Json]) -> None:
    """A stored prompt may hold tools that the provider runs. Replace its list, and forbid any call outside ours."""
    choice = body.get("tool_choice")
    body["tools"] = functions
    if not functions or choice == "none":
        body["tool_choice"] = "none"
    elif not (isinstance(choice, dict) and choice.get("type") == "function"):
        allowed = [{"type": "function", "name": function["name"]} for function in functions]
        mode = "required" if choice == "required" else "auto"
        body["tool_choice"] = {"type": "allowed_tools", "mode": mode, "tools": allowed}


def _items(message: Message) -> list[Json]:
    if message.role == "tool":
        return [
            {"type": "function_call_output", "call_id": message.tool_call_id, "output": for_responses(message.content)}
        ]
    if native := native_of(message, ResponsesReply.api):
        return list(native)
    calls = [
        {"type": "function_call", "call_id": call_id, "name": name, "arguments": as_text(arguments)}
        for name, arguments, call_id in message.tool_calls
    ]
    if calls and not message.content:
        return calls
    return [{"role": message.role, "content": for_responses(message.content, message.role)}, *calls]


def read_usage(usage: JsonObject | None) -> Usage | None:
    if not usage or (usage.get("input_tokens") is None and usage.get("output_tokens") is None):
        return None
    details = usage.get("input_tokens_details")
    return Usage(
        count(usage, "input_tokens"),
        count(usage, "output_tokens"),
        count(details, "cached_tokens"),
        count(details, "cache_write_tokens"),
        count(usage.get("output_tokens_details"), "reasoning_tokens"),
    )


class ResponsesReply(Reply):
    """A response's output items."""

    api = "responses"

    def __init__(self) -> None:
        super().__init__()
        self._items: list[Json] = []
        self._streamed: list[str] = []

    def _take_whole(self, data: JsonObject) -> None:
        self._items = [*data["output"]]
        self._take_ending(data)

    def _take_event(self, data: JsonObject) -> str | None:
        kind = data.get("type")
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            self._streamed.append(data["delta"])
            return self._streamed[-1]
        if kind == "response.output_item.done":
            self._items.append(data["item"])
        elif kind == "response.created":
            self.model = data["response"].get("model") or ""
        elif kind in _LAST_EVENTS:
            self._items = data["response"].get("output") or self._items
            self._take_ending(data["response"])
            self.finished = True
        elif kind == "error":
            raise ReportedError(data)
        return None

    def _take_ending(self, data: JsonObject) -> None:
        self.model = data.get("model") or self.model
        self.usage = read_usage(data.get("usage"))
        status = data.get("status") or "completed"
        if status not in ("completed", "incomplete"):
            raise ReportedError(data.get("error") or f'The response has the status "{status}", and no answer.')
        refused = any(part.get("type") == "refusal" for part in self._parts("message", "content"))
        if refused or (data.get("incomplete_details") or {}).get("reason") == "content_filter":
            self.stop_reason = "content_filter"
        else:
            self.stop_reason = "max_tokens" if status == "incomplete" else "end_turn"

    def _parts(self, kind: str, field: str) -> list[Json]:
        return [part for item in self._items if item.get("type") == kind for part in item.get(field) or ()]

    def _contents(self) -> tuple[str, str, list[ToolCall], Json]:
        said = (part.get("text") or part.get("refusal") or "" for part in self._parts("message", "content"))
        thoughts = self._parts("reasoning", "summary") or self._parts("reasoning", "content")
        calls = [
            tool_call(item.get("name"), item.get("arguments"), item.get("call_id"))
            for item in self._items
            if item.get("type") == "function_call"
        ]
        return "".join(self._streamed or said), "\n\n".join(part["text"] for part in thoughts), calls, self._items
