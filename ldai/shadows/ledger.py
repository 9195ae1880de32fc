"""Accounts for each run that ends: its count, its events and its row in the store."""

import threading
from collections.abc import Callable, Iterable

from ldai.core.forks import on_fork
from ldai.core.log import Warnings
from ldai.core.run import FATES, Run, Score
from ldai.core.values import JsonObject
from ldai.engine.job import LOOP_ENDED
from ldai.telemetry.events import Events


class Counts:
    """Counters that any thread may raise. A forked child starts from zero."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = tuple(names)
        self.after_fork()
        on_fork(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()
        self._counts = dict.fromkeys(self._names, 0)

    def add(self, name: str) -> None:
        with self._lock:
            self._counts[name] += 1

    def read(self) -> dict[str, int]:
        return self._counts.copy()


class Ledger:
    """`keep` hands a run or a score to the store, where there is one."""

    def __init__(self, events: Events, keep: Callable[[Run | Score], object] | None) -> None:
        self.events, self.keep = events, keep
        self.counts = {kind: Counts((*FATES, "deferred")) for kind in ("shadow", "judge")}
        self._warnings = Warnings()

    def served(self, run: Run) -> None:
        self.events.add_run(run)
        if self.keep:
            self.keep(run)

    def background(self, run: Run, score: Score | None = None, judged: JsonObject | None = None) -> None:
        """A shadow or a judge has its fate. The count comes last, so whoever sees it can flush the rest."""
        status = run.status
        try:
            # LaunchDarkly reads every event as the model's doing, so a run that ldai held back or cut short sends none.
            if status == "timed_out" or (run.steps and status != "cancelled"):
                self.events.add_run(run)
            if self.keep:
                self.keep(run)
            if score:
                self._scored(run, score, judged or {})
            if status != "completed":
                self._explain(run)
        finally:
            self.counts[run.kind].add(status)

    def _scored(self, run: Run, score: Score, judged: JsonObject) -> None:
        if self.keep:
            self.keep(score)
        if run.context and run.variation and (metric := run.variation.metric_key):
            self.events.add(metric, run.context, {**judged, "judgeConfigKey": score.name}, score.value)

    def _explain(self, run: Run) -> None:
        name = f'shadow "{run.shadow.shadow_request_id}" of' if run.shadow else "judge"
        if run.error == LOOP_ENDED:
            self._warnings.once(
                "Background work was cancelled, since the event loop of its async handler ended first. "
                "Use `async with AsyncClient(...)`, or await client.shutdown() before the loop ends."
            )
        elif run.status == "failed":
            # The error's text may quote the prompt.
            self._warnings.once('The %s "%s" failed with %s.', name, run.task_type, run.error_type)
        elif run.status == "dropped":
            cause = run.error or "there is no room, or the client is shut down"
            self._warnings.once('The %s "%s" is being dropped: %s.', name, run.task_type, cause)
