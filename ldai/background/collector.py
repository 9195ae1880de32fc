"""Keeps the objects of shadows in flight from setting off garbage collections, which pause served requests too.

Python collects when more objects have been made than freed. A call that waits for a model holds a few hundred, so
some shadows at once pass that threshold again and again with no garbage to find, and full collections follow.
"""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ldai.core.forks import on_fork

OBJECTS_A_THREAD = 200
MOST_OBJECTS = 10_000
_PYTHONS_OWN_THRESHOLD = 2_000


class _Allowance:
    def __init__(self) -> None:
        self._added = 0
        self.after_fork()
        on_fork(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        self._threads = 0
        self._count(0)

    @contextmanager
    def for_this_thread(self) -> Iterator[None]:
        self._count(1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        with self._lock:
            self._threads += change
            # An application that sets a threshold of its own keeps it.
            if gc.get_threshold()[0] - self._added == _PYTHONS_OWN_THRESHOLD:
                self._added = min(max(self._threads, 0) * OBJECTS_A_THREAD, MOST_OBJECTS)
                gc.set_threshold(_PYTHONS_OWN_THRESHOLD + self._added)


ALLOWANCE = _Allowance()
