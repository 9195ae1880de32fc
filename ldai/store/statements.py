"""Every statement that changes a store, written once for both databases."""

import time
from collections.abc import Iterable, Sequence
from itertools import batched, chain
from typing import Any, NamedTuple

from ldai.store.connection import BusyError
from ldai.store.drivers import Connection
from ldai.store.spend import FIGURES, GROUPS, Call, totals

# A row gives way only to one of a later stage.
PENDING, NEVER_RAN, ENDED = 0, 1, 2
_ROWS_AT_ONCE = 1000


class RunRow(NamedTuple):
    """The columns of `ldai_runs`, and then what the run adds to the totals of spend and to `ldai_marks`."""

    id: str
    kind: str
    task_type: str
    status: str
    stage: int
    started_at: float
    due_at: float | None
    parent_id: str | None
    variation_id: str | None
    identities: str | None
    body: str
    calls: Sequence[Call]
    marks: Sequence[int]


class ScoreRow(NamedTuple):
    run_id: str
    source: str
    name: str
    value: float
    reasoning: str
    created_at: float


class Batch(NamedTuple):
    """What one transaction writes. A run or a score that comes twice is here once."""

    runs: dict[str, RunRow]
    variations: dict[str, str]
    scores: dict[tuple[str, str, str], ScoreRow]


def _inserting(table: str, columns: Iterable[str], on_conflict: str) -> str:
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES {{}} ON CONFLICT {on_conflict}"


def _taking(*columns: str) -> str:
    return "DO UPDATE SET " + ", ".join(f"{name} = excluded.{name}" for name in columns)


_ADD_VARIATIONS = _inserting("ldai_variations", ("id", "body"), "DO NOTHING")
_ADD_RUNS = _inserting(
    "ldai_runs",
    RunRow._fields[:-2],
    f"(id) {_taking('status', 'stage', 'due_at', 'variation_id', 'body')} "
    f"WHERE ldai_runs.stage = {PENDING} OR ldai_runs.stage < excluded.stage",
)
_ADD_MARKS = """INSERT INTO ldai_marks (mark, started_at, seq) SELECT v.column1, r.started_at, r.seq
    FROM (VALUES {}) AS v CROSS JOIN ldai_runs r WHERE r.id = v.column2 ON CONFLICT DO NOTHING"""
_ADD_SCORES = _inserting(
    "ldai_scores", ScoreRow._fields, f"(run_id, source, name) {_taking('value', 'reasoning', 'created_at')}"
)
_ADD_SPEND = _inserting(
    "ldai_spend",
    ("span", "start", *GROUPS, *FIGURES),
    f"(span, start, {', '.join(GROUPS)}) DO UPDATE SET "
    + ", ".join(f"{name} = ldai_spend.{name} + excluded.{name}" for name in FIGURES),
)
_ADD_DOCUMENTS = _inserting(
    "ldai_documents", ("namespace", "name", "body", "written_at"), f"(namespace, name) {_taking('body', 'written_at')}"
)


class RepeatedError(BusyError):
    """Some run of a batch is stored already. The transaction must not be committed."""


def write(connection: Connection, batch: Batch, runs: list[RunRow]) -> None:
    """Write a batch with these of its runs, each of which must be new or of a later stage."""
    _for_rows(connection, _ADD_VARIATIONS, sorted(batch.variations.items()))
    # Shadows are the rows that two workers write, so they are locked in one order.
    runs.sort(key=lambda row: row.id if row.kind == "shadow" else "")
    if _for_rows(connection, _ADD_RUNS, [row[:-2] for row in runs]) != len(runs):
        raise RepeatedError("Another worker stored one of these runs just now.")
    _for_rows(connection, _ADD_MARKS, [(mark, row.id) for row in runs for mark in row.marks])
    _for_rows(connection, _ADD_SCORES, sorted(batch.scores.values()))
    add_spend(connection, [call for row in runs for call in row.calls])


def unstored(connection: Connection, batch: Batch) -> list[RunRow]:
    """The runs of a batch that are new, or of a later stage than the stored ones."""
    ids, stages = list(batch.runs), dict[str, int]()
    for some in batched(ids, _ROWS_AT_ONCE, strict=False):
        sql = f"SELECT id, stage FROM ldai_runs WHERE id IN {_places(some)} AND stage > {PENDING}"
        stages.update(connection.run(sql, some).fetchall())
    return [row for row in batch.runs.values() if row.stage > stages.get(row.id, -1)]


def add_spend(connection: Connection, calls: Iterable[Call], sign: int = 1) -> None:
    _for_rows(connection, _ADD_SPEND, totals(calls, sign))


def write_document(connection: Connection, namespace: str, name: str, body: str | None) -> None:
    if body is None:
        connection.run("DELETE FROM ldai_documents WHERE namespace = ? AND name = ?", (namespace, name))
    else:
        _for_rows(connection, _ADD_DOCUMENTS, [(namespace, name, body, time.time())])


def delete_runs(connection: Connection, ids: Sequence[str]) -> tuple[Sequence[Any], int]:
    """Delete runs and their scores. Gives each run's time, seq, variation id and body, and the count of scores."""
    sql = f"DELETE FROM ldai_runs WHERE id IN {_places(ids)} RETURNING started_at, seq, variation_id, body"
    gone = connection.run(sql, ids).fetchall()
    return gone, connection.run(f"DELETE FROM ldai_scores WHERE run_id IN {_places(ids)}", ids).rowcount


def delete_marks(connection: Connection, rows: Sequence[tuple[int, float, int]]) -> None:
    sql = "DELETE FROM ldai_marks WHERE (mark, started_at, seq) IN (SELECT * FROM (VALUES {}) AS v)"
    _for_rows(connection, sql, rows)


def sweep(connection: Connection, scores_before: float | None, cache_before: float) -> None:
    """Delete what no run needs any more, and cached answers, which may quote the runs that are gone."""
    if connection.is_server:
        # This waits for the writers that have seen a variation here and have not committed their runs yet.
        connection.run("LOCK TABLE ldai_variations IN EXCLUSIVE MODE")
    is_used = "EXISTS (SELECT 1 FROM ldai_runs WHERE variation_id = ldai_variations.id)"
    connection.run(f"DELETE FROM ldai_variations WHERE NOT {is_used}")
    connection.run("DELETE FROM ldai_spend WHERE calls <= 0")
    connection.run("DELETE FROM ldai_documents WHERE namespace LIKE '%cache%' AND written_at <= ?", (cache_before,))
    if scores_before is not None:
        has_run = "EXISTS (SELECT 1 FROM ldai_runs WHERE id = ldai_scores.run_id)"
        connection.run(f"DELETE FROM ldai_scores WHERE created_at < ? AND NOT {has_run}", (scores_before,))


def _for_rows(connection: Connection, sql: str, rows: Sequence[Sequence[Any]]) -> int:
    """Run a statement with many rows in place of its `{}`, and give the number that it changed.

    Row by row, the driver would give up the interpreter's lock for each. Beside a busy thread it then waits
    milliseconds to get it back, with the store locked.
    """
    changed = 0
    for some in batched(rows, _ROWS_AT_ONCE, strict=False):
        values = ",".join([_places(some[0])] * len(some))
        changed += connection.run(sql.format(values), tuple(chain.from_iterable(some))).rowcount
    return changed


def _places(values: Sequence[object]) -> str:
    return f"({','.join('?' * len(values))})"
