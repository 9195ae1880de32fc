"""Two texts, line by line."""

from collections.abc import Sequence

from rapidfuzz.distance import Indel

from ldai.reports.colours import Paint
from ldai.reports.text import printable

# Aligning takes time and memory by the product of the two lengths. Past this many lines, the rest is one change.
_MAX_ALIGNED = 20_000


def line_diff(old: Sequence[str], new: Sequence[str]) -> list[str]:
    """Every line, after "- " if only `old` has it, "+ " if only `new` has it, or two spaces."""
    lines, i, j = [], 0, 0
    blocks = Indel.opcodes(old[:_MAX_ALIGNED], new[:_MAX_ALIGNED]).as_matching_blocks()
    for a, b, size in [*((block.a, block.b, block.size) for block in blocks), (len(old), len(new), 0)]:
        lines += [f"- {line}" for line in old[i:a]] + [f"+ {line}" for line in new[j:b]]
        lines += [f"  {line}" for line in old[a : a + size]]
        i, j = a + size, b + size
    return lines


def painted(line: str, paint: Paint) -> str:
    return printable(line) if line[0] == " " else paint(printable(line), "worse" if line[0] == "-" else "better")
