"""Makes replays on one back end: concurrently, within a budget, and never twice."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import time
from types import TracebackType
from typing import Self

from ldai.core.errors import InputError
from ldai.core.ids import digest
from ldai.core.pairing_keys import fingerprints
from ldai.core.redaction import default_redactor
from ldai.core.run import REDACTED, Fingerprints, Run
from ldai.core.task import Task
from ldai.core.values import to_json
from ldai.core.wording import counted
from ldai.engine.routing import Router
from ldai.engine.runner import run_tasks
from ldai.experiments.backends import NoAnswerError
from ldai.experiments.configs import Config
from ldai.experiments.journal import Journal
from ldai.experiments.options import Progress
from ldai.experiments.rendering import Renderer
from ldai.experiments.rerun import Order, Walk, rerun
from ldai.experiments.setup import Setup
from ldai.experiments.spend import Spend, Stopped

MAX_CONCURRENCY = 256
_FAILURES_TO_GIVE_UP = 20
_RATE_LIMIT_WAITS = (1.0, 4.0, 15.0)


@dataclass
class _Underway:
    number: int
    key: str
    estimate: float
    tasks: Generator[Task, Run, Run]
    task: Task
    retries: int = 0


class Replayer:
    """A context manager. `experiment` names its journal, which is deleted once nothing is left to do.

    With `retries_failures`, a failed replay is left to do. Otherwise it is a result like any other.
    """

    def __init__(
        self,
        setup: Setup,
        experiment: object,
        walk: Walk | None = None,
        origin: Config | None = None,
        retries_failures: bool = False,
    ) -> None:
        options, backend = setup.options, setup.backend
        assert backend is not None
        self._concurrency = 8 if (given := options.get("concurrency")) is None else given
        if not 1 <= self._concurrency <= MAX_CONCURRENCY:
            raise InputError(f"--concurrency must be from 1 to {MAX_CONCURRENCY}.")
        self._walk, self._retries_failures = walk or Walk(), retries_failures
        self._timeout_ms = options.get("timeout_ms") or 120_000
        self._progress, self._stop, self._budget = options.get("on_replay"), setup.stop, setup.budget
        self._router, self._renderer = Router(backend.handlers), Renderer(origin)
        name, folder = digest(to_json([experiment, backend.name, self._walk])), options.get("resume")
        self._journal = Journal(Path(folder, f"{name}.jsonl")) if folder else None
        self._resumed = self._retried = self._answered = self._unanswered = 0
        self._last_error = ""
        self.stopped: Stopped | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        self._router.close()
        if self._journal:
            unfinished = error or self.stopped or (self._retries_failures and self._unanswered)
            self._journal.close(keep=bool(unfinished and (self._answered or self._journal.has_more)))

    @property
    def spend(self) -> Spend:
        return Spend(self._budget.model_calls, self._budget.spent, self._resumed, self.stopped)

    @property
    def notes(self) -> list[str]:
        notes = []
        if names := ", ".join(f"{{{{{name}}}}}" for name in sorted(self._renderer.unknown)):
            notes.append(f"The recordings hold no value for {names}, so replays left it empty.")
        if self._retried:
            notes.append(
                f"{self._retried:,} of the replays failed on an earlier try and were made again. "
                "Those failures are not counted here; --no-resume starts afresh."
            )
        elif self._journal and self._retries_failures and self._unanswered:
            notes.append(f"{self._unanswered:,} of the replays failed. The same command tries only those again.")
        if self._journal and self.stopped:
            notes.append("The finished replays are kept. The same command goes on from here.")
        return notes

    def needs_stand_ins(self, order: Order) -> bool:
        run, render = order.recorded, self._renderer.messages
        sent = [render(order.config, run, step.request) for step in run.model_steps]
        return REDACTED in to_json([sent, [step.result for step in run.tool_steps]])

    def run(self, orders: Sequence[Order], is_whole: bool = True) -> list[Run | None]:
        """Each order's replay, redacted; or None where it was stopped first. They start in the order given.

        `is_whole` says that no more orders follow, so that progress has a total.
        """
        runs: list[Run | None] = [None] * len(orders)
        waiting: deque[tuple[int, str, float | None]] = deque()
        for number, order in enumerate(orders):
            key = self._key(order) if self._journal else ""
            kept = self._journal.take(key) if self._journal else None
            if kept and not (self._retries_failures and _is_unanswered(kept)):
                runs[number] = self._count(kept)
                self._resumed += 1
            else:
                self._retried += kept is not None
                waiting.append((number, key, self._estimate(order)))
        estimates = [estimate for _, _, estimate in waiting]
        expected = (
            None if None in estimates or not is_whole else (self._budget.spent or 0) + sum(filter(None, estimates))
        )
        self._report(len(orders) if is_whole else None, expected, done := len(orders) - len(waiting))
        for underway, run in self._finished(orders, waiting):
            runs[underway.number] = self._keep(underway.key, orders[underway.number], run)
            self._report(len(orders) if is_whole else None, expected, done := done + 1)
            if not self._answered and self._unanswered >= _FAILURES_TO_GIVE_UP:
                break
        if self._unanswered and not self._answered:
            tries = counted(self._unanswered, "replay")
            raise NoAnswerError(f"The back end gave no answer to {tries}. The last error: {self._last_error}")
        if waiting:
            self.stopped = "interrupted" if self._stop.is_set() else "max_cost"
        return runs

    def _finished(
        self, orders: Sequence[Order], waiting: deque[tuple[int, str, float | None]]
    ) -> Iterator[tuple[_Underway, Run]]:
        underway: dict[str, _Underway] = {}
        ready: deque[_Underway] = deque()

        def can_start() -> bool:
            estimates = [*(other.estimate for other in underway.values()), waiting[0][2] or 0.0] if waiting else []
            return bool(waiting) and not self._stop.is_set() and self._budget.allows(estimates)

        def tasks() -> Iterator[Task]:
            while ready or can_start():
                if not ready:
                    number, key, estimate = waiting.popleft()
                    steps = rerun(orders[number], self._walk, self._renderer)
                    ready.append(_Underway(number, key, estimate or 0.0, steps, next(steps)))
                started = ready.popleft()
                # Equal runs in a recording have one id, and each needs its own slot here.
                underway[slot := f"{started.task.id}/{started.number}"] = started
                yield started.task._replace(id=slot)

        # A round ends when nothing more can start. What ends after that may need a next task, or leave room for more.
        while ready or can_start():
            for ran in run_tasks(tasks(), self._router, self._concurrency, self._timeout_ms):
                one = underway[ran.id]
                try:
                    if not self._waited_out(one, ran):
                        one.task = one.tasks.send(ran._replace(id=one.task.id))
                    ready.append(one)
                except StopIteration as ended:
                    del underway[ran.id]
                    yield one, ended.value

    def _waited_out(self, one: _Underway, ran: Run) -> bool:
        """A rate limit is the experiment's own doing, and must not count against a config."""
        # A spent quota looks the same, so a back end that has never answered gets one more try only.
        if ran.error_type != "RateLimitError" or one.retries >= (len(_RATE_LIMIT_WAITS) if self._answered else 1):
            return False
        self._budget.pay(ran.model_steps)
        self._stop.wait(max(ran.started_at + ran.duration_ms / 1000 + _RATE_LIMIT_WAITS[one.retries] - time(), 0))
        one.retries += 1
        return True

    def _estimate(self, order: Order) -> float | None:
        asked = order.config, order.recorded, order.recorded.model_steps[0].request
        variation = self._renderer.variation(*asked)
        if not self._router.find(variation.provider):
            cause = f'nothing serves the provider "{variation.provider}". Give --handler module:function or --base-url'
            raise NoAnswerError(f"{order.config.label}: {cause}.")
        return self._budget.estimate(order.recorded, variation.request(self._renderer.messages(*asked)))

    def _key(self, order: Order) -> str:
        asked = [step.request[:4] for step in order.recorded.model_steps]
        return digest(to_json([order.recorded.id, order.config.fingerprint, order.name, order.keep, asked]))

    def _keep(self, key: str, order: Order, run: Run) -> Run:
        self._budget.pay_replay(run.model_steps[order.keep :])
        theirs = order.recorded.fingerprints or Fingerprints()
        # A store's hashes are keyed, so a redacted answer can be found equal only to another replay's.
        ours = fingerprints(run)._replace(input=theirs.input, prompt="", context=theirs.context)
        run = default_redactor().run(run._replace(fingerprints=ours))
        if self._journal:
            self._journal.add(key, run)
        return self._count(run)

    def _count(self, run: Run) -> Run:
        if _is_unanswered(run):
            self._unanswered += 1
            self._last_error = run.error or run.status
        else:
            self._answered += 1
        return run

    def _report(self, total: int | None, expected: float | None, done: int) -> None:
        if self._progress:
            count = done if total is not None else self._answered + self._unanswered
            self._progress(Progress(count, total, self._budget.spent, expected))


def _is_unanswered(run: Run) -> bool:
    """Whether the back end failed, so that another try may go otherwise."""
    return run.status not in ("completed", "diverged") and run.error_type not in ("OutputError", "StepLimitError")
