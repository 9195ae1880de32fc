"""A bounded buffer that one background thread empties in batches."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable
from queue import Empty, SimpleQueue

from ldai.background.lifecycle import Deadline, start_thread
from ldai.core.forks import on_fork
from ldai.core.log import Warnings, logger

_Errand = tuple[Callable[[], object] | None, threading.Event, bool]


class Batcher[T]:
    """Takes items from any thread without blocking, and calls `handle` with lists of them on its own thread.

    Nothing is lost uncounted: an item that finds no room, or whose batch raises, adds to `dropped`.
    """

    def __init__(
        self,
        name: str,
        handle: Callable[[list[T]], object],
        *,
        capacity: int,
        batch: int = 500,
        interval: float = 0.05,
    ) -> None:
        self._name, self._handle = name, handle
        self._capacity, self._batch, self._interval = capacity, batch, interval
        self._warnings = Warnings()
        self._closed = False
        self.after_fork()
        on_fork(self)

    def after_fork(self) -> None:
        self.dropped = 0
        self._items: deque[T] = deque()
        self._in_hand = 0
        # A finalizer may add an item at any moment, so only reentrant primitives are safe here.
        self._errands: SimpleQueue[_Errand | None] = SimpleQueue()
        self._lock = threading.RLock()
        self._started = False
        self._asleep = True

    @property
    def depth(self) -> int:
        """Items that are not handled yet."""
        return len(self._items) + self._in_hand

    def add(self, item: T) -> bool:
        if len(self._items) >= self._capacity or self._closed:
            self.count_dropped(1, "it is shut down" if self._closed else "its buffer is full")
            return False
        self._items.append(item)
        if self._asleep:
            self._asleep = False
            self.start()
            self._errands.put(None)
        return True

    def count_dropped(self, count: int, cause: str) -> None:
        """Count items as lost, with one warning for each cause."""
        with self._lock:
            self.dropped += count
        self._warnings.once("The %s writer is dropping items, since %s.", self._name, cause)

    def start(self) -> bool:
        """Start the thread now. It otherwise starts with the first item."""
        with self._lock:
            if not self._started:
                self._started = True
                self._started = start_thread(self._name, self._work)
            return self._started

    def flush(self, deadline: Deadline, then: Callable[[], object] | None = None) -> bool:
        """Handle all that was added so far, and call `then` on the same thread. False means that time ran out."""
        return not self.depth if self._closed else self._ask(deadline, then, last=False)

    def close(self, deadline: Deadline, then: Callable[[], object] | None = None) -> bool:
        """Flush, and stop for good. What is left when time runs out is dropped."""
        with self._lock:
            if self._closed:
                return not self.depth
            self._closed = True
        if done := self._ask(deadline, then, last=True):
            return done
        if left := len(self._take(self._capacity * 2)):
            self.count_dropped(left, "the shutdown ran out of time")
        return False

    def _ask(self, deadline: Deadline, then: Callable[[], object] | None, last: bool) -> bool:
        if not (self._started or self._items or then):
            return True
        errand = (then, threading.Event(), last)
        if self.start():
            self._errands.put(errand)
        else:
            self._empty(errand)
        return errand[1].wait(deadline.left)

    def _work(self) -> None:
        while True:
            self._asleep = True
            errand = None
            if not self._items:
                errand = self._errands.get()
            self._asleep = False
            if errand is None:
                with contextlib.suppress(Empty):
                    errand = self._errands.get(timeout=0 if len(self._items) >= self._batch else self._interval)
            self._empty(errand)
            if errand and errand[2]:
                return

    def _empty(self, errand: _Errand | None) -> None:
        for _ in range(0, len(self._items), self._batch):
            self._in_hand = min(len(self._items), self._batch)
            if count := len(items := self._take(self._batch)):
                try:
                    self._handle(items)
                except Exception as error:
                    # The error's text may quote an item, so only its type is logged.
                    self.count_dropped(count, f"writing failed with {type(error).__name__}")
            self._in_hand = 0
        if errand:
            then, done, _ = errand
            try:
                if then:
                    then()
            except Exception as error:
                logger.warning("The %s writer could not finish: %s.", self._name, type(error).__name__)
            done.set()

    def _take(self, most: int) -> list[T]:
        items = []
        with contextlib.suppress(IndexError):
            for _ in range(most):
                items.append(self._items.popleft())
        return items
