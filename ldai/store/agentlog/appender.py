"""Appends records to an .agentlog file that several threads and processes may share."""

import contextlib
import os
import stat
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from ldai.core.errors import InputError
from ldai.core.forks import on_fork
from ldai.core.values import JsonObject
from ldai.store.agentlog.records import line_of
from ldai.store.agentlog.writer import Chain, Entry, refuse_store

if sys.platform != "win32":
    import fcntl

Append = Callable[[Sequence[tuple[Entry, JsonObject]], str | None], list[str]]
"""Adds all of some entries or none, each with its `meta`, and perhaps a parent for the first. Gives their ids."""


class Appender:
    """Starts a file anew, or with `root_id` adds to one that another process started. Only its owner can read it."""

    def __init__(self, path: Path, root_id: str | None = None) -> None:
        flags = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0) | (0 if root_id else os.O_CREAT | os.O_TRUNC)
        try:
            refuse_store(path)
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = open(os.open(path, flags, 0o600), "ab", buffering=0)  # noqa: SIM115
            self._is_regular = stat.S_ISREG(os.fstat(self._file.fileno()).st_mode)
            if self._is_regular:
                path.chmod(0o600)
        except OSError as error:
            raise InputError(f"{path}: cannot be written: {error.strerror}.") from None
        self._chain = Chain(root_id)
        self._size = 0
        self.after_fork()
        on_fork(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def appending(self) -> Iterator[Append]:
        """All that is appended inside the block is written at its end, in one piece or not at all."""
        lines: list[bytes] = []
        with self._lock, self._exclusive() as size:
            if size != self._size:  # Another process wrote, with times up to now.
                self._chain.floor = max(self._chain.floor, time.time())
            last_id = self._chain.last_id
            try:
                yield partial(self._append, lines)
                rest = memoryview(text := b"".join(lines))
                while rest:
                    rest = rest[self._file.write(rest) :]
            except BaseException:
                self._chain.last_id = last_id
                if lines and self._is_regular:  # Half a line before later ones would make the file unreadable.
                    self._file.truncate(size)
                raise
            self._size = size + len(text)

    def _append(self, lines: list[bytes], entries: Sequence[tuple[Entry, JsonObject]], parent: str | None) -> list[str]:
        last_id, count, ids = self._chain.last_id, len(lines), list[str]()
        try:
            for entry, meta in entries:
                record = self._chain.link(entry, meta, None if ids else parent)
                lines.append(line_of(record))
                ids.append(record["id"])
        except BaseException:
            self._chain.last_id = last_id
            del lines[count:]
            raise
        return ids

    def close(self) -> None:
        self._file.close()

    @contextlib.contextmanager
    def _exclusive(self) -> Iterator[int]:
        """The file's size, while no other process writes. A forked child does not share this kind of lock."""
        locks = self._is_regular and sys.platform != "win32"
        if locks:
            fcntl.lockf(self._file, fcntl.LOCK_EX)
        try:
            yield os.fstat(self._file.fileno()).st_size
        finally:
            if locks:
                fcntl.lockf(self._file, fcntl.LOCK_UN)
