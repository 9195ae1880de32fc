"""Takes each order to its fate: on a thread here, through a queue, or as a task for the caller."""

import threading
from collections.abc import Iterable, Sequence
from time import time
from typing import TYPE_CHECKING, Any, Protocol

from ldai.background.lifecycle import Deadline
from ldai.background.loops import Loop
from ldai.background.pacing import Pacer
from ldai.background.pool import Ending, Pool
from ldai.core.run import Run, Score, Status
from ldai.core.task import Task
from ldai.core.task_format import task_data
from ldai.core.values import Json, JsonObject
from ldai.engine.job import TaskJob
from ldai.engine.routing import Router
from ldai.shadows.backoff import Backoff
from ldai.shadows.ledger import Ledger
from ldai.shadows.orders import JudgeOrder, Order
from ldai.telemetry.spans import Tracing

if TYPE_CHECKING:
    from ldai.shadows.budget import Budget

_SENDERS = 4
_SEND_SECONDS = 10.0


class Queue(Protocol):
    """Somewhere to send tasks. `send` is called on a background thread, and raises if the task was not taken."""

    def send(self, task: dict[str, Json]) -> object: ...


class Dispatcher:
    """Shadows and judges have a pool each, so that neither starves the other."""

    def __init__(
        self, ledger: Ledger, tracing: Tracing, workers: int, queued: int, budget: Budget | None, queue: Queue | None
    ) -> None:
        self.ledger, self.tracing, self.budget, self._queue = ledger, tracing, budget, queue
        self.backoff, self._workers = Backoff(), workers
        self._shadows, self._judges = (Pool(name, workers, queued, Pacer()) for name in ("shadow", "judge"))
        self._senders = Pool("sender", _SENDERS, queued)
        self.pools = (self._shadows, self._judges, self._senders)

    def start(self, orders: Sequence[Order], router: Router, loop: Loop) -> None:
        """Set off orders of one kind, without waiting."""
        if (queue := self._queue) is not None:
            self._senders.submit([_Sending(self.ledger, order, queue) for order in orders])
        else:
            pool = self._judges if type(orders[0]) is JudgeOrder else self._shadows
            pool.submit([_Running(self, order, router, loop) for order in orders])

    def run(self, order: Order, router: Router, loop: Loop) -> tuple[Run, Any]:
        """Run one order here, and wait for its run and its output."""
        job = _Awaited(self, order, router, loop)
        with self._shadows.unpaced():
            self._shadows.submit([job])
            # Every thread may be stuck in a handler, and then the job would never start.
            while not job.done.wait(min(job.timeout, threading.TIMEOUT_MAX)):
                if not job.has_begun and self._shadows.stuck >= self._workers:
                    job.stop("dropped")
        return job.outcome

    def defer(self, orders: Iterable[Order]) -> list[dict[str, Json]]:
        """The orders as plain JSON, for the caller to run elsewhere."""
        tasks = []
        for order in orders:
            try:
                tasks.append(task_data(order.task()))
            except Exception as error:
                self.ledger.background(order.unstarted("failed", str(error))._replace(error_type=type(error).__name__))
            else:
                self.ledger.counts[tasks[-1]["kind"]].add("deferred")
        return tasks

    def give_up(self, orders: Iterable[Order], fate: Status, cause: str) -> None:
        for order in orders:
            self.ledger.background(order.unstarted(fate, cause))

    def drain(self, deadline: Deadline) -> bool:
        return all([pool.drain(deadline) for pool in self.pools])  # noqa: C419  (wait on every one)

    def close(self, deadline: Deadline) -> int:
        """Returns how many orders were cancelled for lack of time."""
        return sum(pool.close(deadline) for pool in self.pools)


class _Running(TaskJob):
    __slots__ = ("_dispatcher", "_held", "_judged", "_order")

    def __init__(self, dispatcher: Dispatcher, order: Order, router: Router, loop: Loop) -> None:
        super().__init__(router, dispatcher.tracing, loop, order.timeout_ms)
        self._dispatcher, self._order = dispatcher, order
        self._held: list[float] = []
        self._judged: JsonObject | None = None

    def task(self) -> Task | None:
        task, budget = self._order.task(), self._dispatcher.budget
        self._judged = task.judged
        if (link := task.shadow) is None:
            return task
        if link.ends_at is not None and link.ends_at <= time() * 1000:
            self.skip("cancelled", "its end time has passed")
        elif self._dispatcher.backoff.holds_back(task.variation.provider):
            self.skip("paused")
        elif budget is None:
            return task
        elif (held := budget.hold(task)) is None:
            self.skip("over_budget")
        else:
            self._held.append(held)
            return task
        return None

    def run(self) -> None:
        super().run()
        if self._held:  # It was stopped before its task began.
            self._settle(self.unstarted("cancelled", None))

    def unstarted(self, status: Status, error: str | None) -> Run:
        return self._order.unstarted(status, error)

    def ended(self, run: Run, output: Any, error: BaseException | None) -> None:
        try:
            if run.shadow:
                self._dispatcher.backoff.shadow_ended(run, error)
                self._settle(run)
        finally:
            self._dispatcher.ledger.background(run, output if type(output) is Score else None, self._judged)

    def _settle(self, run: Run) -> None:
        if budget := self._dispatcher.budget:
            try:
                held = self._held.pop()
            except IndexError:
                return
            budget.settle(held, run)


class _Awaited(_Running):
    def __init__(self, dispatcher: Dispatcher, order: Order, router: Router, loop: Loop) -> None:
        super().__init__(dispatcher, order, router, loop)
        self.done = threading.Event()
        self.has_begun = False

    def run(self) -> None:
        self.has_begun = True
        super().run()

    def ended(self, run: Run, output: Any, error: BaseException | None) -> None:
        self.outcome = (run, output)
        try:
            super().ended(run, output, error)
        finally:
            self.done.set()


class _Sending:
    """A send that timed out may still arrive. The worker's result then corrects the fate in the store."""

    timeout = _SEND_SECONDS

    def __init__(self, ledger: Ledger, order: Order, queue: Queue) -> None:
        self._ledger, self._order, self._queue = ledger, order, queue
        self._unended = [True]

    def run(self) -> None:
        try:
            task = self._order.task()
            self._queue.send(task_data(task))
        except BaseException as error:
            self._give_up("dropped", f"the queue failed with {type(error).__name__}")
        else:
            if self._end():
                self._ledger.counts[task.kind].add("deferred")

    def stop(self, ending: Ending) -> None:
        if ending == "timed_out":
            self._give_up("dropped", "the queue did not answer")
        else:
            self._give_up(ending, None)

    def _give_up(self, fate: Status, cause: str | None) -> None:
        if self._end():
            self._ledger.background(self._order.unstarted(fate, cause))

    def _end(self) -> bool:
        try:
            return self._unended.pop()
        except IndexError:
            return False
