"""Takes runs from the request path, and stores them behind it."""

import importlib.util
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

from ldai.background import lifecycle
from ldai.background.batcher import Batcher
from ldai.background.lifecycle import DEFAULT_TIMEOUT, Deadline
from ldai.core.errors import LdaiError
from ldai.core.extras import load_extra
from ldai.core.log import logger
from ldai.core.redaction import default_redactor
from ldai.core.run import Run, Score
from ldai.store.connection import BusyError, Database, UnreachableError
from ldai.store.statements import Batch
from ldai.store.target import Location, Target, find_target
from ldai.store.writing import Writer

Item = Run | Score | Callable[[], Run | None]

CAPACITY = 50_000
_TRANSACTION = 500
_QUIET_WAIT = 2.0
_MAX_PAUSE = 0.5


class Recorder:
    """A bounded buffer before one store. Nothing that goes wrong behind it reaches the caller.

    `add(item)` takes a Run, a Score, or a function that makes a Run on the writer's thread. While the store is locked
    or its server is down, items wait. What finds no room, or cannot be written, is counted in `dropped`.
    """

    def __init__(self, target: Target, capacity: int = CAPACITY) -> None:
        self.name = target.name
        self.errors = 0
        """Failed writes, whether or not a later try succeeded."""
        self._database = Database(target)
        self._writer = Writer(self._database)
        self._batcher: Batcher[Item] = Batcher("store", self._write, capacity=capacity, batch=8 * _TRANSACTION)
        self._has_warned = False
        self._closing: Deadline | None = None
        self._waiter = threading.local()
        self.add: Callable[[Item], bool] = self._batcher.add

    def __repr__(self) -> str:
        return f"<Recorder {self.name}>"

    @property
    def depth(self) -> int:
        """Items that are not stored yet."""
        return self._batcher.depth

    @property
    def dropped(self) -> int:
        return self._batcher.dropped

    def flush(self, timeout: float = DEFAULT_TIMEOUT) -> bool:
        """Wait until all that was added is stored or counted as dropped. False means that time ran out."""
        return self.drain(Deadline(timeout))

    def drain(self, deadline: Deadline) -> bool:
        # An exiting interpreter may refuse a new thread. The writing is then done on this one, and must end in time.
        self._waiter.deadline = deadline
        return self._batcher.flush(deadline)

    def close(self, deadline: Deadline | None = None) -> bool:
        """Flush and stop. `recorder_for` makes a new recorder after this."""
        deadline = deadline or Deadline(DEFAULT_TIMEOUT)
        self._closing = deadline.share(0.5)
        lifecycle.unregister(self)
        if _recorders.get(self._database.target) is self:
            _recorders.pop(self._database.target, None)
        if done := self._batcher.close(deadline):
            self._database.close()
        return done

    def _write(self, items: list[Item]) -> None:
        with self._database.rows_lock:
            made = deque(self._make(items))
        # Freeing each run as its row is made keeps the garbage collector from running every few runs.
        items.clear()
        free = threading.Lock()
        try:
            key = self._retry(self._writer.open)
            while made:
                count = min(len(made), _TRANSACTION)
                skipped: list[Exception] = []
                batch = self._writer.prepare((made.popleft() for _ in range(count)), key, skipped.append)
                free.acquire()
                # The database needs no interpreter lock, so with a backlog the next rows are made meanwhile.
                commit = partial(self._commit, batch, count, skipped, free)
                if not (made and lifecycle.start_thread("store-commit", commit)):
                    commit()
        except LdaiError as error:
            self._lose(len(made), f"the store failed: {str(error).rstrip('.')}")
        finally:
            free.acquire()

    def _commit(self, batch: Batch, count: int, skipped: list[Exception], free: threading.Lock) -> None:
        try:
            self._retry(partial(self._writer.commit, batch))
        except LdaiError as error:
            self._lose(count, f"the store failed: {str(error).rstrip('.')}")
        except Exception as error:
            self._lose(count, f"writing failed with {type(error).__name__}")
        else:
            self._has_warned = False
            for cause in skipped:
                self._skip(cause)
        finally:
            free.release()

    def _lose(self, count: int, cause: str) -> None:
        self.errors += 1
        self._batcher.count_dropped(count, cause)

    def _make(self, items: list[Item]) -> Iterator[Run | Score]:
        for item in items:
            try:
                if made := item() if callable(item) else item:
                    yield made
            except Exception as error:
                self._skip(error)

    def _skip(self, error: Exception) -> None:
        # The error's text may quote the run.
        self._batcher.count_dropped(1, f"making a row failed with {type(error).__name__}")

    def _retry[T](self, action: Callable[[], T]) -> T:
        began, pause = time.monotonic(), 0.005
        while True:
            try:
                return action()
            except (BusyError, UnreachableError) as error:
                deadline = self._closing or getattr(self._waiter, "deadline", None)
                if deadline and deadline.left <= pause:
                    raise
                if isinstance(error, UnreachableError) or time.monotonic() - began > _QUIET_WAIT:
                    self.errors += 1
                    if not self._has_warned:
                        self._has_warned = True
                        logger.warning("Runs are waiting in memory for the store. %s", error)
            time.sleep(pause)
            pause = min(pause * 2, _MAX_PAUSE if time.monotonic() - began > _QUIET_WAIT else 0.05)


_recorders: dict[Target, Recorder] = {}


def recorder_for(target: Location = True) -> Recorder:
    """This process's recorder for a path, a PostgreSQL URL or the default store. It opens nothing until it has work.

    A mistake in the settings raises here, at the start, since it would cost every run.
    """
    found = find_target(target)
    if (recorder := _recorders.get(found)) is None:
        default_redactor()
        if not found.is_file and not importlib.util.find_spec("psycopg"):
            load_extra("psycopg", "postgres")
        recorder = _recorders.setdefault(found, Recorder(found))
        lifecycle.register(recorder)
    return recorder
