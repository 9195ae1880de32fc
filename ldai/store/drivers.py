"""The two databases behind one small interface, and the little in which they differ."""

import os
import sqlite3
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import quote

from ldai.core.extras import load_extra
from ldai.store.target import Target

_FILE_SETTINGS = "PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON; PRAGMA cache_size=-16000;"
_FILE_SETTINGS += "PRAGMA wal_autocheckpoint=8000; PRAGMA journal_size_limit=67108864"
# Without these, a server that vanishes holds the writer for as long as the system's TCP timeouts.
_SERVER_DEFAULTS = {"connect_timeout": 5, "tcp_user_timeout": 30_000, "keepalives_idle": 30, "application_name": "ldai"}


class Connection(Protocol):
    """`native` is the driver's own connection. It commits each statement, until `begin` is run."""

    is_server: bool
    begin: str
    native: Any

    def run(self, sql: str, values: Sequence[object] = (), /) -> Any:
        """Run SQL that has a `?` for each value, and give the driver's cursor."""

    def is_gone(self) -> bool:
        """Whether the file is known to be deleted or replaced, or the server to have hung up."""


class _File:
    is_server, begin = False, "BEGIN IMMEDIATE"

    def __init__(self, path: str) -> None:
        # `as_uri` loads urllib.request, which takes a sixth of a light command's time.
        address = f"file:{quote(os.fsencode(Path(path).as_posix()), '/:')}?mode=rw"
        # A statement for a whole batch is large, so few are kept. Waits are short, so that a fork is not held up.
        self.native = sqlite3.connect(
            address, timeout=0.5, isolation_level=None, check_same_thread=False, cached_statements=16, uri=True
        )
        try:
            self.native.executescript(_FILE_SETTINGS)
        except sqlite3.Error:
            self.native.close()
            raise
        self._path, self._inode = path, _inode(path)

    def run(self, sql: str, values: Sequence[object] = (), /) -> Any:
        return self.native.execute(sql, values)

    def is_gone(self) -> bool:
        return self._inode != _inode(self._path)


class _Server:
    is_server, begin = True, "BEGIN"

    def __init__(self, url: str) -> None:
        psycopg = load_extra("psycopg", "postgres")
        settings = {**_SERVER_DEFAULTS, **psycopg.conninfo.conninfo_to_dict(url), "client_encoding": "utf8"}
        # Statements are not prepared, since a pooler such as PgBouncer may not keep them.
        self.native = psycopg.connect(**settings, autocommit=True, prepare_threshold=None)
        self._cursor = psycopg.RawCursor

    def run(self, sql: str, values: Sequence[object] = (), /) -> Any:
        return self._cursor(self.native).execute(_numbered(sql), values or None)

    def is_gone(self) -> bool:
        return bool(self.native.closed)


def connect(target: Target) -> Connection:
    return _File(target.address) if target.is_file else _Server(target.address)


@lru_cache(maxsize=32)
def _numbered(sql: str) -> str:
    first, *rest = sql.split("?")
    return first + "".join([f"${number}{text}" for number, text in enumerate(rest, 1)])


def _inode(path: str) -> int:
    try:
        return os.stat(path).st_ino
    except OSError:
        return 0
