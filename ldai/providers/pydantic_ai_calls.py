"""Makes one call through pydantic-ai, in its types."""

import asyncio
import math
import re
from collections.abc import Callable
from typing import Any, cast

import anyio.to_thread
import sniffio
from pydantic_ai import direct, messages, models, providers
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from ldai.core.errors import InputError, ProviderError
from ldai.core.messages import Content, Message, Request, Response, Usage
from ldai.core.values import JsonObject, as_text, thaw
from ldai.providers import parameters
from ldai.providers.handler import is_background
from ldai.providers.parts import media_of
from ldai.providers.reply import native_of, tool_call

_NATIVE = "pydantic-ai"
_REGION = re.compile(r"[a-z0-9-]+")
_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "content_filter": "content_filter"}


def model_for(provider: str, request: Request) -> models.Model:
    if provider != "bedrock":
        return models.infer_model(f"{provider}:{request.model}")
    # The region becomes part of a host name.
    if request.region and not _REGION.fullmatch(request.region):
        raise InputError(f'The region of variation "{request.variation_key}" must be a name such as "us-east-1".')
    kind: Any = providers.infer_provider_class(provider)
    bedrock = kind(region_name=request.region or None)
    if is_background(request):
        # botocore ignores max_retries. Older releases take a handler's False as "at once", so its own is removed.
        bedrock.client.meta.events.unregister("needs-retry.bedrock-runtime", unique_id="retry-config-bedrock-runtime")
    return models.infer_model(f"{provider}:{request.model}", lambda _: bedrock)


async def call(model: models.Model, request: Request, on_text: Callable[[str], None] | None) -> Response:
    # The context is a copy of the caller's, which may say that trio is running.
    sniffio.current_async_library_cvar.set(None)
    # Bedrock's calls wait on threads, of which anyio would give this loop 40.
    anyio.to_thread.current_default_thread_limiter().total_tokens = math.inf
    history = _history(request.messages)
    settings = _settings(model, request)
    options: dict[str, Any] = {"model_settings": settings, "model_request_parameters": _wanted(request)}
    async with asyncio.timeout(parameters.timeout(request)):
        if on_text is None:
            return _response(await direct.model_request(model, history, **options))
        async with direct.model_request_stream(model, history, **options) as stream:
            async for event in stream:
                if isinstance(event, messages.PartStartEvent) and isinstance(event.part, messages.TextPart):
                    text = event.part.content
                elif isinstance(event, messages.PartDeltaEvent) and isinstance(event.delta, messages.TextPartDelta):
                    text = event.delta.content_delta
                else:
                    continue
                if text:
                    on_text(text)
        return _response(stream.get())


def _settings(model: models.Model, request: Request) -> ModelSettings:
    fields = thaw(parameters.body_fields(request))
    parameters.rename(fields, parameters.MAX_TOKENS, "max_tokens")
    parameters.listed_stops(fields)
    if is_background(request) and "max_retries" not in model.unsupported_settings:
        fields["max_retries"] = 0
    if request.is_shadow:
        # A provider's own settings have its name before them, and some of those turn on tools.
        fields = {name: value for name, value in fields.items() if name in ModelSettings.__annotations__}
    return cast(ModelSettings, fields)


def _wanted(request: Request) -> models.ModelRequestParameters:
    tools = [
        ToolDefinition(name=name, description=description, parameters_json_schema=thaw(schema))
        for name, description, schema, _ in request.tools
    ]
    if request.output_schema is None:
        return models.ModelRequestParameters(function_tools=tools)
    # Every model can be asked for JSON in its prompt. Only some take a schema.
    output = OutputObjectDefinition(json_schema=thaw(request.output_schema))
    return models.ModelRequestParameters(function_tools=tools, output_mode="prompted", output_object=output)


def _history(turns: tuple[Message, ...]) -> list[messages.ModelMessage]:
    history: list[messages.ModelMessage] = []
    for turn in turns:
        if turn.role == "assistant":
            calls = [messages.ToolCallPart(name, as_text(given), call_id) for name, given, call_id in turn.tool_calls]
            said = [messages.TextPart(turn.text)] if turn.text else []
            history.append(native_of(turn, _NATIVE) or messages.ModelResponse([*said, *calls]))
        elif history and isinstance(last := history[-1], messages.ModelRequest):
            last.parts = [*last.parts, _request_part(turn)]
        else:
            history.append(messages.ModelRequest([_request_part(turn)]))
    return history


def _request_part(turn: Message) -> messages.ModelRequestPart:
    if turn.role == "tool":
        outcome: Any = "failed" if turn.is_error else "success"
        return messages.ToolReturnPart(turn.name, turn.text, turn.tool_call_id, outcome=outcome)
    if turn.role == "user":
        return messages.UserPromptPart(_content(turn.content))
    return messages.SystemPromptPart(turn.text)


def _content(content: Content) -> str | list[messages.UserContent]:
    return content if isinstance(content, str) else [_part(part) for part in content]


def _part(part: JsonObject) -> messages.UserContent:
    if isinstance(text := part.get("text"), str):
        return text
    if part.get("type") == "input_audio":
        audio = part["input_audio"]
        return messages.BinaryContent.from_data_uri(f"data:audio/{audio['format']};base64,{audio['data']}")
    if (media := media_of(part)) is None:
        raise InputError(f'pydantic-ai cannot take a content part of the type "{part.get("type")}".')
    if media.url.startswith("data:"):
        return messages.BinaryContent.from_data_uri(media.url)
    return messages.ImageUrl(media.url) if media.is_image else messages.DocumentUrl(media.url)


def _response(answer: messages.ModelResponse) -> Response:
    if answer.finish_reason == "error":
        raise ProviderError("The provider ended its answer with an error.")
    used = answer.usage
    reasoning = used.output_reasoning_tokens or used.details.get("reasoning_tokens", 0)
    usage = Usage(used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens, reasoning)
    calls = tuple(tool_call(part.tool_name, part.args, part.tool_call_id) for part in answer.tool_calls)
    reason = _STOP_REASONS.get(answer.finish_reason or "", "")
    return Response(
        "".join(part.content for part in answer.parts if isinstance(part, messages.TextPart)),
        usage if usage.total else None,
        calls,
        "tool_use" if calls and reason in ("", "end_turn") else reason,
        answer.model_name or "",
        answer.thinking or "",
        {_NATIVE: answer} if calls else None,
    )
