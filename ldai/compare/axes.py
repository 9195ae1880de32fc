"""From the pairs' harms to each axis's estimate, interval and status."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from operator import attrgetter, itemgetter, truediv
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


def units_of(pairs: Sequence[Measured], unit: Unit) -> list[int]:
    """Each pair's unit, as a number. A run that has no context or conversation stands for its input."""
    numbers: dict[str, int] = {}
    return [numbers.setdefault(getattr(pair.baseline, unit) or pair.baseline.input, len(numbers)) for pair in pairs]


class Tally:
    """One axis's totals by unit, as pairs are added."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.pairs = 0
        self._harms: dict[int, float] = {}
        self._weights: dict[int, float] = {}

    def add(self, units: Iterable[int], harms: Iterable[float | None], weights: Iterable[float] | None = None) -> None:
        """A harm of None is left out."""
        totals, weighed, count = self._harms, self._weights, 0
        for unit, harm, weight in zip(units, harms, weights or repeat(1.0), strict=False):
            if harm is None:
                continue
            count += 1
            if unit in totals:
                totals[unit] += harm
                weighed[unit] += weight
            else:
                totals[unit], weighed[unit] = harm, weight
        self.pairs += count

    def extend(self, pairs: Sequence[Measured], units: Sequence[int]) -> None:
        name = self.name
        if name in _TOTALS:
            sides = _amounts(pairs, name)
            self.add(units, [both and both[1] - both[0] for both in sides], [both[0] if both else 0 for both in sides])
            return
        harms = [pair.harms.get(name) for pair in pairs]
        self.add(units, [harm and math.log1p(harm) for harm in harms] if name in _LOGS else harms)

    def spread(self) -> Spread:
        if self.name in _TOTALS:
            return spread(list(self._harms.values()), list(self._weights.values()))
        return spread(list(map(truediv, self._harms.values(), self._weights.values(), strict=True)))

    @property
    def is_sweep(self) -> bool:
        """Every pair is harmed, in enough units that chance is no explanation."""
        return len(self._harms) >= _SWEEPS.get(self.name, math.inf) and self._harms == self._weights


def weigh(
    pairs: Sequence[Measured], units: Sequence[int], rules: Sequence[Rule], live: bool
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


def _amounts(pairs: Sequence[Measured], name: str) -> list[tuple[float, float] | None]:
    """Each pair's milliseconds, USD or tokens on a relative axis, or None where either side's are unknown."""
    sides = map(attrgetter(*(f"{side}.answer.{_SIDE_FIELDS[name]}" for side in ("baseline", "candidate"))), pairs)
    return [
        None if both[0] is None or both[1] is None or not (pair.answered or name == "cost") else both
        for pair, both in zip(pairs, sides, strict=True)
    ]


def _side_means(name: str, pairs: Sequence[Measured]) -> tuple[float | None, float | None]:
    sides: Sequence[tuple[float, float] | None] = ()
    if name in _SIDE_FIELDS:
        sides = _amounts(pairs, name)
    elif name == "errors":
        sides = [(0, 0) if p.answered else (bool(p.baseline.failure), bool(p.candidate.failure)) for p in pairs]
    elif name == "safety":
        sides = [(pair.baseline.refused, pair.candidate.refused) for pair in pairs if pair.answered]
    elif name == "score":
        sides = [pair.scores for pair in pairs]
    if not (known := list(filter(None, sides))):
        return None, None
    return sum(map(itemgetter(0), known)) / len(known), sum(map(itemgetter(1), known)) / len(known)


def rules_for(
    margins: Mapping[str, float], guards: Mapping[str, bool], allowances: Mapping[str, float], guard_drift: bool
) -> list[Rule]:
    """The defaults, with the user's choices over them."""
    unguarded = {"reasoning", "verbosity", *(() if guard_drift else ALLOWANCES)}
    return [
        Rule(name, margins.get(name, MARGINS[name]), guards.get(name, name not in unguarded), allowances.get(name, 0.0))
        for name in AXES
    ]
