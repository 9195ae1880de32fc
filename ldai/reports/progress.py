"""How far an experiment has come, and what it has cost."""

import time
from typing import TextIO

from ldai.experiments.options import Progress
from ldai.reports import figures


class ProgressLine:
    """Redraws one line on a terminal. In a log, it writes the first line and then one every few seconds."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._redraws = stream, stream.isatty()
        self._due = 0.0

    def __call__(self, progress: Progress) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + (0.1 if self._redraws else 5.0)
        done, total, cost, estimated = progress
        line = f"Replays: {done:,}" + ("" if total is None else f" of {total:,}")
        line += f", {figures.money(cost)} so far" if cost else ""
        line += (
            f", estimated cost {figures.money(estimated)}"
            if estimated
            else ", cost unknown"
            if total and estimated is None
            else ""
        )
        print(f"\r\x1b[K{line}" if self._redraws else f"{line}\n", end="", file=self._stream, flush=True)

    def close(self) -> None:
        if self._redraws:
            print("\r\x1b[K", end="", file=self._stream, flush=True)
