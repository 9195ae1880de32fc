"""One connection to a store, which is safe across threads and fork, and whose errors are all StoreErrors."""

import contextlib
import os
import re
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ldai.core.errors import StoreError
from ldai.store import schema
from ldai.store.drivers import Connection, connect
from ldai.store.target import Target

PATIENCE = 30.0
"""Seconds that a command waits for other writers."""

_FORK_WAIT = 6.0
_REFUSED = re.compile("authentication failed|no password supplied|does not exist|pg_hba.conf")
_DAMAGED = "Move the file away to start a new store, or name another."
_ADVICE = {
    "SQLITE_NOTADB": _DAMAGED,
    "SQLITE_CORRUPT": _DAMAGED,
    "SQLITE_FULL": "Free some space, for example with `ldai prune`.",
    "SQLITE_CANTOPEN": "Check that it is a file, and that you may write to it and to its folder.",
    "SQLITE_READONLY": "Check that you may write to it and to its folder.",
}


class BusyError(StoreError):
    """Another writer is in the way. Trying again soon may work."""


class UnreachableError(StoreError):
    """The server is down or out of reach. Trying again later may work."""


class Database:
    """It connects on first use."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.lock = threading.RLock()
        self.rows_lock = threading.RLock()
        """Held while rows are made, which may go on beside a transaction. It is never taken inside `lock`."""
        self._in_transaction = False
        self._key: bytes | None = None
        self._held: list[Connection] = []
        """The connection, while there is one."""
        weakref.finalize(self, _close_all, self._held, os.getpid()).atexit = False
        _databases.add(self)

    def key(self, *, create: bool) -> bytes | None:
        """The store's key for hashes, once its schema is up to date. None if there is no store and none is made."""
        with self._guard():
            if self._held and self._held[0].is_gone():
                self.close()
            if self._key is None:
                version = self._version()
                if not version and not create:
                    return None
                if version > schema.newest_version():
                    raise StoreError(f"{self.target.name}: made by a newer ldai (schema {version}). Upgrade ldai.")
                if version < schema.newest_version():
                    self._migrate()
                self._key = self._setting("hash_key", bytes.fromhex)
            return self._key

    def rows(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        """The result of a query in the SQL that both databases share, with `?` for each value."""
        with self._guard():
            return self._run(sql, values).fetchall()  # type: ignore[no-any-return]

    @contextlib.contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self._guard():
            self._run(self._connection().begin)
            connection, self._in_transaction = self._connection(), True
            try:
                yield connection
                connection.native.commit()
            except BaseException:
                with contextlib.suppress(Exception):
                    connection.native.rollback()
                raise
            finally:
                self._in_transaction = False

    def close(self) -> None:
        """Let go of the connection. The next use opens another."""
        with self.lock:
            self._key = None
            _close_all(self._held)

    def _connection(self) -> Connection:
        if not self._held:
            self._held.append(connect(self.target))
        return self._held[0]

    def _run(self, sql: str, values: Sequence[object] = ()) -> Any:
        connection = self._connection()
        try:
            return connection.run(sql, values)
        except Exception:
            # A server that restarted, or that ends idle connections, is no fault while nothing was under way.
            if self._in_transaction or not (connection.is_server and connection.is_gone()):
                raise
        _close_all(self._held)
        return self._connection().run(sql, values)

    def _version(self) -> int:
        if self.target.is_file and not os.path.exists(self.target.address):
            return 0
        found = self.rows(schema.finding_store(not self.target.is_file))
        return self._setting("version", int) if found else 0

    def _setting[T](self, column: str, read: Callable[[Any], T]) -> T:
        rows = self.rows(f"SELECT {column} FROM ldai_store")
        try:
            return read(rows[0][0])
        except IndexError, TypeError, ValueError:
            raise StoreError(f"{self.target.name}: its table ldai_store is damaged. Name another store.") from None

    def _migrate(self) -> None:
        if self.target.is_file:
            _create_private(Path(self.target.address))
            self.rows("PRAGMA journal_mode=WAL")
        with self.transaction() as connection:
            schema.migrate(connection)

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:
        with self.lock:
            try:
                yield
            except Exception as error:
                if (translated := self._translate(error)) is None:
                    raise
                if not isinstance(translated, BusyError):
                    self.close()
                # The original error may quote the statement's values.
                raise translated from None

    def _translate(self, error: BaseException) -> StoreError | None:
        name = self.target.name
        if isinstance(error, sqlite3.Error):
            code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
            if code in ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_PROTOCOL"):
                return BusyError(f"{name}: locked by another process.")
            return StoreError(f"{name}: {error}. {_ADVICE.get(code, '')}".rstrip())
        if isinstance(error, OSError):
            return StoreError(f"{name}: {error.strerror}.")
        if type(error).__module__.startswith("psycopg"):
            state = getattr(error, "sqlstate", None) or ""
            cause = self.target.without_password(str(error)).partition("\n")[0]
            if state.startswith(("40", "55P03")):
                return BusyError(f"{name}: {cause}.")
            gone = state.startswith(("08", "57P", "53300", "25006")) if state else _is_about_connecting(error)
            return (UnreachableError if gone and not _REFUSED.search(cause) else StoreError)(f"{name}: {cause}.")
        return None


def patiently[T](action: Callable[[], T]) -> T:
    """Do it, waiting for a turn while other writers are in the way."""
    end = time.monotonic() + PATIENCE
    while True:
        try:
            return action()
        except BusyError:
            if time.monotonic() > end:
                raise
            time.sleep(0.01)


def _is_about_connecting(error: BaseException) -> bool:
    return any(kind.__name__ in ("OperationalError", "InterfaceError") for kind in type(error).__mro__)


def _create_private(path: Path) -> None:
    """SQLite would make the file readable by all. Its -wal and -shm files copy this one's mode."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Closing a descriptor drops every lock that the process has on the file, so one in use is never opened here.
    with contextlib.suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    if path.is_file() and not path.stat().st_size:
        with contextlib.suppress(PermissionError):
            path.chmod(0o600)


def _close_all(held: list[Connection], owner: int | None = None) -> None:
    while held and owner in (None, os.getpid()):
        with contextlib.suppress(Exception):
            held.pop().native.close()


_databases: weakref.WeakSet[Database] = weakref.WeakSet()
_forking = threading.local()
_abandoned: list[object] = []


def _before_fork() -> None:
    # A child that inherits an open SQLite file believes that it holds the parent's locks, and can lose its writes.
    # One that inherits a half-finished import waits on it for ever. So the writer's batch ends first.
    _forking.locked = []
    for database in sorted(_databases, key=id):
        if database.rows_lock.acquire(timeout=_FORK_WAIT):
            _forking.locked.append(database.rows_lock)
        if database.lock.acquire(timeout=_FORK_WAIT):
            _forking.locked.append(database.lock)
            database.close()


def _in_parent() -> None:
    for lock in vars(_forking).pop("locked", ()):
        lock.release()


def _in_child() -> None:
    vars(_forking).clear()
    for database in list(_databases):
        _abandoned.append(database._held[:])
        database._held.clear()
        database.lock, database.rows_lock = threading.RLock(), threading.RLock()
        database._in_transaction = False
        database.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
