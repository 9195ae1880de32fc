"""Deletes runs, by age or by whose they are, with their shadows, judges, replays and scores."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import batched
from typing import NamedTuple

from ldai.core.errors import InputError, StoreError
from ldai.store import statements
from ldai.store.connection import BusyError, patiently
from ldai.store.database import Store
from ldai.store.labels import context_identity, conversation_identity, marks_of
from ldai.store.reading import PAGE, Where
from ldai.store.spend import calls_of


class Deleted(NamedTuple):
    runs: int = 0
    scores: int = 0


Progress = Callable[[Deleted], object] | None
"""Called after each batch, with the totals so far."""


def prune(store: Store, before: float, *, dry_run: bool = False, progress: Progress = None) -> Deleted:
    """Delete the runs that started before an epoch time."""
    if not store.readable():
        return Deleted()
    deleted = _delete(store, Where().add("r.started_at < ?", before), dry_run, progress)
    if not dry_run:
        patiently(partial(_sweep, store, before, before))
    return deleted


def forget(
    store: Store,
    key: str | None,
    kind: str = "user",
    conversation: str | None = None,
    *,
    dry_run: bool = False,
    progress: Progress = None,
) -> Deleted:
    """Delete the runs of one context, alone or in a multi-context, or else those of one conversation."""
    if bool(key) == bool(conversation):
        raise InputError("Name one context, as in `ldai forget u1`, or one conversation with --conversation ID.")
    if not store.readable():
        return Deleted()
    secret = patiently(lambda: store.database.key(create=False)) or b""
    name = context_identity(kind, key, secret) if key else conversation_identity(conversation or "", secret)
    deleted = _delete(store, Where().add("r.identities LIKE ?", f"%{name}%"), dry_run, progress)
    if not dry_run:
        patiently(partial(_sweep, store, None, time.time() if deleted.runs else 0))
    return deleted


def compact(store: Store) -> None:
    """Give a file's free space back to the system. PostgreSQL's own vacuum does that there."""
    if store.database.target.is_file and store.readable():
        store.reader.rows("VACUUM")
        patiently(partial(_empty_log, store))


def _delete(store: Store, where: Where, dry_run: bool, progress: Progress) -> Deleted:
    # Each batch is its own transaction, so that writers get their turn.
    runs = scores = 0
    counted: set[str] = set()
    matching = (run_id for (run_id,) in store.reader.pages("r.id", where))
    for roots in batched(matching, PAGE, strict=False):
        # Children go first: an interrupted command then leaves none that a second one cannot find.
        for ids in reversed(list(_with_descendants(store, roots, counted if dry_run else set()))):
            gone = _count(store, ids) if dry_run else patiently(partial(_delete_batch, store, ids))
            runs, scores = runs + gone.runs, scores + gone.scores
        if progress:
            progress(Deleted(runs, scores))
    return Deleted(runs, scores)


def _with_descendants(store: Store, ids: Sequence[str], seen: set[str]) -> Iterator[list[str]]:
    ids = [run_id for run_id in ids if run_id not in seen]
    seen.update(ids)
    for at in range(0, len(ids), PAGE):
        yield ids[at : at + PAGE]
        where = Where().among("parent_id", ids[at : at + PAGE])
        children = store.reader.rows(f"SELECT id FROM ldai_runs WHERE {where}", where.values)
        yield from _with_descendants(store, [run_id for (run_id,) in children], seen)


def _count(store: Store, ids: list[str]) -> Deleted:
    return Deleted(len(ids), sum(1 for _ in store.scores(ids)))


def _delete_batch(store: Store, ids: list[str]) -> Deleted:
    with store.database.transaction() as connection:
        gone, scores = statements.delete_runs(connection, ids)
        calls, marks = [], []
        for started_at, seq, variation_id, body in gone:
            try:
                run = store.reader.run(None, variation_id, body)
            except StoreError:
                continue  # A damaged run must still be deletable.
            calls += calls_of(run)
            marks += [(mark, started_at, seq) for mark in marks_of(run.trace_id, run.tags)]
        statements.add_spend(connection, calls, -1)
        statements.delete_marks(connection, marks)
    return Deleted(len(gone), scores)


def _sweep(store: Store, scores_before: float | None, cache_before: float) -> None:
    with store.database.transaction() as connection:
        statements.sweep(connection, scores_before, cache_before)
    if store.database.target.is_file:
        _empty_log(store)


def _empty_log(store: Store) -> None:
    """The write-ahead log still holds what was deleted."""
    if store.database.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
        raise BusyError(f"{store.name}: the runs are deleted, but another process keeps their copy in the -wal file.")
