"""A throwaway PostgreSQL server on loopback, from the binaries that are installed."""

import contextlib
import glob
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

PASSWORD = "s3cret-Pa55"

# Each module that imports the fixture gets its own copy of it, and all share this server.
_shared = None
_open_servers = contextlib.ExitStack()


def find_binaries():
    """The folder that holds initdb and pg_ctl, or None."""
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Postgres:
    def __init__(self, binaries, folder):
        self._binaries, self._folder = binaries, Path(folder)
        # PostgreSQL refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        self._names = itertools.count()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, self._user)
        self._run("initdb", "-U", "ldai", "-A", "password", "--pwfile=password", "-E", "UTF8", "--no-sync")

    def _run(self, program, *args, check=True):
        command = [self._binaries / program, "-D", "data", *args]
        ran = subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True, text=True)
        if check and ran.returncode:
            raise RuntimeError(f"{program} failed: {ran.stderr}")

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
        self._run("pg_ctl", "-w", "-l", "log", "-o", options, "start")

    def stop(self, mode="fast"):
        self._run("pg_ctl", "-w", "-m", mode, "stop", check=False)

    def url(self, database="postgres"):
        return f"postgresql://ldai:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty store. It is a schema, which is far quicker to make than a database."""
        import psycopg

        name = f"test_{next(self._names)}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self.url()}?options=-csearch_path%3D{name}"


@contextlib.contextmanager
def running_postgres():
    """A started server. Without the binaries it skips the test, or fails it where CI=true."""
    if not (binaries := find_binaries()):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("PostgreSQL is not installed: initdb is neither on PATH nor in /usr/lib/postgresql/*/bin")
    with tempfile.TemporaryDirectory(prefix="ldai-postgres-") as folder:
        server = Postgres(binaries, folder)
        try:
            server.start()
            yield server
        finally:
            server.stop("immediate")


@pytest.fixture(scope="session")
def postgres():
    """One server for the whole session. Import this fixture, and `target`, where they are needed."""
    global _shared
    if _shared is None:
        _shared = _open_servers.enter_context(running_postgres())
    yield _shared
    _shared = None
    _open_servers.close()


@pytest.fixture(params=["sqlite", "postgresql"])
def target(request, tmp_path):
    """A store that does not exist yet, once on each database."""
    if request.param == "sqlite":
        return str(tmp_path / "runs.db")
    return request.getfixturevalue("postgres").new_database()
