"""The store's tables, and the migrations that make them."""

import secrets
from collections.abc import Callable

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    inspect,
    select,
    text,
)

from ldai.store.engine import is_server

_MIGRATION_LOCK = 0x6C646169
_tables = MetaData()

store = Table(
    "ldai_store", _tables, Column("version", Integer, nullable=False), Column("hash_key", Text, nullable=False)
)

# `body` is the run, in the run format. The other columns only serve to find it.
runs = Table(
    "ldai_runs",
    _tables,
    Column("seq", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("id", Text().with_variant(Text(collation="C"), "postgresql"), nullable=False, unique=True),
    Column("kind", Text, nullable=False),
    Column("task_type", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("stage", Integer, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("due_at", Double),
    Column("parent_id", Text().with_variant(Text(collation="C"), "postgresql")),
    Column("variation_id", Text),
    Column("identities", Text),
    Column("body", Text, nullable=False),
    Index("ldai_runs_by_time", "started_at", "seq"),
    Index("ldai_runs_by_kind", "kind", "started_at", "seq"),
    Index("ldai_runs_by_task", "task_type", "started_at", "seq"),
)
for name, columns, condition in (
    ("ldai_runs_by_parent", [runs.c.parent_id], "parent_id IS NOT NULL"),
    ("ldai_runs_by_status", [runs.c.status, runs.c.started_at, runs.c.seq], "status <> 'completed'"),
):
    Index(name, *columns, sqlite_where=text(condition), postgresql_where=text(condition))

variations = Table(
    "ldai_variations", _tables, Column("id", Text, primary_key=True), Column("body", Text, nullable=False)
)

scores = Table(
    "ldai_scores",
    _tables,
    Column("run_id", Text().with_variant(Text(collation="C"), "postgresql"), primary_key=True),
    Column("source", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("value", Double, nullable=False),
    Column("reasoning", Text, nullable=False),
    Column("created_at", Double, nullable=False),
)

# Running totals of the stored runs, by minute and by hour, so that `ldai cost` reads no run.
spend = Table(
    "ldai_spend",
    _tables,
    *(Column(name, BigInteger, primary_key=True, autoincrement=False) for name in ("span", "start")),
    *(Column(name, Text, primary_key=True) for name in ("kind", "task_type", "variation", "model", "answered_by")),
    *(
        Column(name, BigInteger, nullable=False)
        for name in ("calls", "metered", "priced", "input", "output", "cached", "cache_write", "reasoning")
    ),
    Column("cost", Double, nullable=False),
    sqlite_with_rowid=False,
)

documents = Table(
    "ldai_documents",
    _tables,
    Column("namespace", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("body", Text, nullable=False),
    Column("written_at", Double, nullable=False),
)

UPGRADES: list[Callable[[Connection], None]] = []
"""The first takes a store from version 1 to 2, and so on. A new store is made at the newest version."""


def migrate(connection: Connection) -> None:
    """Bring the schema up to date. Of workers that start together, one does it and the others wait for it."""
    if is_server(connection):
        connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))
    newest = len(UPGRADES) + 1
    if not inspect(connection).has_table(store.name):
        _tables.create_all(connection)
        connection.execute(store.insert().values(version=newest, hash_key=secrets.token_hex(32)))
    elif (version := connection.execute(select(store.c.version)).scalar_one()) < newest:
        for upgrade in UPGRADES[version - 1 :]:
            upgrade(connection)
        connection.execute(store.update().values(version=newest))
