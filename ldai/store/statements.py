"""Every statement that changes a store, written once for both databases."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, Table, bindparam, delete, select, text

from ldai.store import schema
from ldai.store.connection import BusyError
from ldai.store.engine import is_server, upsert
from ldai.store.rows import PENDING, Batch
from ldai.store.schema import documents, runs, scores, variations
from ldai.store.spend import FIGURES, Call, totals

_OUTCOME = ("status", "stage", "due_at", "variation_id", "body")
_IDS = bindparam("ids", expanding=True)  # type: ignore[var-annotated]
_SETTLED = select(runs.c.id, runs.c.stage).where(runs.c.id.in_(_IDS), runs.c.stage > PENDING)
_IS_LATER = text(f"ldai_runs.stage = {PENDING} OR ldai_runs.stage < excluded.stage")


def write(connection: Connection, batch: Batch) -> int:
    """Write a batch, and give the number of runs in it that were new or came to a later stage."""
    if batch.variations:
        listed = [{"id": name, "body": body} for name, body in sorted(batch.variations.items())]
        connection.execute(upsert(connection, variations).on_conflict_do_nothing(), listed)
    settled = dict(connection.execute(_SETTLED, {"ids": list(batch.runs)}).all()) if batch.runs else {}
    new = [row for name, row in batch.runs.items() if row.columns["stage"] > settled.get(name, -1)]
    if new:
        # Shadows are the rows that two workers write, so they are locked in one order.
        new.sort(key=lambda row: row.columns["id"] if row.columns["kind"] == "shadow" else "")
        insert = upsert(connection, runs)
        changes = {name: insert.excluded[name] for name in _OUTCOME}
        insert = insert.on_conflict_do_update(index_elements=["id"], set_=changes, where=_IS_LATER).inline()
        columns = [row.columns for row in new]
        if connection.execute(insert, columns, execution_options={"preserve_rowcount": True}).rowcount != len(new):
            raise BusyError("Another worker stored one of these runs just now.")
    _replace(connection, scores, [batch.scores[name] for name in sorted(batch.scores)])
    _add_spend(connection, [call for row in new for call in row.calls], 1)
    return len(new)


def write_document(connection: Connection, namespace: str, name: str, body: str | None) -> None:
    if body is None:
        connection.execute(delete(documents).filter_by(namespace=namespace, name=name))
    else:
        _replace(
            connection, documents, [{"namespace": namespace, "name": name, "body": body, "written_at": time.time()}]
        )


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


def _replace(connection: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    if rows:
        insert = upsert(connection, table)
        changes = {column.name: insert.excluded[column.name] for column in table.c if not column.primary_key}
        connection.execute(insert.on_conflict_do_update(index_elements=table.primary_key, set_=changes), rows)


def _add_spend(connection: Connection, calls: Iterable[Call], sign: int) -> None:
    if rows := totals(calls, sign):
        insert = upsert(connection, schema.spend)
        sums = {name: schema.spend.c[name] + insert.excluded[name] for name in FIGURES}
        connection.execute(insert.on_conflict_do_update(index_elements=schema.spend.primary_key, set_=sums), rows)
