"""A bounded pool of daemon threads whose jobs have deadlines."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Literal, Protocol

from ldai.background.collector import ALLOWANCE
from ldai.background.lifecycle import Deadline, start_thread
from ldai.background.pacing import Pacer
from ldai.core.forks import on_fork
from ldai.core.log import logger

_IDLE_SECONDS = 60.0

Ending = Literal["dropped", "timed_out", "cancelled"]


class Job(Protocol):
    """Work for a pool. `stop` may come from another thread before, during or just after `run`."""

    @property
    def timeout(self) -> float:
        """Seconds from the start of `run` until it is stopped."""

    def run(self) -> None: ...

    def stop(self, ending: Ending) -> None:
        """End now, without blocking. A `run` that is under way may never return."""


class Pool:
    """Runs at most `workers` jobs at once, and holds at most `queued` more.

    A thread cannot be killed, so one whose job timed out keeps its place until it returns. Nobody waits for it.
    With a `pacer`, jobs also stay in the queue while the process is short of CPU.
    """

    def __init__(self, name: str, workers: int, queued: int, pacer: Pacer | None = None) -> None:
        self._name, self._max_workers, self._max_queued, self._pacer = name, workers, queued, pacer
        self._closed = False
        self.after_fork()
        on_fork(self)

    def after_fork(self) -> None:
        # Reentrant, since the finalizer of an abandoned stream may submit a job at any moment.
        self._lock = threading.RLock()
        self._work_arrived = threading.Condition(self._lock)
        self._deadline_moved = threading.Condition(self._lock)
        self._job_ended = threading.Condition(self._lock)
        self._queue: deque[Job] = deque()
        self._deadlines: dict[Job, float] = {}
        self._workers = self._busy = self._asleep = self._stopping = 0
        self._watching = self._waking = self._holding = False
        self._next_look = math.inf

    @property
    def queued(self) -> int:
        return len(self._queue)

    @property
    def running(self) -> int:
        return len(self._deadlines)

    @property
    def stuck(self) -> int:
        """Threads still inside a job that was stopped."""
        return max(0, self._busy - len(self._deadlines))

    def submit(self, jobs: Sequence[Job]) -> None:
        """Queue the jobs without blocking. One that finds no room is stopped as dropped."""
        with self._lock:
            held = self._busy + len(self._queue)
            room = 0 if self._closed else self._max_workers + self._max_queued - held
            if self._workers < self._max_workers and self._workers < held + len(jobs) and room > 0:
                self._grow(min(self._max_workers, held + len(jobs)))
                room = room if self._workers and self._watching else 0
            room = max(room, 0)
            self._queue += jobs[:room]
            self._wake_one()
        for job in jobs[room:]:
            self._guard(job.stop, "dropped")

    def unpaced(self) -> AbstractContextManager[None]:
        return self._pacer.lifted() if self._pacer else nullcontext()

    def drain(self, deadline: Deadline) -> bool:
        """Wait for the jobs in hand. False means that time ran out."""
        with self.unpaced(), self._lock:
            return self._job_ended.wait_for(self._is_drained, deadline.left)

    def close(self, deadline: Deadline) -> int:
        """Take no more jobs, drain, and cancel the rest. Returns how many were cancelled."""
        self._closed = True
        try:
            self.drain(deadline)
        finally:
            with self._lock:
                left = [*self._deadlines, *self._queue]
                self._deadlines.clear()
                self._queue.clear()
                self._work_arrived.notify_all()
                self._deadline_moved.notify()
                self._job_ended.notify_all()
            for job in left:
                self._guard(job.stop, "cancelled")
        return len(left)

    def _is_drained(self) -> bool:
        return not (self._queue or self._deadlines or self._stopping)

    def _wake_one(self) -> None:
        # Each worker wakes the next, so that a burst costs its caller one system call.
        if self._asleep and self._queue and not (self._waking or self._holding):
            self._waking = True
            self._work_arrived.notify()

    def _grow(self, workers: int) -> None:
        # Threads start here, on the caller's thread, since some interpreters cannot start one while they exit.
        self._watching = self._watching or start_thread(f"{self._name}-deadlines", self._watch)
        while self._workers < workers and start_thread(self._name, self._work):
            self._workers += 1

    def _work(self) -> None:
        with ALLOWANCE.for_this_thread() if self._pacer else nullcontext():
            while job := self._next():
                self._run(job)
                del job

    def _run(self, job: Job) -> None:
        began = time.thread_time()
        self._guard(job.run)
        with self._lock:
            if self._pacer:
                self._pacer.spent(time.thread_time() - began)
            self._busy -= 1
            self._deadlines.pop(job, None)
            if not self._queue:
                self._job_ended.notify_all()

    def _next(self) -> Job | None:
        with self._lock:
            while True:
                if self._queue and not self._holding:
                    if self._pacer and self._pacer.holds_jobs():
                        self._hold(self._pacer)
                    if self._queue:
                        break
                self._asleep += 1
                was_woken = (bool(self._queue) or not self._closed) and self._work_arrived.wait(_IDLE_SECONDS)
                self._asleep -= 1
                self._waking = False
                if not (was_woken or self._queue):
                    self._workers -= 1
                    return None
            job = self._queue.popleft()
            self._wake_one()
            self._busy += 1
            self._deadlines[job] = due = time.monotonic() + job.timeout
            if due < self._next_look:
                self._next_look = due
                self._deadline_moved.notify()
            return job

    def _hold(self, pacer: Pacer) -> None:
        """One worker waits for the pacer, without the lock, and the rest sleep."""
        self._holding = True
        self._lock.release()
        try:
            pacer.wait()
        finally:
            self._lock.acquire()
            self._holding = False

    def _watch(self) -> None:
        while True:
            with self._lock:
                self._stopping = 0
                self._job_ended.notify_all()
                now = time.monotonic()
                overdue = [job for job, due in self._deadlines.items() if due <= now]
                for job in overdue:
                    del self._deadlines[job]
                self._stopping = len(overdue)
                if not overdue:
                    if (self._closed and self._is_drained()) or not self._workers:
                        self._watching = False
                        return
                    self._next_look = min(self._deadlines.values(), default=now + _IDLE_SECONDS)
                    self._deadline_moved.wait(min(self._next_look - now, _IDLE_SECONDS))
            for job in overdue:
                self._guard(job.stop, "timed_out")

    def _guard(self, action: Callable[..., object], *args: object) -> None:
        try:
            action(*args)
        except Exception:
            logger.exception("A %s job broke.", self._name)
