"""Says whether comparisons reach the level at which a command should exit 1."""

from collections.abc import Sequence
from typing import Literal

from ldai.compare.result import Comparison

Level = Literal["reject", "wait", "never", "severe", "moderate", "minor"]
"""Our verdicts, and shadow-diff's levels."""


def fails(comparisons: Sequence[Comparison], level: Level = "reject") -> bool:
    """A rejection reaches every level but `never`. A comparison from before an edit reaches none.

    `wait` asks that there is a candidate, and that each is promoted. `moderate` adds any worse axis, guarded or not,
    and any new violation of a warning. `minor` adds any new violation, and any estimate past its margin.
    """
    if level == "never":
        return False
    current = [comparison for comparison in comparisons if not comparison.superseded]
    if any(comparison.verdict == "reject" for comparison in current):
        return True
    candidates = [comparison for comparison in current if not comparison.is_control]
    if level == "wait":
        return {comparison.verdict for comparison in candidates} != {"promote"}
    return level in ("moderate", "minor") and any(_is_flawed(comparison, level) for comparison in candidates)


def _is_flawed(comparison: Comparison, level: Level) -> bool:
    axes, broken = comparison.axes.values(), [rule for rule in comparison.violations if rule.count]
    moderate = any(axis.status == "worse" for axis in axes) or any(rule.severity != "info" for rule in broken)
    minor = bool(broken) or any((axis.estimate or 0) > max(axis.margin, axis.allowance) for axis in axes)
    return moderate or (level == "minor" and minor)
