"""What every built-in handler offers: one call, from sync or async code, whole or streamed."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Generator, Iterator
from contextlib import suppress

from ldai.background.loops import in_thread
from ldai.core.messages import Request, Response


class Handler:
    """Answers a request from sync or async code, whole or as a stream of text that ends with the Response."""

    def __call__(self, request: Request) -> Response | Iterator[str | Response]:
        return self._stream(request) if request.stream else self._answer(request)

    def call_async(self, request: Request) -> Awaitable[Response] | AsyncIterator[str | Response]:
        return self._stream_async(request) if request.stream else self._answer_async(request)

    def close(self) -> None:
        """Let the connections go. Calls under way finish, and a later call connects again."""

    def _answer(self, request: Request) -> Response:
        raise NotImplementedError

    def _stream(self, request: Request) -> Generator[str | Response]:
        raise NotImplementedError

    async def _answer_async(self, request: Request) -> Response:
        return await in_thread(self._answer, request)

    async def _stream_async(self, request: Request) -> AsyncGenerator[str | Response]:
        items = self._stream(request)
        try:
            while (item := await in_thread(next, items, None)) is not None:
                yield item
        finally:
            # After a cancellation a thread may still be inside the generator, which then closes as it is collected.
            with suppress(ValueError):
                items.close()


def is_background(request: Request) -> bool:
    return request.is_shadow or request.timeout is not None
