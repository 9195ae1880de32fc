"""SQLAlchemy's engines for the two databases, and the little in which their SQL differs."""

import sqlite3
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, Engine, StaticPool, create_engine, text

from ldai.core.extras import load_extra
from ldai.store.target import Target

# Without these, a server that vanishes holds the writer for as long as the system's TCP timeouts.
_SERVER_DEFAULTS = {"connect_timeout": 5, "tcp_user_timeout": 30_000, "keepalives_idle": 30, "application_name": "ldai"}


def on_file(file: sqlite3.Connection) -> Engine:
    return create_engine("sqlite://", creator=lambda: file, poolclass=StaticPool, hide_parameters=True)


def on_server(target: Target) -> Engine:
    psycopg = load_extra("psycopg", "postgres")

    def connect() -> Any:
        settings = {**_SERVER_DEFAULTS, **psycopg.conninfo.conninfo_to_dict(target.address), "client_encoding": "utf8"}
        # Statements are not prepared, since a pooler such as PgBouncer may not keep them.
        return psycopg.connect(**settings, prepare_threshold=None)

    return create_engine(
        "postgresql+psycopg://", creator=connect, pool_size=1, pool_pre_ping=True, hide_parameters=True
    )


def rows(engine: Engine, sql: str, values: Mapping[str, object]) -> list[Any]:
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        return list(connection.execute(text(sql), values))


def is_server(connection: Connection) -> bool:
    return connection.dialect.name == "postgresql"


def placeholders(connection: Connection, count: int) -> str:
    """A list of values in brackets, as the driver wants them marked."""
    return f"({', '.join(['%s' if is_server(connection) else '?'] * count)})"
