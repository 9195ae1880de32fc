"""Runs many tasks at once, for replays and for the judges of a comparison."""

import itertools
from collections.abc import Iterable, Iterator
from queue import SimpleQueue
from typing import Any

from ldai.background.lifecycle import Deadline
from ldai.background.loops import LASTING_LOOP
from ldai.background.pool import Pool
from ldai.core.run import Run
from ldai.core.task import Task
from ldai.engine.job import GivenTask
from ldai.engine.routing import Handlers, Router
from ldai.telemetry.spans import Tracing

# Threads beyond `concurrency`, to stand in for those that are stuck in a handler which timed out.
_SPARE_THREADS = 64


class _Collected(GivenTask):
    __slots__ = ("runs",)
    runs: SimpleQueue[Run]

    def ended(self, run: Run, output: Any, error: BaseException | None) -> None:
        self.runs.put(run)


def run_tasks(
    tasks: Iterable[Task], handlers: Handlers | Router | None = None, concurrency: int = 8, timeout_ms: float = 120_000
) -> Iterator[Run]:
    """Yield each task's run as it ends. A task is taken from `tasks` only when there is room to start it.

    Pass a Router to keep its connections between calls.
    """
    router, tracing = handlers if isinstance(handlers, Router) else Router(handlers), Tracing()
    pool = Pool("replay", concurrency + _SPARE_THREADS, 0)
    runs: SimpleQueue[Run] = SimpleQueue()
    waiting, running = iter(tasks), 0
    try:
        while True:
            for task in itertools.islice(waiting, concurrency - running):
                job = _Collected(router, tracing, LASTING_LOOP, timeout_ms)
                job.given, job.runs = task, runs
                running += 1
                pool.submit([job])
            if not running:
                return
            yield runs.get()
            running -= 1
    finally:
        pool.close(Deadline(0))
        if router is not handlers:
            router.close()
