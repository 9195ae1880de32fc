"""Mocks the provider SDKs at their transport, and calls a handler in each of the ways that the engine does."""

import json
from contextlib import contextmanager

import anyio
import httpx
import respx
import respx.mocks

from ldai.core.messages import Message, Request

MOCKED = "http://127.0.0.1:9"
CHAT = {"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}
RESPONSES = {"status": "completed", "output": [{"type": "message", "content": [{"type": "output_text", "text": "Hi"}]}]}
MESSAGES = {"content": [{"type": "text", "text": "Hi"}], "stop_reason": "end_turn"}


class _Core2(respx.mocks.HTTPCoreMocker):
    """The SDKs use httpx2, whose requests plain respx lets through."""

    name = "httpcore2-providers"
    targets = tuple(target.replace("httpcore.", "httpcore2.") for target in respx.mocks.HTTPCoreMocker.targets)


@contextmanager
def mocked():
    """A route that takes every request to any host, and answers "Hi" in the format of its path."""

    def hello(request):
        answer = {"responses": RESPONSES, "messages": MESSAGES}.get(request.url.path.rpartition("/")[2], CHAT)
        return httpx.Response(200, json=answer)

    with respx.mock(using=_Core2.name, assert_all_called=False) as router:
        yield router.route().mock(side_effect=hello)


def answer_with(route, body, status=200, content_type=None):
    content_type = content_type or ("application/json" if isinstance(body, dict) else "text/event-stream")
    text = json.dumps(body) if isinstance(body, dict) else body
    route.mock(side_effect=lambda _: httpx.Response(status, content=text, headers={"content-type": content_type}))


def sent(route):
    return json.loads(route.calls.last.request.content)


def events(*items):
    return "".join(f"data: {item if isinstance(item, str) else json.dumps(item)}\n\n" for item in items)


def delta(text=None, finish=None, **fields):
    return {"choices": [{"index": 0, "delta": {"content": text, **fields}, "finish_reason": finish}]}


def ask(content="Hello", **fields):
    return Request(**{"model": "m", "messages": (Message("user", content),), **fields})


def call(handler, request, way="sync", into=None):
    """Every item that the handler gives. `into` keeps those that came before an error."""
    items = [] if into is None else into

    async def on_loop():
        if request.stream:
            async for item in handler.call_async(request):
                items.append(item)
        else:
            items.append(await handler.call_async(request))

    if way == "sync":
        items.extend(handler(request) if request.stream else [handler(request)])
    else:
        anyio.run(on_loop, backend=way)
    return items
