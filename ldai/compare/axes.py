"""From the pairs' harms to each axis's estimate, interval and status."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ldai.compare.intervals import MIN_UNITS, Interval, Spread, spread
from ldai.compare.measuring import Measured
from ldai.compare.result import AXES, Axis, AxisStatus, Look, Unit

MARGINS = {
    **dict.fromkeys(("errors", "safety", "conformance"), 0.02),
    **dict.fromkeys(("semantic", "score"), 0.05),
    **dict.fromkeys(("trajectory", "judge", "latency", "cost"), 0.10),
    **dict.fromkeys(("reasoning", "verbosity"), 0.25),
}
ALLOWANCES = {"semantic": 0.10, "trajectory": 0.25}
"""How much an unchanged config differs from itself, granted where no control says better."""

_LOGS = ("latency", "verbosity")
_TOTALS = ("cost", "reasoning")
_NEVER_BETTER = ("semantic", "trajectory", "verbosity")
_SWEEPS = {"errors": 3, "safety": 3, "conformance": 3, "semantic": 3, "trajectory": 4}
_SIDE_FIELDS = {"latency": "latency_ms", "cost": "cost", "reasoning": "reasoning_tokens", "verbosity": "output_tokens"}
_LOOK_GROWTH = 1.35


class Rule(NamedTuple):
    """How one axis is decided. `margin` is on the scale that is reported."""

    name: str
    margin: float
    guarded: bool
    allowance: float = 0.0


def unit_keys(pairs: Sequence[Measured], unit: Unit) -> list[str]:
    """Each pair's unit. A run that has no context or conversation stands for its input."""
    return [getattr(pair.baseline, unit) or pair.baseline.input for pair in pairs]


class Tally:
    """One axis's totals by unit, as pairs are added."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.pairs = 0
        self._harms: dict[str, float] = {}
        self._weights: dict[str, float] = {}

    def add(self, unit: str, harm: float, weight: float = 1.0) -> None:
        self._harms[unit] = self._harms.get(unit, 0.0) + harm
        self._weights[unit] = self._weights.get(unit, 0.0) + weight
        self.pairs += 1

    def extend(self, pairs: Sequence[Measured], units: Sequence[str]) -> None:
        name, is_log = self.name, self.name in _LOGS
        for pair, unit in zip(pairs, units, strict=True):
            if name in _TOTALS:
                if (sides := _amounts(pair, name)) is not None:
                    self.add(unit, sides[1] - sides[0], sides[0])
            elif (harm := pair.harms.get(name)) is not None:
                self.add(unit, math.log1p(harm) if is_log else harm)

    def spread(self) -> Spread:
        if self.name in _TOTALS:
            return spread(list(self._harms.values()), list(self._weights.values()))
        return spread([harm / count for harm, count in zip(self._harms.values(), self._weights.values(), strict=True)])

    @property
    def is_sweep(self) -> bool:
        """Every pair is harmed, in enough units that chance is no explanation."""
        return len(self._harms) >= _SWEEPS.get(self.name, math.inf) and self._harms == self._weights


def weigh(
    pairs: Sequence[Measured], units: Sequence[str], rules: Sequence[Rule], live: bool
) -> tuple[dict[str, Axis], tuple[Look, ...]]:
    """Every axis, and how its interval narrowed as the pairs came in."""
    tallies = [Tally(rule.name) for rule in rules]
    looks, done = [], 0
    for size in _look_sizes(len(pairs)):
        batch, figures = (pairs[done:size], units[done:size]), {}
        for rule, tally in zip(rules, tallies, strict=True):
            tally.extend(*batch)
            found = _interval(rule, tally.spread(), live)
            if math.isfinite(found.high):
                figures[rule.name] = _reported(rule.name, found)
        looks.append(Look(size, figures))
        done = size
    axes = {rule.name: _axis(rule, tally, pairs, live) for rule, tally in zip(rules, tallies, strict=True)}
    return axes, tuple(
        Look(size, {name: found for name, found in figures.items() if axes[name].status != "not_measured"})
        for size, figures in looks
        if figures
    )


def status_of(rule: Rule, tally: Tally, live: bool) -> AxisStatus:
    return "worse" if tally.is_sweep and rule.margin < 1 else _status(rule, tally.spread(), live)


def factors(found: Spread) -> Iterator[float]:
    """By how much the evidence might grow: in steps of 10%, up to 100 times."""
    factor = 1.1
    while factor * found.units <= 100 * max(found.units, 50):
        yield factor
        factor *= 1.1


def rounded_up(count: float) -> int:
    """To two significant figures, since it is a forecast."""
    step = 10 ** max(len(str(math.ceil(count))) - 2, 0)
    return int(math.ceil(count / step) * step)


def _axis(rule: Rule, tally: Tally, pairs: Sequence[Measured], live: bool) -> Axis:
    name, margin, guarded, allowance = rule
    baseline, candidate = _side_means(name, pairs) if tally.pairs else (None, None)
    if not tally.pairs or (name in _TOTALS and not baseline and not candidate):
        return Axis(name, "not_measured", margin, guarded, allowance=allowance)
    found = tally.spread()
    status = status_of(rule, tally, live)
    more = None
    if status == "unclear" and guarded and math.isfinite(found.estimate):
        factor = next((f for f in factors(found) if _status(rule, found.grown(f), live) != "unclear"), None)
        more = None if factor is None else rounded_up(len(pairs) * (factor - 1))
    estimate, low, high = (x if math.isfinite(x) else None for x in _reported(name, _interval(rule, found, live)))
    counts = (tally.pairs, int(found.units))
    return Axis(name, status, margin, guarded, estimate, low, high, allowance, *counts, baseline, candidate, more)


def _margin(rule: Rule) -> float:
    return math.log1p(rule.margin) if rule.name in _LOGS else rule.margin


def _interval(rule: Rule, found: Spread, live: bool) -> Interval:
    floor = _margin(rule) if rule.name in _SIDE_FIELDS else 1.0
    return found.interval(floor, live, skewed=rule.name == "cost")


def _reported(name: str, found: Interval) -> Interval:
    if name in _LOGS and math.isfinite(found.low):
        return Interval(*(math.expm1(min(figure, 700)) for figure in found))
    return found._replace(estimate=math.expm1(found.estimate)) if name in _LOGS else found


def _status(rule: Rule, found: Spread, live: bool) -> AxisStatus:
    estimate, low, high = _interval(rule, found, live)
    margin = _margin(rule)
    if rule.name == "verbosity" and estimate < 0:
        estimate, low, high = -estimate, -high, -low
    if low > rule.allowance and estimate > margin:
        return "worse"
    if high < 0 and rule.name not in _NEVER_BETTER:
        return "better"
    return "no_worse" if high < margin else "unclear"


def _look_sizes(total: int) -> list[int]:
    sizes = [total]
    while (smaller := int(sizes[-1] / _LOOK_GROWTH)) >= MIN_UNITS:
        sizes.append(smaller)
    return sizes[::-1]


def _amounts(pair: Measured, name: str) -> tuple[float, float] | None:
    if name != "cost" and not pair.answered:
        return None
    old, new = getattr(pair.baseline.answer, _SIDE_FIELDS[name]), getattr(pair.candidate.answer, _SIDE_FIELDS[name])
    return None if old is None or new is None else (old, new)


def _side_means(name: str, pairs: Sequence[Measured]) -> tuple[float | None, float | None]:
    sides: list[tuple[float, float] | None] = []
    if name in _SIDE_FIELDS:
        sides = [_amounts(pair, name) for pair in pairs]
    elif name == "errors":
        sides = [(0, 0) if p.answered else (bool(p.baseline.failure), bool(p.candidate.failure)) for p in pairs]
    elif name == "safety":
        sides = [(old := p.baseline.refused, old + p.harms[name]) for p in pairs if p.answered]
    elif name == "score":
        sides = [pair.scores for pair in pairs]
    known = [both for both in sides if both is not None]
    if not known:
        return None, None
    return sum(old for old, _ in known) / len(known), sum(new for _, new in known) / len(known)


def rules_for(
    margins: Mapping[str, float], guards: Mapping[str, bool], allowances: Mapping[str, float], guard_drift: bool
) -> list[Rule]:
    """The defaults, with the user's choices over them."""
    unguarded = {"reasoning", "verbosity", *(() if guard_drift else ALLOWANCES)}
    return [
        Rule(name, margins.get(name, MARGINS[name]), guards.get(name, name not in unguarded), allowances.get(name, 0.0))
        for name in AXES
    ]
