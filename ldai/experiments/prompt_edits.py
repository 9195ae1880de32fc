"""Splits the difference between two prompts into edits of one line each, and applies any of them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz.distance import Indel

from ldai.core.errors import InputError
from ldai.core.messages import Content
from ldai.core.values import as_text
from ldai.experiments.configs import Config, Turn

MAX_LINES = 20_000
_MAX_COUPLES = 40_000
_ALIKE = 0.6
_SECTION_TAG = re.compile(r"\{\{\s*([#^/])")


class Line(NamedTuple):
    """A line of a turn, counted from 0. A template's section is one line, since half of it would not parse.

    `opens` marks the start of a turn, which has no text of its own unless its content is a list of parts.
    """

    role: str
    turn: int
    number: int
    content: Content
    opens: bool = False

    @property
    def text(self) -> str:
        return as_text(self.content)

    @property
    def is_blank(self) -> bool:
        return not self.text.strip()


class Edit(NamedTuple):
    """Replaces the baseline's lines `old` with the candidate's lines `new`."""

    old: range
    new: range


def lines_of(config: Config) -> list[Line]:
    lines = []
    for turn, (role, content) in enumerate(config.prompt):
        lines.append(Line(role, turn, 0, "" if isinstance(content, str) else content, opens=True))
        if isinstance(content, str):
            lines += [Line(role, turn, number, text) for number, text in _whole_lines(content, config.templated)]
    if len(lines) > MAX_LINES:
        raise InputError(f"{config.label}: the prompt is longer than the limit of {MAX_LINES:,} lines.")
    return lines


def _whole_lines(text: str, templated: bool) -> Iterator[tuple[int, str]]:
    # Once a template changes its delimiters, its sections cannot be told from its text.
    lines = [text] if templated and "{{=" in text else text.split("\n")
    start = depth = 0
    for number, line in enumerate(lines):
        depth += sum(-1 if tag == "/" else 1 for tag in _SECTION_TAG.findall(line)) if templated else 0
        if depth <= 0 or number == len(lines) - 1:
            yield start, "\n".join(lines[start : number + 1])
            start = number + 1


def edits_between(old: Sequence[Line], new: Sequence[Line]) -> list[Edit]:
    numbers: dict[tuple[str, bool, str], int] = {}

    def keys(lines: Sequence[Line]) -> list[int]:
        return [numbers.setdefault((line.role, line.opens, line.text), len(numbers)) for line in lines]

    edits, i, j = [], 0, 0
    for block in Indel.opcodes(keys(old), keys(new)).as_matching_blocks():
        edits += _split(old, new, Edit(range(i, block.a), range(j, block.b)))
        i, j = block.a + block.size, block.b + block.size
    return edits


def _split(old: Sequence[Line], new: Sequence[Line], hunk: Edit) -> list[Edit]:
    """One edit for each line that is reworded, removed or added. Blank lines go with the edit that follows."""
    gone, come = [i for i in hunk.old if not old[i].is_blank], [j for j in hunk.new if not new[j].is_blank]
    if not gone and not come:
        return [hunk] if hunk.old or hunk.new else []
    anchors = _alike([old[i].text for i in gone], [new[j].text for j in come])
    ends = [(hunk.old.start, hunk.new.start)]
    for (a, b), (c, d) in pairwise([(-1, -1), *anchors, (len(gone), len(come))]):
        removed, added = gone[a + 1 : c], come[b + 1 : d]
        if len(removed) == len(added):
            ends += [(i + 1, j + 1) for i, j in zip(removed, added, strict=True)]
        else:
            ends += [(i + 1, ends[-1][1]) for i in removed]
            ends += [(ends[-1][0], j + 1) for j in added]
        if c < len(gone):
            ends.append((gone[c] + 1, come[d] + 1))
    ends[-1] = (hunk.old.stop, hunk.new.stop)
    return [Edit(range(a, c), range(b, d)) for (a, b), (c, d) in pairwise(ends)]


def _alike(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The couples of lines, in order, with the most likeness in all."""
    if len(old) * len(new) > _MAX_COUPLES:
        return []
    best: list[tuple[float, tuple[tuple[int, int], ...]]] = [(0.0, ())] * (len(new) + 1)
    for i, before in enumerate(old):
        above, best = best, best[:1]
        for j, after in enumerate(new):
            options = [above[j + 1], best[j]]
            if likeness := Indel.normalized_similarity(before[:1_000], after[:1_000], score_cutoff=_ALIKE):
                options.append((above[j][0] + likeness, (*above[j][1], (i, j))))
            best.append(max(options, key=lambda option: option[0]))
    return list(best[-1][1])


def joined(old: Sequence[Line], new: Sequence[Line], edits: Iterable[Edit]) -> list[Edit]:
    """One edit for each stretch of edits that no blank or unchanged line parts."""
    whole: list[Edit] = []
    for edit in edits:
        opening = (lines[span.start] for lines, span in zip((old, new), edit, strict=True) if span)
        last = whole[-1] if whole and not any(line.is_blank for line in opening) else None
        if last and (last.old.stop, last.new.stop) == (edit.old.start, edit.new.start):
            whole[-1] = Edit(range(last.old.start, edit.old.stop), range(last.new.start, edit.new.stop))
        else:
            whole.append(edit)
    return whole


def apply_edits(old: Sequence[Line], new: Sequence[Line], edits: Iterable[Edit]) -> tuple[Turn, ...]:
    """The baseline's prompt with some edits, which are in order."""
    lines: list[Line] = []
    done = 0
    for edit in edits:
        lines += [*old[done : edit.old.start], *new[edit.new.start : edit.new.stop]]
        done = edit.old.stop
    turns: list[tuple[Line, list[str]]] = []
    for line in (*lines, *old[done:]):
        if line.opens or not turns or turns[-1][0].role != line.role or not isinstance(turns[-1][0].content, str):
            turns.append((line, []))
        if not line.opens:
            turns[-1][1].append(line.text)
    made = (Turn(first.role, "\n".join(texts) if texts else first.content) for first, texts in turns)
    return tuple(turn for turn in made if as_text(turn.content).strip())
