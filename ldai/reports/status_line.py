"""One line that says how far long work has come."""

import time
from typing import Self, TextIO


class StatusLine:
    """Redraws one line on a terminal. In a log, it writes a line every few seconds.

    Work that ends within `quiet_for` seconds shows nothing.
    """

    def __init__(self, stream: TextIO, quiet_for: float = 0.0) -> None:
        self._stream, self._redraws = stream, stream.isatty()
        self._due, self._drawn = time.monotonic() + quiet_for, False

    def show(self, line: str) -> None:
        if (now := time.monotonic()) >= self._due:
            self._due, self._drawn = now + (0.1 if self._redraws else 5.0), self._redraws
            print(f"\r\x1b[K{line}" if self._redraws else f"{line}\n", end="", file=self._stream, flush=True)

    def count(self, stage: str, done: int, total: int | None) -> None:
        self.show(f"{stage}: {done:,}" + ("" if total is None else f" of {total:,}"))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._drawn:
            print("\r\x1b[K", end="", file=self._stream, flush=True)
