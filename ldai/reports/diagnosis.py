"""A diagnosis as one pull request comment, and as a JSON file."""

import json
from pathlib import Path

from ldai.core.files import FilePath
from ldai.experiments.changes import Change
from ldai.experiments.diagnosis import Diagnosis
from ldai.reports import figures
from ldai.reports.bisect import affected_text
from ldai.reports.changes import cause_text, change_lines, effect_text, revert_text
from ldai.reports.comparison_markdown import MARKS, axes_table, example
from ldai.reports.markdown import block, code, details, escape, fit
from ldai.reports.progress import spend_text

MARKER = "<!-- ldai-diagnosis -->"
"""Opens the comment, so that a workflow can find the one to replace."""

_MAX_SUSPECTS = 30
_MAX_RULES = 20


def comment(diagnosis: Diagnosis) -> str:
    """Markdown in which recorded text is inert. The verdict and the cause get room first."""
    verdict, comparison = diagnosis.verdict, diagnosis.comparison
    title = f"### {MARKS[verdict]} ldai: {verdict} {code(diagnosis.candidate)}"
    opening = dict.fromkeys(filter(None, (diagnosis.reason, affected_text(diagnosis), diagnosis.finding)))
    sections = [f"{MARKER}\n{title}", " ".join(map(escape, opening))]
    sections += [f"**Cause:** {_change(c.change)}\n\n{escape(cause_text(c))}" for c in diagnosis.causes]
    if diagnosis.regression and not diagnosis.causes:
        sections.append(f"Reproduced: {escape(effect_text(diagnosis.regression))}.")
    if revert := diagnosis.revert:
        undone = "\n\n".join(_change(change, undo=True) for change in revert.changes)
        sections.append(f"**Smallest revert:** {undone}\n\n{escape(revert_text(revert))}")
    if rules := comparison and comparison.violations:
        listed = (f"- {code(figures.rule_summary(rule))}: {code(rule.detail)}" for rule in rules[:_MAX_RULES])
        sections.append("\n".join(["**Policy violations**", "", *listed, *_more(len(rules) - _MAX_RULES)]))
    spent = [spend_text(diagnosis.spend)] if diagnosis.spend.model_calls or diagnosis.tested else []
    sections.append("\n".join(f"- {escape(note)}" for note in (*diagnosis.notes, *spent)))
    if suspects := diagnosis.suspects:
        shown = [
            *(_change(change, limit=600) for change in suspects[:_MAX_SUSPECTS]),
            *_more(len(suspects) - _MAX_SUSPECTS),
        ]
        sections.append(
            details(
                f"{'Changes' if diagnosis.tested else 'Suspects, not tested'} ({len(suspects):,})", "\n\n".join(shown)
            )
        )
    if comparison:
        sections.append(details("Axes", axes_table(comparison)))
    for rank, pair in enumerate(diagnosis.examples, 1):
        sections.append(example(rank, pair))
    return fit(sections)


def write_files(diagnosis: Diagnosis, report: FilePath | None, markdown: FilePath | None) -> None:
    if report:
        Path(report).write_text(json.dumps(diagnosis.to_json(), indent=2) + "\n", "utf-8")
    if markdown:
        Path(markdown).write_text(comment(diagnosis), "utf-8")


def _change(change: Change, undo: bool = False, limit: int = 2_000) -> str:
    place = f" at {code(change.place)}" if change.place else ""
    lines = block("\n".join(change_lines(change, undo)), "diff", limit)
    return f"{code(change.id)}{'' if undo else f' {change.kind}'}{place}\n\n{lines}"


def _more(count: int) -> list[str]:
    return [f"- and {count:,} more, in the JSON file"] if count > 0 else []
