"""One line that says how far long work has come."""

import math
import time
from typing import Self, TextIO


class StatusLine:
    """Redraws one line on a terminal. A log or a pipe gets nothing, and nor does work that ends within `quiet_for`."""

    def __init__(self, stream: TextIO, quiet_for: float = 0.0) -> None:
        self._stream, self._drawn = stream, False
        self._due = time.monotonic() + quiet_for if stream.isatty() else math.inf

    def show(self, line: str) -> None:
        if (now := time.monotonic()) >= self._due:
            self._due, self._drawn = now + 0.1, True
            print(f"\r\x1b[K{line}", end="", file=self._stream, flush=True)

    def count(self, stage: str, done: int, total: int | None) -> None:
        self.show(f"{stage}: {done:,}" + ("" if total is None else f" of {total:,}"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._drawn:
            print("\r\x1b[K", end="", file=self._stream, flush=True)
