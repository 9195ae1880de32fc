"""A candidate rule, and the margins that all proposers share."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ldai.core.values import JsonObject
from ldai.rules.invariants import Dimension
from ldai.rules.policy import Severity

MIN_SUPPORT = 5
"""The fewest runs that an invariant must apply to."""
MIN_HELD = 0.95
"""The share of those in which it must hold. Real traffic has some bad runs in it."""

_OUTLIERS = 0.02
_COSTS: dict[Dimension, float] = {"structural": 0.0, "content": 0.1, "causal": 0.3, "judge": 1.0}


class Proposal(NamedTuple):
    """`subject` and `kind` make the invariant's id, so `subject` leaves out what a later learn would revise.

    `ceiling` is the severity that it gets on the strongest evidence.
    """

    dimension: Dimension
    kind: str
    subject: str
    params: JsonObject
    description: str
    ceiling: Severity
    specificity: float
    actionability: float
    model: str = ""

    @property
    def cost(self) -> float:
        return _COSTS[self.dimension]


def is_usual(held: int, applied: int) -> bool:
    return applied >= MIN_SUPPORT and held >= MIN_HELD * applied


def is_rare(count: int, total: int) -> bool:
    return count <= _OUTLIERS * total


def usual_range(values: Sequence[float]) -> tuple[float, float]:
    """The least and the greatest value, without the outliers at each end."""
    ordered, outliers = sorted(values), int(_OUTLIERS * len(values))
    return ordered[outliers], ordered[-1 - outliers]


def bounds(values: Sequence[int]) -> tuple[int, int]:
    """The usual range, widened by half its width at each end. A value that never varies gets no slack."""
    low, high = usual_range(values)
    slack = math.ceil((high - low) / 2)
    return max(int(low) - slack, min(int(low), 1)), int(high) + slack


def tightness(low: float, high: float) -> float:
    return (low + 1) / (high + 1)
