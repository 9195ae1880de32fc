"""What the caller's thread notes of a call. It holds references only: all parsing happens in the background."""

from collections.abc import Sequence
from time import perf_counter, time
from typing import Any, NamedTuple, Protocol

from ldai.background import lifecycle
from ldai.core.run import Run, ToolStep
from ldai.core.scope import SERVING


class Sink(Protocol):
    """A store or a session. No method may raise, and any may be called from a finalizer."""

    def add_call(self, call: "Call") -> None: ...

    def add_tool(self, tool: "ToolRun") -> None: ...

    def end_block(self, header: Run, events: Sequence["Call | ToolRun"]) -> None:
        """Every call of an `ldai.run` block has ended. `header` is its run without steps."""


class Owner(Protocol):
    """The `ldai.run` block of a call."""

    id: str

    def settle(self) -> None: ...


class ToolRun(NamedTuple):
    """One run of a decorated tool. It does not know the id by which the model asked for it."""

    step: ToolStep
    block_id: str = ""
    captured: bool = True


class Call:
    """One HTTP exchange with a model. `waited` leaves out the time that the reader of a stream spends between chunks."""

    __slots__ = (
        *("block", "captured", "chunks", "done", "exhausted", "failure", "first_chunk", "headers", "is_decoded"),
        *("request", "response_type", "serving", "sinks", "started_at", "status", "waited"),
    )
    headers: Any
    response_type: Any

    def __init__(self, request: Any, sinks: Sequence[Sink], captured: bool) -> None:
        self.request, self.sinks, self.captured = request, sinks, captured
        self.serving = SERVING.get()
        self.block: Owner | None = None
        self.chunks: list[bytes] = []
        self.failure: tuple[type[BaseException], str] | None = None
        self.status = 0
        self.done = self.exhausted = self.is_decoded = False
        self.first_chunk = self.waited = 0.0
        self.started_at = time()
        _unfinished[self] = True

    def fail(self, error: BaseException, waiting_since: float) -> None:
        # The exception itself would keep its frames, and the caller's objects in them, alive.
        self.failure = (type(error), str(error))
        self.waited += perf_counter() - waiting_since

    def end(self) -> None:
        """Hand the call over. Only the first of the stream's closing, its finalizer and the shutdown counts."""
        if _unfinished.pop(self, False):
            for sink in self.sinks:
                sink.add_call(self)
            self.done = True
            if self.block:
                self.block.settle()


_unfinished: dict[Call, bool] = {}


def end_calls_of(sink: Sink) -> None:
    """Give a sink that is closing what its open streams hold so far. They go on for any other sink."""
    for call in list(_unfinished):
        if sink in call.sinks:
            call.sinks = [other for other in call.sinks if other is not sink]
            sink.add_call(call)


class _UnfinishedCalls:
    """Records the streams that are still open when the process ends."""

    def drain(self, deadline: lifecycle.Deadline) -> None:
        """A stream that is still being read is not work in hand."""

    def close(self, deadline: lifecycle.Deadline) -> None:
        for call in list(_unfinished):
            call.end()

    def after_fork(self) -> None:
        _unfinished.clear()


_UNFINISHED = _UnfinishedCalls()
lifecycle.on_fork(_UNFINISHED)


def end_calls_before_sinks_close() -> None:
    """To be called after a sink is registered, since the newest service closes first."""
    lifecycle.unregister(_UNFINISHED)
    lifecycle.register(_UNFINISHED)
