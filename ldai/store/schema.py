"""The store's tables, and the migrations that make them."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    MetaData,
    StaticPool,
    Table,
    Text,
    create_engine,
    inspect,
    select,
    text,
)

from ldai.store.drivers import connect
from ldai.store.target import Target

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
    # With the identities in it, `ldai forget` reads this index and not the runs. PostgreSQL limits an entry's size.
    Index("ldai_runs_by_time", "started_at", "seq", "identities").ddl_if(dialect="sqlite"),
    Index("ldai_runs_by_time", "started_at", "seq").ddl_if(dialect="postgresql"),
    Index("ldai_runs_by_kind", "kind", "started_at", "seq"),
    Index("ldai_runs_by_task", "task_type", "started_at", "seq"),
)
for name, columns, condition in (
    ("ldai_runs_by_parent", [runs.c.parent_id], "parent_id IS NOT NULL"),
    ("ldai_runs_by_status", [runs.c.status, runs.c.started_at, runs.c.seq], "status <> 'completed'"),
):
    Index(name, *columns, sqlite_where=text(condition), postgresql_where=text(condition))

# A mark is the hash of a run's trace id, or of one of its tags.
marks = Table(
    "ldai_marks",
    _tables,
    Column("mark", BigInteger, primary_key=True, autoincrement=False),
    Column("started_at", Double, primary_key=True),
    Column("seq", BigInteger, primary_key=True, autoincrement=False),
    sqlite_with_rowid=False,
)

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


@contextmanager
def transaction(target: Target) -> Iterator[Connection]:
    """One of the toolkit's, on a connection of its own. Of workers that start together, one has it at a time."""
    driver = connect(target)
    with closing(driver.native):
        dialect = "postgresql+psycopg://" if driver.is_server else "sqlite://"
        engine = create_engine(dialect, creator=lambda: driver.native, poolclass=StaticPool, hide_parameters=True)
        with engine.begin() as connection:
            driver.run(driver.begin)
            if driver.is_server:
                driver.run(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
            yield connection


def migrate(target: Target) -> None:
    """Make the tables, or bring them up to date."""
    newest = len(UPGRADES) + 1
    with transaction(target) as connection:
        if not inspect(connection).has_table(store.name):
            _tables.create_all(connection)
            connection.execute(store.insert().values(version=newest, hash_key=secrets.token_hex(32)))
        elif (version := connection.execute(select(store.c.version)).scalar_one()) < newest:
            for upgrade in UPGRADES[version - 1 :]:
                upgrade(connection)
            connection.execute(store.update().values(version=newest))
