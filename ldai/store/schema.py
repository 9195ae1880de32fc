"""The store's tables, and the migrations that make them."""

import os
from collections.abc import Callable

from ldai.store.drivers import Connection

_MIGRATION_LOCK = 0x6C646169

# With the identities in it, `ldai forget` reads the index by time and not the runs. PostgreSQL limits an entry's size.
_IN_A_FILE = {"serial": "INTEGER", "id": "TEXT", "real": "DOUBLE", "keyed": "WITHOUT ROWID", "whose": ", identities"}
_ON_A_SERVER = {"serial": "BIGSERIAL", "id": 'TEXT COLLATE "C"', "real": "DOUBLE PRECISION", "keyed": "", "whose": ""}

_TABLES = """
CREATE TABLE ldai_store (version INTEGER NOT NULL, hash_key TEXT NOT NULL);

-- `body` is the run, in the run format. The other columns only serve to find it.
CREATE TABLE ldai_runs (
    seq {serial} NOT NULL PRIMARY KEY, id {id} NOT NULL UNIQUE, kind TEXT NOT NULL, task_type TEXT NOT NULL,
    status TEXT NOT NULL, stage INTEGER NOT NULL, started_at {real} NOT NULL, due_at {real}, parent_id {id},
    variation_id TEXT, identities TEXT, body TEXT NOT NULL
);
CREATE INDEX ldai_runs_by_time ON ldai_runs (started_at, seq{whose});
CREATE INDEX ldai_runs_by_kind ON ldai_runs (kind, started_at, seq);
CREATE INDEX ldai_runs_by_task ON ldai_runs (task_type, started_at, seq);
CREATE INDEX ldai_runs_by_parent ON ldai_runs (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX ldai_runs_by_variation ON ldai_runs (variation_id) WHERE variation_id IS NOT NULL;
CREATE INDEX ldai_runs_by_status ON ldai_runs (status, started_at, seq) WHERE status <> 'completed';

-- A mark is the hash of a run's trace id, or of one of its tags.
CREATE TABLE ldai_marks (
    mark BIGINT NOT NULL, started_at {real} NOT NULL, seq BIGINT NOT NULL, PRIMARY KEY (mark, started_at, seq)
) {keyed};

CREATE TABLE ldai_variations (id TEXT NOT NULL PRIMARY KEY, body TEXT NOT NULL);

CREATE TABLE ldai_scores (
    run_id {id} NOT NULL, source TEXT NOT NULL, name TEXT NOT NULL, value {real} NOT NULL, reasoning TEXT NOT NULL,
    created_at {real} NOT NULL, PRIMARY KEY (run_id, source, name)
);

-- Running totals of the stored runs, by minute and by hour, so that `ldai cost` reads no run.
CREATE TABLE ldai_spend (
    span BIGINT NOT NULL, start BIGINT NOT NULL, kind TEXT NOT NULL, task_type TEXT NOT NULL, variation TEXT NOT NULL,
    model TEXT NOT NULL, answered_by TEXT NOT NULL, calls BIGINT NOT NULL, metered BIGINT NOT NULL,
    priced BIGINT NOT NULL, input BIGINT NOT NULL, output BIGINT NOT NULL, cached BIGINT NOT NULL,
    cache_write BIGINT NOT NULL, reasoning BIGINT NOT NULL, cost {real} NOT NULL,
    PRIMARY KEY (span, start, kind, task_type, variation, model, answered_by)
) {keyed};

CREATE TABLE ldai_documents (
    namespace TEXT NOT NULL, name TEXT NOT NULL, body TEXT NOT NULL, written_at {real} NOT NULL,
    PRIMARY KEY (namespace, name)
)
"""

UPGRADES: list[Callable[[Connection], object]] = []
"""The first takes a store from version 1 to 2, and so on. A new store is made at the newest version."""


def newest_version() -> int:
    return len(UPGRADES) + 1


def finding_store(is_server: bool) -> str:
    """A query that gives a row if the tables exist."""
    if is_server:
        return "SELECT 1 FROM pg_class WHERE relname = 'ldai_store' AND pg_table_is_visible(oid)"
    return "SELECT 1 FROM sqlite_master WHERE name = 'ldai_store'"


def migrate(connection: Connection) -> None:
    """Make the tables, or bring them up to date, within a transaction. Workers that start together take turns."""
    if connection.is_server:
        connection.run(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
    if not connection.run(finding_store(connection.is_server)).fetchall():
        for statement in _TABLES.format_map(_ON_A_SERVER if connection.is_server else _IN_A_FILE).split(";"):
            connection.run(statement)
        connection.run("INSERT INTO ldai_store VALUES (?, ?)", (newest_version(), os.urandom(32).hex()))
    elif (version := connection.run("SELECT version FROM ldai_store").fetchall()[0][0]) < newest_version():
        for upgrade in UPGRADES[version - 1 :]:
            upgrade(connection)
        connection.run("UPDATE ldai_store SET version = ?", (newest_version(),))
