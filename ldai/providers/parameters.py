"""Turns a variation's parameters into fields of a request body, and keeps them from choosing where it goes."""

import re
from collections.abc import Mapping
from functools import lru_cache

from ldai.core.log import Warnings
from ldai.core.messages import Request
from ldai.core.values import Json, JsonObject

MAX_TOKENS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "max_tokens_to_sample")

_HUMP = re.compile(r"(?<=[a-z0-9])[A-Z]")
# Objects whose keys are the API's own. In others, such as metadata, they are the user's.
_OF_THE_API = frozenset({"thinking", "reasoning", "tool_choice", "response_format", "output_config", "stream_options"})
_NOT_FIELDS = frozenset({"api", "model", "messages", "input", "stream", "timeout", "extra_headers", "extra_body"})
_CONNECTION = frozenset(
    {
        *("base_url", "api_base", "url", "endpoint", "azure_endpoint", "api_version", "proxy", "http_client"),
        *("api_key", "auth_token", "organization", "project", "max_retries"),
        *("headers", "default_headers", "extra_query", "default_query"),
    }
)
# Gateways choose a host by header, so only headers known to be harmless may come from a flag.
_HEADERS = frozenset({"anthropic-beta", "openai-beta", "http-referer", "x-title"})

_warnings = Warnings()


@lru_cache(maxsize=1024)
def _snake(name: str) -> str:
    return _HUMP.sub(r"_\g<0>", name).lower()


def body_fields(request: Request) -> dict[str, Json]:
    """The parameters in snake case. Those under `extra_body` keep their spelling, and win."""
    fields = {}
    for spelled, value in request.parameters.items():
        name = _snake(spelled)
        if name in _CONNECTION:
            _warnings.once(
                'The parameter "%s" is ignored: a flag cannot change the connection. Set it on a handler.', name
            )
        elif name not in _NOT_FIELDS and value is not None:
            nested = name in _OF_THE_API and isinstance(value, Mapping)
            fields[name] = {_snake(key): item for key, item in value.items()} if nested else value
    for name, value in _mapping(request, "extra_body", "extraBody").items():
        if name not in _NOT_FIELDS and name not in _CONNECTION:
            fields[name] = value
    return fields


def headers(request: Request) -> dict[str, str]:
    allowed = {}
    for name, value in _mapping(request, "extra_headers", "extraHeaders").items():
        if name.lower() in _HEADERS and isinstance(value, str) and value.isascii() and value.isprintable():
            allowed[name] = value
        else:
            _warnings.once(
                "The header %r is ignored: a flag cannot set it. Set it on a handler's own SDK client.", name
            )
    return allowed


def timeout(request: Request) -> float | None:
    """Seconds that the call may wait, or None for the SDK's default."""
    seconds = request.parameters.get("timeout") if request.timeout is None else request.timeout
    return seconds if isinstance(seconds, int | float) and seconds > 0 else None


def rename(fields: dict[str, Json], spellings: tuple[str, ...], name: str) -> None:
    """Move a setting that APIs name differently to this API's name for it."""
    for spelling in spellings:
        if spelling != name and spelling in fields:
            fields.setdefault(name, fields.pop(spelling))


def listed_stops(fields: dict[str, Json]) -> None:
    rename(fields, ("stop",), "stop_sequences")
    if isinstance(fields.get("stop_sequences"), str):
        fields["stop_sequences"] = [fields["stop_sequences"]]


def add_tools(fields: dict[str, Json], functions: list[Json]) -> None:
    """List the functions before the provider's own tools. With neither, providers refuse the settings for tools."""
    if tools := [*functions, *(fields.pop("tools", None) or ())]:
        fields["tools"] = tools
    elif "prompt" not in fields:
        fields.pop("tool_choice", None)
        fields.pop("parallel_tool_calls", None)


def _mapping(request: Request, snake: str, camel: str) -> JsonObject:
    value = request.parameters.get(snake) or request.parameters.get(camel)
    return value if isinstance(value, dict) else {}
