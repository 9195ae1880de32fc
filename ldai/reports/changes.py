"""Words a change and an effect, so that the terminal and the comment say the same thing."""

import json
import math

from ldai.core.values import Json
from ldai.core.wording import counted
from ldai.experiments.changes import Change
from ldai.experiments.diagnosis import Cause, Revert
from ldai.experiments.search import Effect
from ldai.reports import figures
from ldai.reports.line_diff import line_diff

_CONTEXT = 2


def change_lines(change: Change, undo: bool = False) -> list[str]:
    """The change, or its undoing, as lines that start with "-", "+" or a space."""
    before, after = (_lines(change.path, value) for value in (change.before, change.after))
    lines = line_diff(after, before) if undo else line_diff(before, after)
    changed = {at + near for at, line in enumerate(lines) if line[0] != " " for near in range(-_CONTEXT, _CONTEXT + 1)}
    return [line for at, line in enumerate(lines) if at in changed]


def _lines(path: str, value: Json) -> list[str]:
    if value is None:
        return []
    if path.startswith("prompt."):
        return str(value).split("\n")
    return f"{path.split('.', 1)[-1]}: {json.dumps(value, indent=2, ensure_ascii=False)}".split("\n")


def effect_text(effect: Effect) -> str:
    axis, estimate, low, high, replays = effect
    bounds = "no interval"
    if math.isfinite(low):
        bounds = f"95% interval {figures.change(axis, low, unit=False)} to {figures.change(axis, high)}"
    return f"{axis} {figures.change(axis, estimate)} ({bounds}; {counted(replays, 'replay')} a side)"


def cause_text(cause: Cause) -> str:
    others = f", together with {' and '.join(cause.together_with)}" if cause.together_with else ""
    return f"Confirmed on fresh replays{others}: {effect_text(cause.effect)}."


def revert_text(revert: Revert) -> str:
    if revert.left is None:
        return "This gives the baseline again, which was replayed and does not regress."
    outcome = "Replayed, and it works" if revert.works else "Replayed, and not shown to be enough"
    return f"{outcome}. What is left against the baseline: {effect_text(revert.left)}."
