"""Tracks a model call that the application makes itself."""

import contextlib
from time import perf_counter, time
from types import TracebackType
from typing import Any, Self

from ldai.background.loops import current_loop
from ldai.client.results import Result
from ldai.client.served import Served
from ldai.core.context import Context
from ldai.core.errors import InputError
from ldai.core.messages import Request
from ldai.core.run import Run, ToolStep
from ldai.core.run_redaction import PRIVATE_CONTEXT
from ldai.core.scope import SERVING
from ldai.core.values import as_text
from ldai.engine.answers import read_call


def _mark(recorder: object, context: Context | None) -> None:
    """As `marked` does for a handler."""
    SERVING.set(recorder)
    PRIVATE_CONTEXT.set(context)


class TrackedExecution(Served):
    """An execution whose handler is the body of a `with` block."""

    def begin(self) -> None:
        with contextlib.suppress(RuntimeError):  # No event loop is running.
            self.loop = current_loop()
        self.__enter__()
        self.next_request()
        self.ask(id)
        self._outside = SERVING.get(), PRIVATE_CONTEXT.get()
        _mark(self.config.services.recorder, self.task.context)

    def chunk(self, text: str) -> None:
        self._resume()
        if self.streamed(text) and self._first_token is None:
            self._first_token = perf_counter()

    def record(self, answer: object) -> None:
        self._resume()
        if self.chunks and answer is not None and not isinstance(answer, str):
            self.streamed(answer)
        self.answered(answer)
        self._step_clock = perf_counter()

    def tool(self, call: object, result: object, is_error: bool) -> None:
        now = perf_counter()
        spent, self._step_clock = now - self._step_clock, now
        self._steps.append(ToolStep(read_call(call), as_text(result), time() - spent, spent * 1000, is_error))

    def finish(self, error: BaseException | None) -> None:
        _mark(*self._outside)
        try:
            if error is None and self._asking and self.chunks:
                self.answered()
        except Exception as unfit:
            error = unfit
            raise
        finally:
            self.__exit__(None, error, None)

    def ended(self, run: Run, error: BaseException | None) -> None:
        if not self.request.is_shadow:
            super().ended(run, error)

    def _resume(self) -> None:
        if not self._asking:
            self._outcome = None
            self._forget_stream()
            self.next_request()


class TrackedCall:
    """The block is timed and tracked as one run, and its shadows run as they do for `invoke`.

    An exception that leaves the block is tracked as an error.
    """

    def __init__(self, execution: TrackedExecution) -> None:
        self._execution = execution

    @property
    def request(self) -> Request:
        return self._execution.request

    @property
    def result(self) -> Result[Any]:
        if not hasattr(self._execution, "run"):
            raise InputError("A tracked call has a result only after its `with` block.")
        return self._execution.result()

    def record(self, answer: object) -> None:
        """Give one model call's answer: text, an ldai.Response, or the SDK's own response."""
        self._execution.record(answer)

    def chunk(self, text: str) -> None:
        """Give a piece of a streamed answer. The first one sets the time to first token."""
        self._execution.chunk(text)

    def tool(self, call: object, result: object, is_error: bool = False) -> None:
        """Give the result of a tool that you ran between two answers. `call` is an ldai.ToolCall, or the SDK's own."""
        self._execution.tool(call, result, is_error)

    def __enter__(self) -> Self:
        self._execution.begin()
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        self._execution.finish(error)
