"""The pairs of a comparison, worst first, each with a word-level diff."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from rapidfuzz.distance import Indel

from ldai.compare.result import AXES, Answer, Comparison, Pair
from ldai.core.errors import InputError
from ldai.core.messages import tool_call_data
from ldai.core.values import Json
from ldai.core.wording import counted
from ldai.reports import figures
from ldai.reports.colours import PLAIN, Paint
from ldai.reports.terminal import headline
from ldai.reports.text import one_line, printable

# Aligning takes time and memory by the product of the two lengths. Past this many words, the rest is one change.
MAX_WORDS = 10_000
_MOST_BY_CHANCE = 3

_WORD = re.compile(r"\s*(?:[^\W\u3040-\u9fff]+|\S)|\s+")
_BRACKETS = {"removed": "[-{}-]", "added": "{{+{}+}}"}


class Piece(NamedTuple):
    """Some words that both sides have, or only the baseline (removed), or only the candidate (added)."""

    kind: Literal["same", "removed", "added"]
    text: str


class Selection(NamedTuple):
    """The pairs to show, and how many matched."""

    comparison: Comparison
    pairs: Sequence[Pair]
    matched: int


def word_diff(baseline: str, candidate: str) -> list[Piece]:
    """The same and removed pieces spell the baseline; the same and added ones, the candidate."""
    old, new = _words(baseline), _words(candidate)
    pieces, old_at, new_at = [], 0, 0
    for old_start, new_start, size in _shared(old, new):
        pieces.append(Piece("removed", "".join(old[old_at:old_start])))
        pieces.append(Piece("added", "".join(new[new_at:new_start])))
        old_at, new_at = old_start + size, new_start + size
        pieces.append(Piece("same", "".join(old[old_start:old_at])))
    return [piece for piece in pieces if piece.text]


def _shared(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    """Where each common stretch starts on each side, and its size. The last is empty, and marks the ends.

    A few words between two larger changes match by chance, and would only chop the text up.
    """
    blocks = [(0, 0, 0), *((block.a, block.b, block.size) for block in Indel.editops(old, new).as_matching_blocks())]
    changes = [max(b[0] - a[0], b[1] - a[1]) - a[2] for a, b in itertools.pairwise(blocks)]
    for block, before, after in zip(blocks[1:], changes, [*changes[1:], 0], strict=True):
        if block[2] > _MOST_BY_CHANCE or block[2] >= min(before, after):
            yield block


def _words(text: str) -> list[str]:
    words = _WORD.findall(text)
    return words if len(words) <= MAX_WORDS else [*words[:MAX_WORDS], "".join(words[MAX_WORDS:])]


def check_axis(axis: str | None) -> None:
    if axis is not None and axis not in AXES:
        raise InputError(f'There is no axis "{axis}". Choose from: {", ".join(AXES)}.')


def select(
    comparison: Comparison, axis: str | None = None, search: str = "", start: int = 0, limit: int = 10
) -> Selection:
    """The pairs that `axis` finds harm in and that hold `search` in any letter case. A limit of 0 keeps them all."""
    check_axis(axis)
    pairs = comparison.worst(axis)
    if wanted := search.casefold():
        pairs = [pair for pair in pairs if any(wanted in text.casefold() for text in _texts(pair))]
    return Selection(comparison, pairs[start : start + limit if limit else None], len(pairs))


def _texts(pair: Pair) -> tuple[str, str, str]:
    return pair.input, figures.transcript(pair.baseline), figures.transcript(pair.candidate)


def render(selections: Sequence[Selection], paint: Paint = PLAIN) -> str:
    return "\n\n".join(block for each in selections for block in _blocks(each, paint)) or figures.NOTHING_TO_COMPARE


def _blocks(selection: Selection, paint: Paint) -> Iterator[str]:
    comparison, pairs, matched = selection
    legend = _marked([Piece("removed", "baseline"), Piece("added", " candidate")], paint)
    shown = f"{len(pairs):,} of {counted(matched, 'pair')}, worst first: {legend}" if pairs else "No pair matches."
    yield f"{headline(comparison, paint)}\n{shown}"
    for rank, pair in enumerate(pairs, 1):
        given, baseline, candidate = _texts(pair)
        lines = [paint(f"{rank}. {one_line(given, 400)}", "strong")]
        if flaws := figures.flaws(pair):
            lines.append(paint(", ".join(flaws), "worse"))
        for side, answer in (("baseline ", pair.baseline), ("candidate", pair.candidate)):
            source = f"{side}  {one_line(answer.file or answer.run_id, 200)}  {figures.spent(answer)}"
            lines.append(paint(source.rstrip(), "quiet"))
        if pair.divergence:
            lines.append(one_line(figures.parting(pair.divergence), 400))
        if pair.divergence and pair.similarity is not None:
            lines[-1] += f" {comparison.similarity_measure.capitalize()} similarity {pair.similarity:.2f}."
        if pair.judge_reasoning:
            lines.append(f"Judge: {one_line(pair.judge_reasoning, 400)}")
        # The bar keeps an answer from passing for a line of the report.
        lines += [f"│ {line}" for line in _marked(word_diff(baseline, candidate), paint).split("\n")]
        yield "\n   ".join(lines)


def _marked(pieces: Sequence[Piece], paint: Paint) -> str:
    parts = []
    for kind, raw in pieces:
        text = printable(raw)
        words = text.lstrip()
        if kind != "same" and words:
            coloured = "\n".join(paint(line, kind) for line in words.split("\n"))
            marked = coloured if paint.on else _BRACKETS[kind].format(words)
            text = text[: len(text) - len(words)] + marked
        parts.append(text)
    return "".join(parts)


def to_json(selections: Sequence[Selection], *, diffs: bool = True) -> dict[str, Json]:
    return {
        "matched": sum(selection.matched for selection in selections),
        "pairs": [_pair_json(pair, comparison, diffs) for comparison, pairs, _ in selections for pair in pairs],
    }


def _pair_json(pair: Pair, comparison: Comparison, diffs: bool) -> dict[str, Json]:
    return {
        "config": comparison.config,
        "shadow_id": comparison.shadow_id,
        "input": pair.input,
        "baseline": _answer_json(pair.baseline),
        "candidate": _answer_json(pair.candidate),
        "harms": dict(pair.harms),
        "similarity": pair.similarity,
        "divergence": pair.divergence and pair.divergence._asdict(),
        "judge_reasoning": pair.judge_reasoning,
        "diff": [piece._asdict() for piece in word_diff(*_texts(pair)[1:])] if diffs else None,
    }


def _answer_json(answer: Answer) -> dict[str, Json]:
    data = {name: value for name, value in answer._asdict().items() if name != "run"}
    return {**data, "tool_calls": [tool_call_data(call) for call in answer.tool_calls]}
