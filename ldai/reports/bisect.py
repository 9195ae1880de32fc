"""A diagnosis as terminal text: the verdict, then the cause or the suspects, then the revert."""

from collections.abc import Iterator

from ldai.core.wording import counted
from ldai.experiments.changes import Change
from ldai.experiments.diagnosis import MAX_LISTED, Diagnosis
from ldai.reports import figures
from ldai.reports.changes import cause_text, change_lines, effect_text, revert_text
from ldai.reports.colours import PLAIN, Paint
from ldai.reports.line_diff import painted
from ldai.reports.progress import spend_text
from ldai.reports.text import one_line

_SENTENCE = 2_000
_LINES_SHOWN = 20


def render(diagnosis: Diagnosis, paint: Paint = PLAIN) -> str:
    return "\n\n".join(filter(None, map("\n".join, _blocks(diagnosis, paint))))


def affected_text(diagnosis: Diagnosis) -> str:
    if diagnosis.share_affected is None:
        return ""
    traces = counted(diagnosis.total_traces, "trace")
    return f"{diagnosis.affected_traces:,} of {traces} affected ({diagnosis.share_affected:.0%})."


def _blocks(diagnosis: Diagnosis, paint: Paint) -> Iterator[list[str]]:
    verdict, sides = diagnosis.verdict, one_line(f"{diagnosis.candidate} against {diagnosis.baseline}", 400)
    opening = dict.fromkeys(filter(None, (diagnosis.reason, affected_text(diagnosis), diagnosis.finding)))
    yield [f"{paint(verdict.upper(), verdict)}  {sides}", *(one_line(sentence, _SENTENCE) for sentence in opening)]
    if rules := diagnosis.comparison and diagnosis.comparison.violations:
        yield [
            paint("Rules", "strong"),
            *(f"  {one_line(f'{figures.rule_summary(r)}. {r.detail}', _SENTENCE)}" for r in rules),
        ]
    for cause in diagnosis.causes:
        yield [paint("Cause", "strong"), *_change(cause.change, paint), f"  {one_line(cause_text(cause), _SENTENCE)}"]
    if diagnosis.regression and not diagnosis.causes:
        yield [f"Reproduced: {effect_text(diagnosis.regression)}."]
    if suspects := diagnosis.suspects:
        title = f"{'Changes' if diagnosis.tested else 'Suspects'} ({len(suspects):,})"
        yield [paint(title, "strong"), *(line for change in suspects[:MAX_LISTED] for line in _change(change, paint))]
    if revert := diagnosis.revert:
        undone = (line for change in revert.changes for line in _change(change, paint, undo=True))
        yield [paint("Smallest revert", "strong"), *undone, f"  {revert_text(revert)}"]
    spent = [spend_text(diagnosis.spend)] if diagnosis.tested or diagnosis.spend.model_calls else []
    yield [paint(one_line(note, _SENTENCE), "quiet") for note in (*diagnosis.notes, *spent)]


def _change(change: Change, paint: Paint, undo: bool = False) -> list[str]:
    lines = [f"    {painted(line[:_SENTENCE], paint)}" for line in change_lines(change, undo)[:_LINES_SHOWN]]
    title = " ".join(filter(None, (change.id, None if undo else change.kind, change.place and f"({change.place})")))
    return [f"  {one_line(title, 400)}", *lines]
