"""Every statement that changes a store, written once for both databases."""

import time
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from sqlalchemy import Connection, Table, delete, select, text

from ldai.store import schema
from ldai.store.connection import BusyError
from ldai.store.engine import is_server, placeholders
from ldai.store.rows import PENDING, Batch, RunRow, ScoreRow
from ldai.store.schema import documents, runs, scores, variations
from ldai.store.spend import FIGURES, GROUPS, Call, totals

_ROWS_AT_ONCE = 1000
_RUN_COLUMNS = RunRow._fields[:-1]


def _taking(*columns: str) -> str:
    return "DO UPDATE SET " + ", ".join(f"{name} = excluded.{name}" for name in columns)


_IF_LATER = (
    f"(id) {_taking('status', 'stage', 'due_at', 'variation_id', 'body')} "
    f"WHERE ldai_runs.stage = {PENDING} OR ldai_runs.stage < excluded.stage"
)
_NEWEST_SCORE = f"(run_id, source, name) {_taking('value', 'reasoning', 'created_at')}"
_NEWEST_DOCUMENT = f"(namespace, name) {_taking('body', 'written_at')}"
_ADDING = f"(span, start, {', '.join(GROUPS)}) DO UPDATE SET " + ", ".join(
    f"{name} = ldai_spend.{name} + excluded.{name}" for name in FIGURES
)


def write(connection: Connection, batch: Batch) -> int:
    """Write a batch, and give the number of runs in it that were new or came to a later stage."""
    _insert(connection, variations, ("id", "body"), sorted(batch.variations.items()), "DO NOTHING")
    settled = _settled(connection, tuple(batch.runs))
    new = [row for row in batch.runs.values() if row.stage > settled.get(row.id, -1)]
    # Shadows are the rows that two workers write, so they are locked in one order.
    new.sort(key=lambda row: row.id if row.kind == "shadow" else "")
    if _insert(connection, runs, _RUN_COLUMNS, [row[:-1] for row in new], _IF_LATER) != len(new):
        raise BusyError("Another worker stored one of these runs just now.")
    _insert(connection, scores, ScoreRow._fields, sorted(batch.scores.values()), _NEWEST_SCORE)
    _add_spend(connection, [call for row in new for call in row.calls], 1)
    return len(new)


def write_document(connection: Connection, namespace: str, name: str, body: str | None) -> None:
    if body is None:
        connection.execute(delete(documents).filter_by(namespace=namespace, name=name))
    else:
        _insert(connection, documents, documents.c.keys(), [(namespace, name, body, time.time())], _NEWEST_DOCUMENT)


def delete_runs(connection: Connection, ids: Sequence[str]) -> tuple[Sequence[Any], int]:
    """Delete runs and their scores. Gives each deleted run's variation id and body, and the count of scores."""
    gone = connection.execute(delete(runs).where(runs.c.id.in_(ids)).returning(runs.c.variation_id, runs.c.body)).all()
    return gone, connection.execute(delete(scores).where(scores.c.run_id.in_(ids))).rowcount


def take_spend(connection: Connection, calls: Iterable[Call]) -> None:
    _add_spend(connection, calls, -1)


def sweep(connection: Connection, scores_before: float | None, cache_before: float) -> None:
    """Delete what no run needs any more, and cached answers, which may quote the runs that are gone."""
    if is_server(connection):
        # This waits for the writers that have seen a variation here and have not committed their runs yet.
        connection.execute(text("LOCK TABLE ldai_variations IN EXCLUSIVE MODE"))
    used = select(runs.c.variation_id).where(runs.c.variation_id.is_not(None)).distinct()
    connection.execute(delete(variations).where(variations.c.id.not_in(used)))
    connection.execute(delete(schema.spend).where(schema.spend.c.calls <= 0))
    is_cache = documents.c.namespace.contains("cache")
    connection.execute(delete(documents).where(is_cache, documents.c.written_at <= cache_before))
    if scores_before is not None:
        has_run = select(runs.c.id).where(runs.c.id == scores.c.run_id).exists()
        connection.execute(delete(scores).where(scores.c.created_at < scores_before, ~has_run))


def _settled(connection: Connection, ids: tuple[str, ...]) -> dict[str, int]:
    """The stage of each of these runs that is stored and is not pending."""
    stages: dict[str, int] = {}
    for at in range(0, len(ids), _ROWS_AT_ONCE):
        some = ids[at : at + _ROWS_AT_ONCE]
        sql = f"SELECT id, stage FROM ldai_runs WHERE id IN {placeholders(connection, len(some))} AND stage > {PENDING}"
        stages.update((run_id, stage) for run_id, stage in connection.exec_driver_sql(sql, some))
    return stages


def _insert(
    connection: Connection, table: Table, columns: Sequence[str], rows: Sequence[Sequence[Any]], on_conflict: str
) -> int:
    """Insert many rows with one statement, and give the number that were written.

    The toolkit would send an upsert row by row. The driver gives up the interpreter's lock for each, and beside a busy
    thread waits milliseconds to get it back, with the store locked.
    """
    written, one = 0, placeholders(connection, len(columns))
    for at in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[at : at + _ROWS_AT_ONCE]
        values = ", ".join([one] * len(some))
        sql = f"INSERT INTO {table.name} ({', '.join(columns)}) VALUES {values} ON CONFLICT {on_conflict}"
        written += connection.exec_driver_sql(sql, tuple(chain.from_iterable(some))).rowcount
    return written


def _add_spend(connection: Connection, calls: Iterable[Call], sign: int) -> None:
    _insert(connection, schema.spend, ("span", "start", *GROUPS, *FIGURES), totals(calls, sign), _ADDING)
