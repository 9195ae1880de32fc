"""What the caller's thread notes of a call. It holds references only: all parsing happens in the background."""

from collections.abc import Sequence
from time import perf_counter
from typing import Any, NamedTuple, Protocol

from ldai.background import lifecycle
from ldai.core.context import Context
from ldai.core.forks import on_fork
from ldai.core.run import Run, ToolStep


class Sink(Protocol):
    """A store or a session. No method may raise, and any may be called from a finalizer."""

    def add_call(self, call: Call) -> None: ...

    def add_tool(self, tool: ToolRun) -> None: ...

    def end_block(self, header: Run, events: Sequence[Call | ToolRun]) -> None:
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
    """One HTTP exchange with a model, which the tap fills in.

    `waited` leaves out the time that the reader of a stream spends between chunks. `since` is when this wait began.
    """

    request: Any
    sinks: Sequence[Sink]
    captured: bool
    serving: object
    context: Context | None
    chunks: list[bytes]
    started_at: float
    since: float
    headers: Any
    response_type: Any
    block: Owner | None = None
    failure: tuple[type[BaseException], str] | None = None
    status = 0
    done = exhausted = is_decoded = False
    first_chunk = waited = 0.0

    def receive(self, chunk: bytes) -> bytes:
        self.waited = waited = self.waited + perf_counter() - self.since
        if not self.chunks:
            self.first_chunk = waited
        self.chunks.append(chunk)
        return chunk

    def fail(self, error: BaseException) -> None:
        if not (self.status and isinstance(error, GeneratorExit)):  # That is the reader leaving, between two chunks.
            # The exception itself would keep its frames, and the caller's objects in them, alive.
            self.failure = (type(error), str(error))
            self.waited += perf_counter() - self.since

    def end(self, _: object = None) -> None:
        """Hand the call over. Only the first of the stream's closing, its collection and the shutdown counts."""
        if UNFINISHED.pop(self, None):
            for sink in self.sinks:
                sink.add_call(self)
            if self.block:
                self.done = True
                self.block.settle()


def private_in(events: Sequence[Call | ToolRun]) -> tuple[str, ...]:
    """The private values of the contexts that a client was serving when these calls were made."""
    values: list[str] = []
    for event in events:
        if isinstance(event, Call) and event.context:
            values += event.context.split()[1]
    return tuple(dict.fromkeys(values)) if values else ()


UNFINISHED: dict[Call, object] = {}
"""The calls that have not ended, each with whatever must live until it does."""


def end_calls_of(sink: Sink) -> None:
    """Give a sink that is closing what its open streams hold so far. They go on for any other sink."""
    for call in list(UNFINISHED):
        if sink in call.sinks:
            call.sinks = [other for other in call.sinks if other is not sink]
            sink.add_call(call)


class _UnfinishedCalls:
    """Records the streams that are still open when the process ends."""

    def drain(self, deadline: lifecycle.Deadline) -> None:
        """A stream that is still being read is not work in hand."""

    def close(self, deadline: lifecycle.Deadline) -> None:
        for call in list(UNFINISHED):
            call.end()

    def after_fork(self) -> None:
        UNFINISHED.clear()


_AT_EXIT = _UnfinishedCalls()
on_fork(_AT_EXIT)


def end_calls_before_sinks_close() -> None:
    """To be called after a sink is registered, since the newest service closes first."""
    lifecycle.unregister(_AT_EXIT)
    lifecycle.register(_AT_EXIT)
