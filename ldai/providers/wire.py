"""Translates between providers' JSON and ldai's types, for calls that ldai records or that the user makes."""

from collections import deque
from collections.abc import Mapping
from typing import Any, NamedTuple

from ldai.core.errors import ProviderError
from ldai.core.messages import Request, Response
from ldai.core.values import Json, from_json, thaw
from ldai.providers import parameters
from ldai.providers.apis import CHAT, MESSAGES, RESPONSES, Api, api_named
from ldai.providers.recorded import read_request
from ldai.providers.reply import WRONG_SHAPE, Reply, ReportedError


class Exchange(NamedTuple):
    """One HTTP call to a model. With an `error`, `response` holds what had arrived, if anything."""

    request: Request
    response: Response | None
    error: str | None


def read_exchange(url_path: str, request_body: bytes, status: int, content_type: str, body: bytes) -> Exchange:
    """Read a call to a model, whatever its bodies hold. An unreadable request has no model and no messages."""
    api = next((api for api in (RESPONSES, MESSAGES) if url_path.endswith(api.path)), CHAT)
    request, reply = _request(api, request_body), api.reply()
    if not 200 <= status < 300:
        return Exchange(request, None, _status_error(reply, status, body))
    try:
        if "event-stream" not in content_type and not body.startswith((b"data:", b"event:")):
            return Exchange(request, reply.read(body), None)
        deque(reply.feed(body), 0)
        deque(reply.end(), 0)
        return Exchange(request, reply.response(), None)
    except ProviderError as error:
        return Exchange(request, reply.broken(), str(error))


def _request(api: Api, body: bytes) -> Request:
    try:
        return read_request(api, from_json(body))
    except WRONG_SHAPE:
        return read_request(api, {})


def _status_error(reply: Reply, status: int, body: bytes) -> str:
    try:
        reply.read(body)
    except ReportedError as error:
        return f"HTTP {status}: {error}"
    except ProviderError:
        pass
    return f"HTTP {status}"


def as_response(answer: Any) -> Response | None:
    """An OpenAI or Anthropic response object, or its dict, as a Response. None if it is neither, or is an error."""
    if hasattr(answer, "model_dump") and hasattr(answer, "usage"):
        answer = answer.model_dump(warnings=False, exclude_unset=True, by_alias=True)
    if not isinstance(answer, Mapping):
        return None
    for api, field in ((CHAT, "choices"), (RESPONSES, "output"), (MESSAGES, "content")):
        if isinstance(answer.get(field), list):
            try:
                return api.reply().read(answer)
            except ProviderError:
                return None
    return None


def arguments(request: Request, api: str) -> dict[str, Json]:
    """Keyword arguments for the SDK's `create`.

    `api` is "chat", "responses", "anthropic" (or "messages"), or "openai" for whichever the variation asks for.
    """
    chosen = api_named(api, request)
    body: dict[str, Json] = thaw(chosen.write(request))
    extras = {
        "extra_body": {name: body.pop(name) for name in list(body) if name not in chosen.keywords},
        "extra_headers": parameters.headers(request),
        "timeout": parameters.timeout(request),
    }
    return body | {name: value for name, value in extras.items() if value}
