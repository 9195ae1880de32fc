"""Keeps background work to the CPU that served requests leave over, since they all share one interpreter lock."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic, process_time

from ldai.background.lifecycle import on_fork

# Shares of one core. Past the first, requests queue for the lock, and their tail latency climbs steeply.
BUSIEST = 0.7
LEAST_SHARE = 0.1

_BURST_SECONDS = 0.5
_CHEAP_SECONDS = 0.001
_SAMPLES = 15
_WINDOW_SECONDS = 0.1
_SMOOTHING_SECONDS = 1.0


class Pacer:
    """A token bucket of CPU seconds, which fills as fast as the rest of the process leaves room.

    Its pool calls `delay` and `spent` under its own lock.
    """

    def __init__(self) -> None:
        self.after_fork()
        on_fork(self)

    def after_fork(self) -> None:
        self._costs: deque[float] = deque(maxlen=_SAMPLES)
        self._lifts: list[None] = []
        self._credit = _BURST_SECONDS
        self._usual = self._own = self._others = 0.0
        self._looked_at, self._cpu = monotonic(), process_time()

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

    def delay(self) -> float:
        """Seconds until it is worth asking again, or 0 if a job may start, which is then paid for."""
        if (now := monotonic()) - self._looked_at >= _WINDOW_SECONDS:
            self._refill(now)
        if self._lifts or self._usual < _CHEAP_SECONDS:
            return 0.0
        if self._credit <= 0:
            return self._looked_at + _WINDOW_SECONDS - now
        self._credit -= self._usual
        return 0.0

    def _refill(self, now: float) -> None:
        cpu, seconds = process_time(), now - self._looked_at
        others = (cpu - self._cpu - self._own) / seconds
        self._others += (others - self._others) * min(1.0, seconds / _SMOOTHING_SECONDS)
        share = max(LEAST_SHARE, BUSIEST - max(0.0, self._others))
        self._credit = min(_BURST_SECONDS, self._credit + share * seconds)
        # The median passes over the first jobs, which import an SDK.
        self._usual = sorted(self._costs)[_SAMPLES // 2] if len(self._costs) == _SAMPLES else 0.0
        self._looked_at, self._cpu, self._own = now, cpu, 0.0
