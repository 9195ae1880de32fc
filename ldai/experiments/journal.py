"""Keeps each finished replay on disk, so that an experiment that was cut short does not pay for it again."""

import contextlib
import os
import re
import time
from pathlib import Path
from typing import BinaryIO

from ldai.core.errors import InputError
from ldai.core.run import Run
from ldai.core.run_format import dump_run, load_run

# A model changes, and recorded text should not lie about for ever.
KEPT_SECONDS = 7 * 86_400
_NAME = re.compile("[0-9a-f]{32}")


class Journal:
    """One line for each replay: its key, a space, and the redacted run, which holds its format's version."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: BinaryIO | None = None
        self._lines: dict[str, bytes] = {}
        for other in path.parent.glob("*.jsonl"):
            with contextlib.suppress(OSError):
                if _NAME.fullmatch(other.stem) and other.stat().st_mtime < time.time() - KEPT_SECONDS:
                    other.unlink()
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), open(path, "rb") as file:
            for line in file:
                key, _, run = line.partition(b" ")
                self._lines[key.decode(errors="replace")] = run

    @property
    def has_more(self) -> bool:
        """Whether an earlier try left replays that were not taken."""
        return any(self._lines.values())

    def take(self, key: str) -> Run | None:
        """A line that a crash tore, or that a newer release wrote, is as good as absent."""
        with contextlib.suppress(InputError, KeyError):
            return load_run(self._lines.pop(key))
        return None

    def add(self, key: str, run: Run) -> None:
        if self._file is None:
            try:
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._file = open(self._path, "ab", 0, opener=lambda path, flags: os.open(path, flags, 0o600))  # noqa: SIM115
            except OSError as error:
                cause = f"{error.strerror}. Use --no-resume to replay without keeping progress"
                raise InputError(f"{self._path}: {cause}.") from None
        # The newline comes first, so that it also ends a torn line.
        self._file.write(f"\n{key} {dump_run(run)}".encode())

    def close(self, keep: bool) -> None:
        if self._file:
            self._file.close()
        if not keep:
            with contextlib.suppress(OSError):
                self._path.unlink()
