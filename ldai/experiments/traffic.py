"""Reads the recorded runs that an experiment starts from, and says which of them cannot be replayed."""

import importlib
import os
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Any, NamedTuple

from ldai.core.errors import InputError
from ldai.core.files import FilePath, is_database
from ldai.core.run import SERVED_KINDS, Run
from ldai.store.agentlog import read_runs

Traces = FilePath | Iterable[FilePath | Run]

MAX_STORED_RUNS = 10_000
NOT_CAPTURED = "its input was not captured (record with capture_inputs=True)"


class Traffic(NamedTuple):
    """The runs that can be replayed, and a count of the others by reason."""

    runs: list[Run]
    skipped: Counter[str]

    @property
    def notes(self) -> list[str]:
        return [f"{count:,} of the runs cannot be replayed: {why}." for why, count in self.skipped.items()]

    def required(self) -> list[Run]:
        if not self.runs:
            raise InputError(" ".join(self.notes) or "There are no recorded runs to replay.")
        return self.runs


def open_store(store: Any) -> AbstractContextManager[Any]:
    """A Store, which stays open, or the one at a path or URL. Only experiments on a store import it."""
    if hasattr(store, "shadow_pairs"):
        return nullcontext(store)
    return closing(importlib.import_module("ldai.store.database").Store(store))


def stored_runs(store: Any, task_type: str | None = None) -> list[Run]:
    """The latest served and recorded runs, oldest first."""
    with open_store(store) as opened:
        runs = list(opened.runs(task_type=task_type, kind=SERVED_KINDS, limit=MAX_STORED_RUNS, newest_first=True))
        if not runs:
            cause = f'{opened.name} has no runs of "{task_type}". Name others with --config.'
            raise InputError(opened.why_empty() or cause)
    if len(found := {run.task_type for run in runs}) > 1:
        raise InputError(f"The store holds several kinds of run ({', '.join(sorted(found))}). Pick one with --config.")
    return runs[::-1]


def read_traces(traces: Traces | None, task_type: str | None = None, store: Any = None) -> list[Run]:
    """The runs of .agentlog files, folders of them, or stores; with none given, those of `store`."""
    if traces is None:
        return stored_runs(store, task_type)
    return [
        run
        for source in ([traces] if isinstance(traces, str | os.PathLike) else traces)
        for run in _runs(source, task_type)
    ]


def _runs(source: FilePath | Run, task_type: str | None) -> Iterator[Run]:
    if isinstance(source, Run):
        yield source
    elif "://" in str(source) or is_database(source):
        yield from stored_runs(source, task_type)
    else:
        yield from (run for run in read_runs(source) if run.kind != "judge" and run.steps)


def replayable(runs: Iterable[Run]) -> Traffic:
    traffic = Traffic([], Counter())
    for run in runs:
        if why := why_not_replayable(run):
            traffic.skipped[why] += 1
        else:
            traffic.runs.append(run)
    return traffic


def why_not_replayable(run: Run) -> str | None:
    steps = run.model_steps
    if not steps:
        return "it made no model call"
    return None if run.captured and all(step.request.messages for step in steps) else NOT_CAPTURED


def traces_of(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """A trace is a file where there are several files, and otherwise a run."""
    by_file = len({run.tags.get("file") for run in runs}) > 1
    traces: dict[str, list[Run]] = {}
    for run in runs:
        traces.setdefault(run.tags.get("file", "") if by_file else run.id, []).append(run)
    return traces


def sample_traces(runs: Sequence[Run], most: int) -> list[Run]:
    """The runs of at most so many traces: the same ones every time, so that an experiment can resume."""
    traces = list(traces_of(runs).values())
    chosen = sorted(random.Random(0).sample(range(len(traces)), min(most, len(traces))))
    return [run for index in chosen for run in traces[index]]
