"""A comparison as terminal text: the verdict and its reason, then the axes, then the worst pairs."""

import shlex
from collections.abc import Iterator, Sequence

from ldai.compare.options import Options
from ldai.compare.result import Comparison, Pair
from ldai.reports import figures
from ldai.reports.bisect_command import bisect_command
from ldai.reports.colours import PLAIN, Paint
from ldai.reports.text import one_line, printable

_WORST_SHOWN = 3
_SENTENCE = 2_000


def render(
    comparisons: Sequence[Comparison],
    db: str | None = None,
    paint: Paint = PLAIN,
    width: int = 110,
    options: Options | None = None,
) -> str:
    """`db` and `options` are as the user gave them, for the command that a rejection suggests."""
    reports = []
    for comparison in comparisons:
        blocks = _blocks(comparison, bisect_command(comparison, db, options), paint, width)
        reports.append("\n\n".join("\n".join(lines) for lines in blocks if lines))
    return f"\n\n{paint('─' * width, 'quiet')}\n\n".join(reports) or figures.NOTHING_TO_COMPARE


def headline(comparison: Comparison, paint: Paint) -> str:
    return f"{paint(comparison.verdict.upper(), comparison.verdict)}  {one_line(figures.subject(comparison), 400)}"


def _blocks(comparison: Comparison, command: str | None, paint: Paint, width: int) -> Iterator[list[str]]:
    yield [headline(comparison, paint), paint(one_line(comparison.reason, _SENTENCE), "strong")]
    yield [figures.evidence(comparison), *_axes(comparison, paint)]
    rules = [f"{figures.rule_summary(rule)}. {rule.detail}" for rule in comparison.violations]
    yield _listed("Rules", rules, paint)
    yield _listed("Findings", figures.findings(comparison), paint)
    yield _worst(comparison, paint, width)
    steps = _listed("Next", comparison.advice, paint)
    if command:
        steps = [*(steps or [paint("Next", "strong")]), "  Find the change that caused it:"]
        steps.append(f"    {printable(command)}")
    yield steps


def _axes(comparison: Comparison, paint: Paint) -> Iterator[str]:
    axes, absent = figures.measured(comparison), figures.unmeasured(comparison)
    rows = [figures.AXIS_HEADER, *map(figures.axis_cells, axes)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    widths[0] = max(map(len, comparison.axes))
    header, *lines = (
        [
            cell.ljust(size) if at < 2 else cell.rjust(size)
            for at, (cell, size) in enumerate(zip(row, widths, strict=True))
        ]
        for row in rows
    )
    if axes:
        yield paint("  " + "  ".join(header), "quiet")
    for axis, (name, status, *rest) in zip(axes, lines, strict=True):
        yield "  " + "  ".join([name, paint(status, axis.label), *rest])
    for axis in absent:
        why = axis.note and f" ({one_line(axis.note, _SENTENCE)})"
        yield paint(f"  {axis.name:<{widths[0]}}  not measured{why}", "quiet")
    if axes:
        yield paint("  Harm above 0 is worse. A margin in brackets is not guarded.", "quiet")
    for remark in figures.remarks(comparison):
        yield paint(f"  {one_line(remark, _SENTENCE)}", "quiet")


def _listed(title: str, sentences: Sequence[str], paint: Paint) -> list[str]:
    lines = [f"  {one_line(sentence, _SENTENCE)}" for sentence in sentences]
    return [paint(title, "strong"), *lines] if lines else []


def _from_the_difference(pair: Pair, width: int) -> list[str]:
    """A line of each answer. Where they open alike, it starts a little before they part."""
    texts = [" ".join(figures.transcript(answer).split()) for answer in (pair.baseline, pair.candidate)]
    same = next((at for at, (old, new) in enumerate(zip(*texts, strict=False)) if old != new), min(map(len, texts)))
    start = texts[0].rfind(" ", 0, same - width // 4) + 1 if same > width * 2 // 3 and texts[0] != texts[1] else 0
    return [one_line("… " * bool(start) + text[start:], width) for text in texts]


def _worst(comparison: Comparison, paint: Paint, width: int) -> list[str]:
    lines = []
    for rank, pair in enumerate(figures.examples(comparison, _WORST_SHOWN), 1):
        lines.append(f"  {rank}. {one_line(pair.input, width - 5)}")
        for side, text in zip(("baseline ", "candidate"), _from_the_difference(pair, width - 16), strict=True):
            lines.append(f"     {paint(side, 'quiet')}  {text or '(empty)'}")
        if flaws := figures.flaws(pair):
            lines.append(f"     {paint(', '.join(flaws), 'worse')}")
    command = "ldai pairs" + (comparison.shadow_id and f" --shadow {printable(shlex.quote(comparison.shadow_id))}")
    return (
        [paint("Worst pairs", "strong") + paint(f'  ("{command}" shows them in full)', "quiet"), *lines]
        if lines
        else []
    )
