"""`ldai.run`: a block whose model calls and tool calls form one run."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar, copy_context
from functools import wraps
from time import perf_counter, time
from types import TracebackType
from typing import Self

from ldai.core.errors import InputError
from ldai.core.ids import new_id
from ldai.core.run import Run, Status, ToolStep
from ldai.core.scope import IN_SHADOW
from ldai.recording.calls import Call, Sink, ToolRun
from ldai.recording.store_sink import StoreSink, Target, check_task_type

MAX_STEPS = 2_000
"""A block holds its calls in memory until it ends. Later model calls are recorded as runs of their own."""

CURRENT: ContextVar[Block | None] = ContextVar("ldai_block", default=None)


class Block:
    """Use it with `with` or `async with`. `id` is the run's id, and `tags` can be added to until the block ends."""

    def __init__(self, task_type: str, tags: Mapping[str, str], captured: bool, store: StoreSink | None) -> None:
        self.id = new_id()
        self.tags = dict(tags)
        self._task_type, self._captured, self._store = task_type, captured, store
        self._events: list[Call | ToolRun] = []
        self._sinks: dict[Sink, None] = {}
        self._outer: Block | None = None
        self._started: tuple[float, float] | None = None
        self._is_open = False
        self._unsettled: list[Run] = []

    def __enter__(self) -> Self:
        if self._started:
            raise InputError("An ldai.run(...) block can be entered only once. Call ldai.run(...) again.")
        self._started, self._outer, self._is_open = (time(), perf_counter()), current_run(), True
        if self._outer:
            self.tags.setdefault("parent_run", self._outer.id)
        CURRENT.set(self)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        assert self._started
        # A generator that holds the block may be closed from another context, whose own block must stay.
        if CURRENT.get() is self:
            CURRENT.set(self._outer)
        self._is_open = False
        if IN_SHADOW.get():
            return
        started_at, start = self._started
        header = Run(self.id, "recorded", self._task_type, _status(error), started_at, (perf_counter() - start) * 1000)
        if kind and header.status != "completed":
            header = header._replace(error=str(error) or kind.__name__, error_type=kind.__name__)
        tags = {str(name): str(value) for name, value in self.tags.items()}
        self._unsettled.append(header._replace(tags=tags, captured=self._captured))
        self.settle()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)

    def bind[**P, T](self, function: Callable[P, T]) -> Callable[P, T]:
        """The function, made to run inside this block on any thread. Tasks and `asyncio.to_thread` need no binding."""
        context = copy_context()
        context.run(CURRENT.set, self)

        @wraps(function)
        def bound(*args: P.args, **kwargs: P.kwargs) -> T:
            inside = context.copy()
            if IN_SHADOW.get():
                inside.run(IN_SHADOW.set, True)
            return inside.run(function, *args, **kwargs)

        return bound

    def adopt(self, call: Call) -> None:
        """Make a call that is starting part of this run, or of the one around it if this has ended."""
        if not self._is_open:
            return self._outer.adopt(call) if self._outer else None
        call.captured = self._captured = call.captured and self._captured
        if len(self._events) < MAX_STEPS:
            call.block = self
            self._events.append(call)
            for sink in call.sinks:
                self._sinks[sink] = None

    def add_sink(self, session: Sink) -> None:
        """Tell this session when the block ends."""
        self._sinks[session] = None

    def add_tool(self, step: ToolStep, sessions: list[Sink]) -> ToolRun:
        """The tool's run as its sessions should record it."""
        if not self._is_open or len(self._events) >= MAX_STEPS:
            return ToolRun(step, "", self._captured)
        self._events.append(tool := ToolRun(step, self.id, self._captured))
        for session in sessions:
            self._sinks[session] = None
        return tool

    def settle(self) -> None:
        """Hand the run over, once the block and every stream that was opened in it have ended."""
        if not self._unsettled or not all(event.done for event in self._events if isinstance(event, Call)):
            return
        try:
            header = self._unsettled.pop()
        except IndexError:  # Another thread was first.
            return
        events, self._events = self._events, []
        sinks = [sink for sink in self._sinks if not isinstance(sink, StoreSink)]
        stores = {sink.recorder: sink for sink in reversed(self._sinks) if isinstance(sink, StoreSink)}
        if self._store:
            sinks.append(self._store)
        elif not self._sinks and events and all(isinstance(event, ToolRun) for event in events):
            sinks.append(StoreSink(True))
        else:
            sinks += stores.values()
        for sink in sinks:
            sink.end_block(header, events)


def _status(error: BaseException | None) -> Status:
    if error is None or (isinstance(error, SystemExit) and not error.code):
        return "completed"
    if isinstance(error, Exception | SystemExit):
        return "failed"
    return "abandoned" if isinstance(error, GeneratorExit) else "cancelled"


def run(
    task_type: str | None = None,
    *,
    tags: Mapping[str, str] | None = None,
    capture_inputs: bool = True,
    store: Target | None = None,
) -> Block:
    """A block that gathers the calls of wrapped clients, sessions and `ldai.tool` functions into one run.

    The task type and the store default to those of the wrapped clients that are used inside it.
    """
    label = "" if task_type is None else check_task_type(task_type)
    return Block(label, tags or {}, capture_inputs, StoreSink(store, takes_every_call=True) if store else None)


def current_run() -> Block | None:
    """The open `ldai.run` block around this code."""
    block = CURRENT.get()
    while block and not block._is_open:
        block = block._outer
    return block
