"""The handler for every other provider, such as Bedrock, through pydantic-ai."""

import asyncio
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from queue import SimpleQueue
from types import ModuleType
from typing import Any

from ldai.background.lifecycle import start_thread
from ldai.core.errors import LdaiError
from ldai.core.extras import load_extra
from ldai.core.messages import Request, Response
from ldai.providers.clients import Clients
from ldai.providers.handler import Handler, is_background
from ldai.providers.sending import sending

# A flag may name only these. Some of pydantic-ai's other providers are agents, which act on the machine.
PROVIDERS = {
    **{name: name for name in ("alibaba", "bedrock", "cerebras", "cohere", "fireworks", "heroku", "huggingface")},
    **{name: name for name in ("moonshotai", "nebius", "ovhcloud", "sambanova", "together", "vercel", "xai")},
    **dict.fromkeys(("amazonbedrock", "awsbedrock"), "bedrock"),
    **dict.fromkeys(("vertex", "vertexai", "googlecloud"), "google-cloud"),
}

# pydantic-ai is async, on asyncio alone, so its calls run on two lasting loops: one served, one in the background.
_LOOPS = Clients()


def _load_calls() -> ModuleType:
    return load_extra("ldai.providers.pydantic_ai_calls", "pydantic-ai")


def _start_loop(_background: bool) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    if not start_thread("pydantic-ai", loop.run_forever):
        raise LdaiError("Could not start a thread for pydantic-ai.")
    return loop


class PydanticAIHandler(Handler):
    """`model` is a provider's name in pydantic-ai, such as "bedrock", or a pydantic-ai Model.

    It may also be a function from a variation's model name to a Model, which gives shadows their own connections.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        self._models = Clients()

    def close(self) -> None:
        self._models.forget()

    def _answer(self, request: Request) -> Response:
        call = self._start(request, None)
        try:
            return call.result()
        finally:
            call.cancel()

    def _stream(self, request: Request) -> Generator[str | Response]:
        chunks: SimpleQueue[str | None] = SimpleQueue()
        call = self._start(request, chunks.put)
        call.add_done_callback(lambda _: chunks.put(None))
        try:
            while (chunk := chunks.get()) is not None:
                yield chunk
            yield call.result()
        finally:
            call.cancel()

    def _start(self, request: Request, on_text: Callable[[str], None] | None) -> Future[Response]:
        calls = _load_calls()
        # One Model has one async client, which must stay on one loop.
        background = is_background(request) and (isinstance(self._model, str) or callable(self._model))
        models, building = self._models.get(background, lambda _: ({}, threading.Lock()))
        if (key := (request.model, request.region)) not in models:
            with building:
                if key not in models:
                    models[key] = self._build(calls, request)
        loop = _LOOPS.get(background, _start_loop)
        sending()
        return asyncio.run_coroutine_threadsafe(calls.call(models[key], request, on_text), loop)

    def _build(self, calls: ModuleType, request: Request) -> Any:
        if isinstance(self._model, str):
            return calls.model_for(self._model, request)
        return self._model(request.model) if callable(self._model) else self._model
