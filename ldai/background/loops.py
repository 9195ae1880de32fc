"""Lets a thread wait for a coroutine on an event loop that runs elsewhere, and a coroutine wait for a thread.

An async handler never moves between loops: a client shared by two loops fails calls on both.
"""

import asyncio
import contextlib
import contextvars
import sys
import threading
import weakref
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, cast

import anyio
import anyio.to_thread
import sniffio

from ldai.background.lifecycle import start_thread
from ldai.core.errors import LdaiError
from ldai.core.forks import on_fork

_POLL_SECONDS = 0.05


class LoopEnded(BaseException):
    """The coroutine was cancelled, or its loop ended before it did."""


class Visit:
    """One task on a loop, seen from another thread."""

    def __init__(self, loop: Loop) -> None:
        self._loop = loop
        self._scope: anyio.CancelScope | None = None
        self._cancelled = False
        self._news: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()

    def wait[T](self, function: Callable[[], Awaitable[T]]) -> T:
        """Await `function()` on the loop, and return or raise as it does."""
        self._start(function)
        return cast(T, self._next())

    def iterate[T](self, source: AsyncIterable[T]) -> Iterator[T]:
        """Read `source` on the loop, an item at a time. One task reads it all, as an async generator may require."""

        async def read() -> None:
            try:
                async for item in source:
                    wanted = anyio.Event()
                    self._news.put(((item, wanted.set), None))
                    await wanted.wait()
            finally:
                with anyio.CancelScope(shield=True):
                    await close_async(source)

        self._start(read)
        try:
            while news := self._next():
                yield news[0]
                self._loop.call_soon(news[1])
        finally:
            self.cancel()

    def cancel(self) -> None:
        self._cancelled = True
        self._news.put((None, LoopEnded()))
        if self._scope:
            self._loop.call_soon(self._scope.cancel)

    def _start(self, function: Callable[[], Awaitable[object]]) -> None:
        if not self._loop.spawn(partial(self._run, function)):
            raise LoopEnded

    def _next(self) -> Any:
        while True:
            try:
                value, error = self._news.get(timeout=_POLL_SECONDS)
            except Empty:
                # A loop that closes with the task still queued tells nobody.
                if self._loop.ended and self._news.empty():
                    raise LoopEnded from None
                continue
            except BaseException:
                self.cancel()
                raise
            if error:
                raise error
            return value

    async def _run(self, function: Callable[[], Awaitable[object]]) -> None:
        cancellation = anyio.get_cancelled_exc_class()
        # A task that starts in a loop's last turns is closed outside the loop, where leaving the scope raises.
        with contextlib.suppress(RuntimeError), anyio.CancelScope() as self._scope:
            try:
                if not self._cancelled:
                    self._news.put((await function(), None))
            except cancellation:
                self._news.put((None, LoopEnded()))
                raise
            except GeneratorExit:  # Returning ends a closed coroutine too, and trio crashes if its system task raises.
                self._news.put((None, LoopEnded()))
            except BaseException as error:  # Even SystemExit is the waiting thread's, not the loop's.
                self._news.put((None, error))


async def in_thread[T](function: Callable[..., T], *args: Any) -> T:
    """Model calls are long, so they stay out of anyio's shared limit of 40 threads, which web frameworks rely on."""
    # The value comes back in a list, since trio refuses a function that returns a coroutine.
    limiter = anyio.CapacityLimiter(1)
    return (await anyio.to_thread.run_sync(lambda: [function(*args)], abandon_on_cancel=True, limiter=limiter))[0]


async def close_async(source: object) -> None:
    if close := getattr(source, "aclose", None):
        await close()


class Loop:
    """An event loop, as other threads may use it."""

    @property
    def ended(self) -> bool:
        raise NotImplementedError

    def call_soon(self, function: Callable[[], object]) -> bool:
        raise NotImplementedError

    def spawn(self, function: Callable[[], Any]) -> bool:
        """Start a task in a copy of this thread's context. False means that the loop has ended."""
        raise NotImplementedError


class _AsyncioLoop(Loop):
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop

    @property
    def ended(self) -> bool:
        return self._loop.is_closed()

    def call_soon(self, function: Callable[[], object]) -> bool:
        with contextlib.suppress(RuntimeError):
            return bool(self._loop.call_soon_threadsafe(function))
        return False

    def spawn(self, function: Callable[[], Any]) -> bool:
        return self.call_soon(partial(self._start, function))

    def _start(self, function: Callable[[], Any]) -> None:
        # A loop in its last turn never runs the task. The waiting thread reports that, so asyncio need not.
        coroutine = function()
        task = self._loop.create_task(coroutine)
        weakref.finalize(task, coroutine.close)
        task._log_destroy_pending = False  # type: ignore[attr-defined]
        _tasks.add(task)
        task.add_done_callback(_tasks.discard)


class _TrioLoop(Loop):
    def __init__(self) -> None:
        self._trio = sys.modules["trio"]
        self._token = self._trio.lowlevel.current_trio_token()

    @property
    def ended(self) -> bool:
        return not self.call_soon(int)

    def call_soon(self, function: Callable[[], object]) -> bool:
        with contextlib.suppress(self._trio.RunFinishedError):
            self._token.run_sync_soon(function)
            return True
        return False

    def spawn(self, function: Callable[[], Any]) -> bool:
        return self.call_soon(partial(self._start, function, contextvars.copy_context()))

    def _start(self, function: Callable[[], Any], context: contextvars.Context) -> None:
        with contextlib.suppress(RuntimeError):  # The run is ending, and takes no more tasks.
            self._trio.lowlevel.spawn_system_task(function, context=context)


def current_loop() -> Loop:
    """The asyncio or trio loop that is running the caller."""
    if "trio" in sys.modules and sniffio.current_async_library() == "trio":
        return _TrioLoop()
    return _AsyncioLoop(asyncio.get_running_loop())


class _LastingLoop(_AsyncioLoop):
    """The one loop on which sync code runs async handlers. It starts on first use."""

    def __init__(self) -> None:
        self.after_fork()
        on_fork(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._started = False

    def spawn(self, function: Callable[[], Any]) -> bool:
        with self._lock:
            if not self._started:
                self._loop = asyncio.new_event_loop()
                self._started = start_thread("loop", self._loop.run_forever)
        if asyncio._get_running_loop() is self._loop:
            raise LdaiError("An async handler or tool called the sync Client, which would wait on itself for ever.")
        return self._started and super().spawn(function)


# The loop holds its tasks weakly.
_tasks: set[asyncio.Task[Any]] = set()
LASTING_LOOP: Loop = _LastingLoop()
