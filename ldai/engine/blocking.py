"""Runs an execution by blocking the current thread."""

import contextvars
import threading
from collections.abc import AsyncIterable, Awaitable, Callable, Generator, Iterator, Sequence
from functools import partial
from time import perf_counter
from typing import Any

from ldai.background.lifecycle import start_thread
from ldai.core.messages import Response
from ldai.engine.chunks import Chunk, chunk_of
from ldai.engine.execution import Execution
from ldai.engine.tools import ToolUse
from ldai.telemetry.spans import active

MAX_PARALLEL_TOOLS = 16
PLAIN_RESULTS = frozenset({str, dict, list})
"""What most tools return. Asking these whether they are awaitable is slow."""

_END = object()


def invoke(execution: Execution) -> None:
    with execution:
        while execution.next_request():
            answer = _ask(execution)
            if type(answer) is not Response and type(answer) is not str and is_stream(answer):
                for _ in _chunks(execution, answer):
                    pass
                answer = ""
            execution.answered(answer)
            if uses := execution.to_run:
                _run_tools(execution, uses)


def stream(execution: Execution, done: Callable[[], Any]) -> Generator[Any]:
    """Yields the chunks, and then what `done` gives."""
    with execution:
        while execution.next_request():
            answer = _ask(execution)
            if is_stream(answer):
                yield from _chunks(execution, answer)
                answer = ""
            if text := execution.answered(answer):
                yield chunk_of(text)
            if uses := execution.to_run:
                _run_tools(execution, uses)
    yield done()


def is_stream(answer: object) -> bool:
    return isinstance(answer, Iterator | list)


def _ask(execution: Execution) -> Any:
    if execution.spans:
        with active(execution.model_span):
            return _call_handler(execution)
    return _call_handler(execution)


def _call_handler(execution: Execution) -> Any:
    blocking, on_loop, _ = execution.route
    if blocking is not None:
        answer = execution.ask(blocking)
        if type(answer) is Response or type(answer) is str:
            return answer
        if isinstance(answer, Awaitable):
            answer = execution.visit().wait(partial(_awaited, answer))
    else:

        async def ask() -> Any:
            return await _awaited(execution.ask(on_loop))  # type: ignore[arg-type]

        answer = execution.visit().wait(ask)
    return execution.visit().iterate(answer) if isinstance(answer, AsyncIterable) else answer


async def _awaited(value: Any) -> Any:
    return await value if isinstance(value, Awaitable) else value


def _chunks(execution: Execution, source: Iterator[Any]) -> Iterator[Chunk]:
    chunks = None
    away = 0.0
    try:
        for item in _traced(execution.model_span, iter(source)) if execution.spans else source:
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
        if close := getattr(source, "close", None):
            close()


def _traced(span: Any, source: Iterator[Any]) -> Iterator[Any]:
    """The span is current only while the handler runs, so that the reader's code never sees it."""
    while True:
        with active(span):
            item = next(source, _END)
        if item is _END:
            return
        yield item


def _run_tools(execution: Execution, uses: Sequence[ToolUse]) -> None:
    if len(uses) == 1:
        _run_tool(execution, uses[0])
    else:
        _run_together(execution, uses)


def _run_tool(execution: Execution, use: ToolUse) -> None:
    assert use.function is not None
    use.begin()
    try:
        if use.span:
            with active(use.span):
                value = _call_tool(execution, use.function, use.arguments)
        else:
            value = _call_tool(execution, use.function, use.arguments)
        use.returned(value)
    except Exception as error:
        use.raised(error)


def _call_tool(execution: Execution, function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    value = function(**arguments)
    if type(value) not in PLAIN_RESULTS and isinstance(value, Awaitable):
        return execution.visit().wait(partial(_awaited, value))
    return value


def _run_together(execution: Execution, uses: Sequence[ToolUse]) -> None:
    # Plain threads, since an executor refuses work once the main thread has ended.
    waiting, finished = iter(uses), threading.Semaphore(0)
    escaped: list[BaseException] = []

    def work() -> None:
        for use in waiting:
            _run_tool(execution, use)

    def work_aside() -> None:
        try:
            work()
        except BaseException as error:
            escaped.append(error)
        finally:
            finished.release()

    others = range(min(len(uses), MAX_PARALLEL_TOOLS) - 1)
    started = sum(start_thread("tool", partial(contextvars.copy_context().run, work_aside)) for _ in others)
    work()
    for _ in range(started):
        finished.acquire()
    if escaped:
        raise escaped[0]
