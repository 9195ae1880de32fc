"""A comparison as Markdown for a pull request."""

import itertools
from collections.abc import Iterable, Sequence

from ldai.compare.options import Options
from ldai.compare.result import Comparison, Pair
from ldai.core.redaction import redact
from ldai.reports import figures
from ldai.reports.bisect_command import bisect_command
from ldai.reports.markdown import MAX_COMMENT_BYTES, block, code, details, escape, fit, table

_WORST_SHOWN = 3
MARKS = {"promote": "🟢", "reject": "🔴", "wait": "🟡"}


def render(comparisons: Sequence[Comparison], db: str | None = None, options: Options | None = None) -> str:
    """One comment. Where it would be too long, the examples go first, and the verdicts stay."""
    full = [_sections(each, bisect_command(each, db, options)) for each in comparisons]
    for kept in (None, -1, 2, 1):
        parts = list(itertools.chain.from_iterable(each[:kept] for each in full))
        if sum(len(part.encode()) + 2 for part in parts) <= MAX_COMMENT_BYTES - 200:
            break
    return fit(
        [*parts, "*Shortened to fit GitHub's size limit.*" if kept else ""]
        if parts
        else [escape(figures.NOTHING_TO_COMPARE)]
    )


def _sections(comparison: Comparison, command: str | None) -> list[str]:
    """The verdict, the axes, the rules, the findings, what to do next and the worst pairs. Some may be empty."""
    title = (
        f"### {MARKS[comparison.verdict]} {comparison.verdict.capitalize()}: {code(figures.subject(comparison), 400)}"
    )
    return [
        f"{title}\n\n{escape(comparison.reason)}",
        axes_table(comparison),
        _listed(
            "Rules",
            (f"{escape(figures.rule_summary(rule))}. {code(redact(rule.detail))}" for rule in comparison.violations),
        ),
        _listed("Findings", (escape(redact(finding)) for finding in figures.findings(comparison))),
        _listed("Next", map(escape, comparison.advice)),
        f"Find the change that caused it:\n\n{block(command, 'sh', exact=True)}" if command else "",
        "\n\n".join(itertools.starmap(example, enumerate(figures.examples(comparison, _WORST_SHOWN), 1))),
    ]


def axes_table(comparison: Comparison) -> str:
    rows = [
        (name, f"**{status}**" if status == "worse" else status, *rest)
        for name, status, *rest in map(figures.axis_cells, figures.measured(comparison))
    ]
    notes = f"{figures.evidence(comparison)} Harm above 0 is worse. A margin in brackets is not guarded."
    notes = " ".join([notes, *(escape(remark[0].upper() + remark[1:]) for remark in figures.remarks(comparison))])
    if absent := ", ".join(axis.name for axis in figures.unmeasured(comparison)):
        notes += f" Not measured: {absent}."
    return f"{table([name.capitalize() for name in figures.AXIS_HEADER], rows)}\n\n{notes}" if rows else notes


def _listed(title: str, items: Iterable[str]) -> str:
    lines = "\n".join(f"- {item}" for item in items)
    return lines and f"**{title}**\n\n{lines}"


def example(rank: int, pair: Pair) -> str:
    """One pair, folded. A comment may be public, so its text is redacted even if the recording was not."""
    flaws = ", ".join(figures.flaws(pair)) or "differs"
    texts = {
        "Input": pair.input,
        "Baseline": figures.transcript(pair.baseline),
        "Candidate": figures.transcript(pair.candidate),
    }
    body = "\n\n".join(f"{side}\n\n{block(redact(text), limit=1_000)}" for side, text in texts.items())
    return details(f"Worst pair {rank}: {flaws}", body)
