"""The model APIs that ldai speaks: where each lives, and how its requests are written and its replies read."""

from collections.abc import Callable
from typing import NamedTuple

from ldai.core.errors import InputError
from ldai.core.messages import Request
from ldai.core.values import Json
from ldai.providers import anthropic_messages, chat, responses
from ldai.providers.reply import Reply


class Api(NamedTuple):
    """`keywords` are the fields that the SDK's `create` takes by name. Others must go through `extra_body`."""

    path: str
    write: Callable[[Request], dict[str, Json]]
    reply: type[Reply]
    keywords: frozenset[str]


_ALL = ("model", "stream", "tools", "tool_choice", "metadata", "service_tier")
_OPENAI = (*_ALL, "temperature", "top_p", "top_logprobs", "parallel_tool_calls", "store", "user", "prompt_cache_key")
_CHAT = (
    *("messages", "max_tokens", "max_completion_tokens", "stop", "n", "seed", "logprobs", "logit_bias"),
    *("frequency_penalty", "presence_penalty", "response_format", "reasoning_effort", "verbosity", "stream_options"),
)
_RESPONSES = (
    *("input", "instructions", "max_output_tokens", "text", "reasoning", "include", "prompt"),
    *("previous_response_id", "truncation"),
)
_MESSAGES = ("messages", "system", "max_tokens", "stop_sequences", "thinking", "output_config", "cache_control")

CHAT = Api("/chat/completions", chat.write, chat.ChatReply, frozenset(_OPENAI + _CHAT))
RESPONSES = Api("/responses", responses.write, responses.ResponsesReply, frozenset(_OPENAI + _RESPONSES))
MESSAGES = Api("/v1/messages", anthropic_messages.write, anthropic_messages.MessagesReply, frozenset(_ALL + _MESSAGES))

_OPENAI_NAMES = {"chat": CHAT, "chat_completions": CHAT, "responses": RESPONSES}
_NAMES = {**_OPENAI_NAMES, "messages": MESSAGES, "anthropic": MESSAGES}


def openai_api(request: Request) -> Api:
    """Chat completions, unless the variation says `api: responses`."""
    name = request.parameters.get("api") or request.custom.get("api")
    if name is None:
        return CHAT
    if api := _OPENAI_NAMES.get(str(name).lower()):
        return api
    # `custom` is the application's, which may have its own use for the word.
    if request.parameters.get("api"):
        raise InputError(f'The parameter "api" of variation "{request.variation_key}" must be "chat" or "responses".')
    return CHAT


def api_named(name: str, request: Request) -> Api:
    if name.lower() == "openai":
        return openai_api(request)
    if api := _NAMES.get(name.lower()):
        return api
    raise InputError(f'"{name}" is not an API. Use "openai", "chat", "responses" or "anthropic".')
