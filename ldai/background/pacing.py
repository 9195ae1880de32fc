"""Keeps background work to the CPU that served requests leave over, since they all share one interpreter lock."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter, process_time, sleep

from ldai.core.forks import on_fork

# Shares of one core. Past the first, requests queue for the lock, and their tail latency climbs steeply.
BUSIEST = 0.8
LEAST_SHARE = 0.1

_BURST_SECONDS = 0.5
_CHEAP_SECONDS = 0.001
_NAP_SECONDS = 0.0003
_SAMPLES = 15
_WINDOW_SECONDS = 0.1
_SMOOTHING_SECONDS = 1.0


class Pacer:
    """Lets a job start when there is CPU to spare for it, at a moment when no other thread wants the lock.

    The spare CPU is a token bucket, which fills as fast as the rest of the process leaves room.
    """

    def __init__(self) -> None:
        self.after_fork()
        on_fork(self)

    def after_fork(self) -> None:
        self._costs: deque[float] = deque(maxlen=_SAMPLES)
        self._lifts: list[None] = []
        self._credit = _BURST_SECONDS
        self._usual = self._own = self._others = 0.0
        self._shortest_nap = math.inf
        self._looked_at, self._cpu = perf_counter(), process_time()

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """No job is held while somebody waits for it."""
        lifts = self._lifts
        lifts.append(None)
        try:
            yield
        finally:
            lifts.pop()

    def spent(self, cpu_seconds: float) -> None:
        self._own += cpu_seconds
        self._costs.append(cpu_seconds)

    def holds_jobs(self) -> bool:
        """Whether a job must `wait` first. Cheap ones need not, since waiting would cost as much as they do."""
        self._refill()
        return self._usual >= _CHEAP_SECONDS and not self._lifts

    def wait(self) -> None:
        """Block until one job may start, which is then paid for. One thread calls this at a time."""
        while self._credit <= 0 and self.holds_jobs():
            sleep(_WINDOW_SECONDS)
        # Even in a process that is never quiet, jobs get their least share.
        give_up_at = perf_counter() + self._usual / LEAST_SHARE
        while not self._lifts and not self._is_quiet() and perf_counter() < give_up_at:
            pass
        self._credit -= self._usual

    def _is_quiet(self) -> bool:
        # A nap lets go of the lock. It lasts longer than the timer needs only if another thread then took it.
        began = perf_counter()
        sleep(_NAP_SECONDS)
        nap = perf_counter() - began
        self._shortest_nap = min(self._shortest_nap, nap)
        return nap < self._shortest_nap + _NAP_SECONDS

    def _refill(self) -> None:
        if (seconds := (now := perf_counter()) - self._looked_at) < _WINDOW_SECONDS:
            return
        cpu = process_time()
        others = (cpu - self._cpu - self._own) / seconds
        self._others += (others - self._others) * min(1.0, seconds / _SMOOTHING_SECONDS)
        share = max(LEAST_SHARE, BUSIEST - max(0.0, self._others))
        self._credit = min(_BURST_SECONDS, self._credit + share * seconds)
        # The median passes over the first jobs, which import an SDK.
        self._usual = sorted(self._costs)[_SAMPLES // 2] if len(self._costs) == _SAMPLES else 0.0
        self._looked_at, self._cpu, self._own = now, cpu, 0.0
