"""Moves runs between .agentlog files and the store."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import NamedTuple

from ldai.core.errors import InputError
from ldai.core.files import FilePath
from ldai.core.run import Run, Score
from ldai.store.agentlog.reader import Problem, Progress, trace_files
from ldai.store.agentlog.sessions import read_runs
from ldai.store.agentlog.writer import records_of, write_records
from ldai.store.database import Store

_PAGE = 200


class Imported(NamedTuple):
    """`new` counts the runs that the store did not have yet."""

    files: int
    runs: int
    new: int
    problems: list[Problem]


def import_files(paths: Sequence[FilePath], store: Store, task_type: str | None, progress: Progress) -> Imported:
    """Store the runs of files and folders, redacted, with any scores that were exported with them."""
    files = [file for path in paths for file in trace_files(path)]
    if missing := [file for file in files if not file.exists()]:
        raise InputError(f"{missing[0]}: No such file or directory.")
    problems: list[Problem] = []
    count = 0

    def items() -> Iterator[Run | Score]:
        nonlocal count
        scores: list[Score] = []
        for path in paths:
            for run in read_runs(path, report=problems.append, scores=scores):
                progress(count := count + 1)
                yield run._replace(task_type=task_type) if task_type else run
                yield from (score for score in scores if score.run_id == run.id)
                scores[:] = [score for score in scores if score.run_id != run.id]

    new = store.write(items())
    return Imported(len(files), count, new, problems)


class Selection(NamedTuple):
    """Which runs to export. `ids` are prefixes, and each brings its run's shadows, judges and replays."""

    ids: Sequence[str] = ()
    task_type: str | None = None
    kind: str | None = None
    status: str | None = None
    since: float | None = None


def _selected(store: Store, selection: Selection) -> Iterator[Run]:
    ids, task_type, kind, status, since = selection
    if not ids:
        return store.runs(task_type, kind, status, since)
    named = list(map(store.get, ids))
    runs = {run.id: run for run in (*named, *store.children([run.id for run in named]))}
    return (
        run
        for run in sorted(runs.values(), key=lambda run: run.started_at)
        if (task_type or run.task_type, kind or run.kind, status or run.status) == (run.task_type, run.kind, run.status)
        and run.started_at >= (since or 0)
    )


def export_runs(path: FilePath, store: Store, selection: Selection, progress: Progress) -> int:
    """Write stored runs with their scores. Gives the number of runs."""
    count = 0

    def scored() -> Iterator[tuple[Run, list[Score]]]:
        nonlocal count
        for page in batched(_selected(store, selection), _PAGE, strict=False):
            scores: dict[str, list[Score]] = {run.id: [] for run in page}
            for score in store.scores(list(scores)):
                scores[score.run_id].append(score)
            progress(count := count + len(page))
            yield from ((run, scores[run.id]) for run in page)
        if not count:
            raise InputError(store.why_empty() or f"No run in {store.name} matches. `ldai traces` lists recent ones.")

    write_records(path, records_of(scored()))
    return count
