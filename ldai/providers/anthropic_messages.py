"""The format of Anthropic's Messages API."""

from ldai.core.messages import SYSTEM_ROLES, Message, Request, ToolCall, Usage, parse_arguments
from ldai.core.values import Json, JsonObject
from ldai.providers import parameters
from ldai.providers.parts import for_anthropic
from ldai.providers.reply import Reply, count, native_of, tool_call

DEFAULT_MAX_TOKENS = 4096

_STOP_REASONS = {
    **{reason: reason for reason in ("end_turn", "tool_use", "max_tokens", "stop_sequence")},
    "refusal": "content_filter",
    "model_context_window_exceeded": "max_tokens",
}
# A delta's type, and the field that holds its piece of text.
_DELTAS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


def write(request: Request) -> dict[str, Json]:
    body = parameters.body_fields(request)
    parameters.rename(body, parameters.MAX_TOKENS, "max_tokens")
    parameters.listed_stops(body)
    body.pop("stream_options", None)
    body.setdefault("max_tokens", DEFAULT_MAX_TOKENS + count(body.get("thinking"), "budget_tokens"))
    functions = [
        {"name": name, "description": description, "input_schema": schema}
        for name, description, schema, _ in request.tools
    ]
    parameters.add_tools(body, functions)
    if isinstance(choice := body.get("tool_choice"), str):
        body["tool_choice"] = {"type": "any" if choice == "required" else choice}
    if body.pop("parallel_tool_calls", True) is False:
        body["tool_choice"] = {"type": "auto", **body.get("tool_choice", {}), "disable_parallel_tool_use": True}
    if request.output_schema is not None:
        output_format = {"type": "json_schema", "schema": request.output_schema}
        body["output_config"] = {**body.get("output_config", {}), "format": output_format}
    if request.stream:
        body["stream"] = True
    system, turns = _conversation(request.messages)
    if system and not turns:
        # The API refuses a request that has only a system prompt.
        turns = [{"role": "user", "content": system}]
    elif system:
        body["system"] = system
    return {"model": request.model, "messages": turns, **body}


def _conversation(messages: tuple[Message, ...]) -> tuple[Json, list[Json]]:
    prompts: list[Message] = []
    turns: list[Json] = []
    after_result = False
    for message in messages:
        if message.role in SYSTEM_ROLES:
            prompts.append(message)
        elif message.role == "tool":
            if not after_result:
                turns.append({"role": "user", "content": []})
            result = {
                "type": "tool_result",
                "tool_use_id": message.tool_call_id,
                "content": for_anthropic(message.content),
            }
            turns[-1]["content"].append({**result, "is_error": True} if message.is_error else result)
        elif message.tool_calls:
            blocks = native_of(message, MessagesReply.api) or [*_blocks(message), *map(_tool_use, message.tool_calls)]
            turns.append({"role": message.role, "content": blocks})
        elif message.content:
            turns.append({"role": message.role, "content": for_anthropic(message.content)})
        after_result = message.role == "tool"
    if all(isinstance(prompt.content, str) for prompt in prompts):
        return "\n\n".join(prompt.text for prompt in prompts if prompt.content), turns
    return [block for prompt in prompts for block in _blocks(prompt)], turns


def _blocks(message: Message) -> Json:
    content = for_anthropic(message.content)
    return [{"type": "text", "text": content}] if content and isinstance(content, str) else content or []


def _tool_use(call: ToolCall) -> Json:
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}


class MessagesReply(Reply):
    """A message's content blocks."""

    api = "messages"

    def __init__(self) -> None:
        super().__init__()
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}
        self._counts: dict[str, Json] = {}

    def _take_whole(self, data: JsonObject) -> None:
        self._blocks = dict(enumerate(data["content"]))
        self._take_status(data, data.get("usage"))

    def _take_event(self, data: JsonObject) -> str | None:
        kind = data.get("type")
        if kind == "content_block_delta":
            if field := _DELTAS.get(data["delta"]["type"]):
                piece: str = data["delta"][field]
                self._pieces.setdefault((data["index"], field), []).append(piece)
                return piece if field == "text" else None
        elif kind == "content_block_start":
            block = self._blocks[data["index"]] = data["content_block"]
            return block.get("text") if block["type"] == "text" else None
        elif kind == "message_start":
            self._take_status(data["message"], data["message"].get("usage"))
        elif kind == "message_delta":
            self._take_status(data["delta"], data.get("usage"))
        elif kind == "message_stop":
            self.finished = True
        return None

    def _take_status(self, data: JsonObject, usage: JsonObject | None) -> None:
        self.model = data.get("model") or self.model
        if reason := data.get("stop_reason"):
            self.stop_reason, self.finished = _STOP_REASONS.get(reason, ""), True
        # The counts are running totals, so the latest of each replaces the one before.
        counts = self._counts
        counts.update((name, value) for name, value in (usage or {}).items() if value is not None)
        if "input_tokens" in counts or "output_tokens" in counts:
            read, written = count(counts, "cache_read_input_tokens"), count(counts, "cache_creation_input_tokens")
            thinking = count(counts.get("output_tokens_details"), "thinking_tokens")
            given = count(counts, "input_tokens") + read + written
            self.usage = Usage(given, count(counts, "output_tokens"), read, written, thinking)

    def _contents(self) -> tuple[str, str, list[ToolCall], Json]:
        whole = {index: {**block} for index, block in self._blocks.items()}
        for (index, field), pieces in self._pieces.items():
            block, text = whole.setdefault(index, {"type": field}), "".join(pieces)
            if field != "partial_json":
                block[field] = (block.get(field) or "") + text
            elif text:
                block["input"] = parse_arguments(text)
        blocks = list(whole.values())
        uses = [block for block in blocks if block["type"] == "tool_use"]
        # The API takes back neither an empty text nor arguments that are not an object.
        native = [block for block in blocks if block["type"] != "text" or block["text"]]
        return (
            "".join(block["text"] for block in blocks if block["type"] == "text"),
            "\n\n".join(block["thinking"] for block in blocks if block["type"] == "thinking"),
            [tool_call(use.get("name"), use.get("input"), use.get("id")) for use in uses],
            native if all(isinstance(use.get("input"), dict) for use in uses) else None,
        )
