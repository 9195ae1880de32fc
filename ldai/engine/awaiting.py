"""Runs an execution on the caller's event loop. Whatever would block goes to a thread."""

import contextlib
import contextvars
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Awaitable, Callable, Iterator, Sequence
from functools import partial
from time import perf_counter
from types import CoroutineType
from typing import Any

import anyio
import anyio.to_thread

from ldai.background.loops import close_async, in_thread
from ldai.core.messages import Response
from ldai.engine.blocking import MAX_PARALLEL_TOOLS, PLAIN_RESULTS, is_stream
from ldai.engine.chunks import Chunk, chunk_of
from ldai.engine.execution import Execution
from ldai.engine.tools import ToolUse
from ldai.telemetry.spans import active

_END = object()


async def invoke(execution: Execution) -> None:
    with execution:
        while execution.next_request():
            answer = await (_ask_traced(execution) if execution.spans else _ask(execution))
            if type(answer) is not Response and type(answer) is not str and isinstance(answer, AsyncIterable):
                try:
                    async for item in answer:
                        execution.streamed(item)
                finally:
                    await close_async(answer)
                answer = ""
            execution.answered(answer)
            if uses := execution.to_run:
                await (_run_tool(uses[0]) if len(uses) == 1 else _run_together(uses))


async def stream(execution: Execution, done: Callable[[], Any]) -> AsyncGenerator[Any]:
    """Yields the chunks, and then what `done` gives."""
    with execution:
        while execution.next_request():
            answer = await (_ask_traced(execution) if execution.spans else _ask(execution))
            if isinstance(answer, AsyncIterable):
                # This loop is not a generator of its own, since each async generator in between doubles its cost.
                chunks, away = None, 0.0
                try:
                    async for item in answer:
                        if chunks and type(item) is str and item:
                            chunks.append(item)
                        elif item := execution.streamed(item):
                            chunks = execution.chunks
                        else:
                            continue
                        chunk = Chunk()
                        chunk.text = item
                        left = perf_counter()
                        yield chunk
                        away += perf_counter() - left
                finally:
                    execution.reader_seconds = away
                    await close_async(answer)
                answer = ""
            if text := execution.answered(answer):
                yield chunk_of(text)
            if uses := execution.to_run:
                await (_run_tool(uses[0]) if len(uses) == 1 else _run_together(uses))
    yield done()


async def _ask(execution: Execution) -> Any:
    blocking, on_loop, _ = execution.route
    answer = await in_thread(execution.ask, blocking) if on_loop is None else execution.ask(on_loop)
    if type(answer) is CoroutineType or isinstance(answer, Awaitable):
        answer = await answer
    if type(answer) is not Response and type(answer) is not str and is_stream(answer):
        return _read_in_threads(iter(answer))
    return answer


async def _ask_traced(execution: Execution) -> Any:
    with active(execution.model_span):
        answer = await _ask(execution)
    return _traced(execution.model_span, aiter(answer)) if isinstance(answer, AsyncIterable) else answer


async def _traced(span: Any, source: AsyncIterator[Any]) -> AsyncIterator[Any]:
    """The span is current only while the handler runs, so that the reader's code never sees it."""
    try:
        while True:
            with active(span):
                item = await anext(source, _END)
            if item is _END:
                return
            yield item
    finally:
        await close_async(source)


async def _read_in_threads(source: Iterator[Any]) -> AsyncIterator[Any]:
    context = contextvars.copy_context()
    try:
        while (item := await in_thread(context.run, next, source, _END)) is not _END:
            yield item
    finally:
        # After a cancellation a thread may still be inside the generator, which then cannot be closed from here.
        with contextlib.suppress(RuntimeError, ValueError):
            context.run(getattr(source, "close", int))


async def _run_together(uses: Sequence[ToolUse]) -> None:
    waiting = iter(uses)

    async def work() -> None:
        for use in waiting:
            await _run_tool(use)

    async with anyio.create_task_group() as group:
        for _ in uses[:MAX_PARALLEL_TOOLS]:
            group.start_soon(work)


async def _run_tool(use: ToolUse) -> None:
    use.begin()
    try:
        if use.span:
            with active(use.span):
                value = await _call_tool(use)
        else:
            value = await _call_tool(use)
        use.returned(value)
    except Exception as error:
        use.raised(error)


async def _call_tool(use: ToolUse) -> Any:
    assert use.function is not None
    value = use.function(**use.arguments) if use.is_async else await in_thread(partial(use.function, **use.arguments))
    if type(value) is CoroutineType or (type(value) not in PLAIN_RESULTS and isinstance(value, Awaitable)):
        return await value
    return value
