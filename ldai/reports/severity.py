"""Says whether a comparison reaches the level at which a command should exit 1."""

from typing import Literal

from ldai.compare.result import Comparison

Level = Literal["reject", "wait", "never", "severe", "moderate", "minor"]
"""Our verdicts, and shadow-diff's levels."""


def fails(comparison: Comparison, level: Level = "reject") -> bool:
    """A rejection reaches every level but `never`.

    `wait` adds all that is not promoted. `moderate` adds any worse axis, guarded or not, and any new violation of a
    warning. `minor` adds to that any new violation, and any estimate past its margin, however unclear.
    """
    if level == "never":
        return False
    if comparison.verdict == "reject" or level in ("reject", "severe", "wait"):
        return comparison.verdict == "reject" or (level == "wait" and comparison.verdict == "wait")
    axes, broken = comparison.axes.values(), [rule for rule in comparison.violations if rule.count]
    moderate = any(axis.status == "worse" for axis in axes) or any(rule.severity != "info" for rule in broken)
    minor = bool(broken) or any((axis.estimate or 0) > max(axis.margin, axis.allowance) for axis in axes)
    return moderate or (level == "minor" and minor)
