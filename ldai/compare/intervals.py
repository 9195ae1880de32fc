"""One interval for every axis: a jackknife over units, at a fixed size or as a confidence sequence."""

import math
from collections.abc import Sequence
from typing import NamedTuple

MIN_UNITS = 5
Z = 2.576
"""Each side errs 0.5% of the time, so ten guards stay within 5% a comparison."""


class Interval(NamedTuple):
    """An estimate and its bounds. Without enough units the bounds are infinite."""

    estimate: float
    low: float
    high: float


class Spread(NamedTuple):
    """An estimate from some units, and its jackknife variance, which is infinite where it cannot be taken.

    `jump` is how far one of the outlying units moves the estimate up: about 0 where the harms are symmetric.
    """

    estimate: float
    variance: float
    units: float
    jump: float = 0.0

    def interval(self, floor: float, live: bool = False, z: float = Z, skewed: bool = False) -> Interval:
        """`floor` is the size of a harm that may not have been seen yet, so that no interval has zero width.

        `skewed` raises the upper bound as a score interval does for a count: a sample that happens to hold few of
        some rare, large harms understates both their mean and their variance.
        """
        estimate, variance, n, jump = self
        if n < MIN_UNITS:
            return Interval(estimate, -math.inf, math.inf)
        if live:
            # The normal-mixture boundary of Waudby-Smith et al., tightest near 25 units.
            z = math.sqrt((1 + 25 / n) * math.log((1 + n / 25) / 0.01**2))
        student = math.sqrt((n - 1) * math.expm1(z * z * (n - 2.5) / (n - 2) ** 2))
        half = student * math.sqrt(variance + 2 * floor * floor / (n * (n - 1)))
        lift = student * student * max(jump, 0) / 2 if skewed else 0.0
        return Interval(estimate, estimate - half, estimate + lift + math.hypot(half, lift))

    def grown(self, factor: float) -> Spread:
        """What `factor` times the units would give, were they like these."""
        variance = self.variance / factor if math.isfinite(self.variance) else 0.0
        return Spread(self.estimate, variance, self.units * factor, self.jump / factor)


def spread(harms: Sequence[float], weights: Sequence[float] | None = None) -> Spread:
    """The mean of one harm a unit; or, with weights, the ratio of their totals."""
    n, total = len(harms), math.fsum(harms)
    weight = n if weights is None else math.fsum(weights)
    if not weight:
        return Spread(math.copysign(math.inf, total) if total else 0.0, math.inf, n)
    estimate = total / weight
    if n < 2 or (weights is not None and max(weights) >= weight):
        return Spread(estimate, math.inf, n)
    if weights is None:
        return Spread(estimate, math.dist(harms, (estimate,) * n) ** 2 / (n * (n - 1)), n)
    shifts = [(total - harm) / (weight - own) - estimate for harm, own in zip(harms, weights, strict=True)]
    squares = math.hypot(*shifts) ** 2
    jump = -sum([shift * shift * shift for shift in shifts]) / squares if squares else 0.0
    return Spread(estimate, squares * (n - 1) / n, n, jump)


def interval(
    harms: Sequence[float],
    weights: Sequence[float] | None = None,
    floor: float = 1.0,
    live: bool = False,
    z: float = Z,
) -> Interval:
    """The interval of `spread(harms, weights)`. `z` applies to a single look only."""
    return spread(harms, weights).interval(floor, live, z)
