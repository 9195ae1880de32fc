"""Aligns text in columns, for the views of stored runs."""

import unicodedata
from collections.abc import Collection, Sequence

from ldai.reports.colours import Paint

_MEANING = {"completed": "better", "failed": "worse", "timed_out": "worse", "lost": "worse", "error": "worse"}


def cells_wide(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def painted_status(status: str, paint: Paint) -> str:
    return paint(status, _MEANING.get(status.strip(), "unclear"))


def table(header: Sequence[str], rows: Sequence[Sequence[str]], right: Collection[str], paint: Paint) -> list[str]:
    """Lines for cells that are already printable. The columns named in `right` hold figures."""
    widths = [max(map(cells_wide, column)) for column in zip(header, *rows, strict=True)]

    def line(row: Sequence[str]) -> str:
        cells = []
        for name, cell, width in zip(header, row, widths, strict=True):
            gap = " " * (width - cells_wide(cell))
            shown = painted_status(cell, paint) if name == "status" and row is not header else cell
            cells.append(gap + shown if name in right else shown + gap)
        return "  ".join(cells).rstrip()

    return [paint(line(header), "quiet"), *map(line, rows)]
