"""Picks the stored runs that learning and scanning read."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ldai.core.errors import InputError
from ldai.core.run import SERVED_KINDS, Run
from ldai.rules.fields import unknown

if TYPE_CHECKING:
    from ldai.store.database import Store


def served_runs(store: Store, task: str, since: float | None = None, latest: int | None = None) -> Iterator[Run]:
    """A task type's completed runs that users saw: no shadow, judge or replay. The `latest` come newest first."""
    return store.runs(task, SERVED_KINDS, "completed", since, latest, newest_first=latest is not None)


def require_task(store: Store, task: str) -> None:
    """Raises InputError unless the store has a run of this task type."""
    if next(store.runs(task, limit=1), None) is None:
        raise InputError(store.why_empty() or f"The task type {unknown(task, store.task_types())}")
