"""Marks the time spent inside a handler, so that a recorded SDK client does not store a served call again."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from typing import Any

from ldai.background.loops import close_async
from ldai.core.messages import Request, Response
from ldai.core.scope import SERVING

_END = object()


def marked(handler: Callable[[Request], Any], recorder: object) -> Callable[[Request], Any]:
    """A stream is marked up to its first item, by when its call has been made. Its reader never sees the mark."""

    def call(request: Request) -> Any:
        token = SERVING.set(recorder)
        try:
            answer = handler(request)
        finally:
            SERVING.reset(token)
        if type(answer) is str or type(answer) is Response:
            return answer
        if isinstance(answer, Generator):
            return _stream(answer, recorder)
        if isinstance(answer, AsyncGenerator):
            return _async_stream(answer, recorder)
        return _awaited(answer, recorder) if isinstance(answer, Awaitable) else answer

    return call


async def _awaited(answer: Awaitable[Any], recorder: object) -> Any:
    before = SERVING.get()
    SERVING.set(recorder)
    try:
        return await answer
    finally:
        # A token would be refused if the garbage collector closed this from another context.
        SERVING.set(before)


def _stream(source: Generator[Any, None, None], recorder: object) -> Iterator[Any]:
    token = SERVING.set(recorder)
    try:
        first = next(source, _END)
    finally:
        SERVING.reset(token)
    try:
        if first is not _END:
            yield first
            yield from source
    finally:
        source.close()


async def _async_stream(source: AsyncGenerator[Any, None], recorder: object) -> AsyncIterator[Any]:
    try:
        if (first := await _awaited(anext(source, _END), recorder)) is not _END:
            yield first
            async for item in source:
                yield item
    finally:
        await close_async(source)
