"""Marks the time spent inside a handler, so that a recorded SDK client knows that its call is a served one."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from contextvars import ContextVar
from typing import Any

from ldai.background.loops import close_async
from ldai.core.messages import Request, Response

_END = object()


def marked(handler: Callable[[Request], Any], mark: ContextVar[Any], value: object) -> Callable[[Request], Any]:
    """A stream is marked up to its first item, by when its call has been made. Its reader never sees the mark."""

    def call(request: Request) -> Any:
        token = mark.set(value)
        try:
            answer = handler(request)
        finally:
            mark.reset(token)
        if type(answer) is str or type(answer) is Response:
            return answer
        if isinstance(answer, Generator):
            return _stream(answer, mark, value)
        if isinstance(answer, AsyncGenerator):
            return _async_stream(answer, mark, value)
        return _awaited(answer, mark, value) if isinstance(answer, Awaitable) else answer

    return call


async def _awaited(answer: Awaitable[Any], mark: ContextVar[Any], value: object) -> Any:
    before = mark.get()
    mark.set(value)
    try:
        return await answer
    finally:
        # A token would be refused if the garbage collector closed this from another context.
        mark.set(before)


def _stream(source: Generator[Any], mark: ContextVar[Any], value: object) -> Iterator[Any]:
    token = mark.set(value)
    try:
        first = next(source, _END)
    finally:
        mark.reset(token)
    try:
        if first is not _END:
            yield first
            yield from source
    finally:
        source.close()


async def _async_stream(source: AsyncGenerator[Any], mark: ContextVar[Any], value: object) -> AsyncIterator[Any]:
    try:
        if (first := await _awaited(anext(source, _END), mark, value)) is not _END:
            yield first
            async for item in source:
                yield item
    finally:
        await close_async(source)
