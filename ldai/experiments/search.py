"""Finds the changes that cause a regression: reproduce it, prune the changes, and confirm on fresh replays."""

import math
import statistics
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from ldai.compare.intervals import Interval, Z, interval
from ldai.compare.result import RELATIVE_AXES

Mixture = frozenset[int]
"""The baseline with the changes of these numbers made."""

BATCH = 10
MAX_SAMPLES = 60
MAX_TOGETHER = 4
_NONE: Mixture = frozenset()
_ONE_SIDED = 1.645
# Confirming takes at most two looks, so each may err half as often.
_CONFIRMING = 1.96
_CHANCE = 0.04


class Sample(NamedTuple):
    """One input, named by `unit`, replayed under each of some mixtures. Harms on a relative axis are logarithms."""

    unit: object
    harms: Sequence[Mapping[str, float]]


Sampler = Callable[[Sequence[Mixture], int, int], Sequence[Sample]]
"""Replays each mixture on so many inputs, from the input of some number on. It never gives the same replay twice."""


class Effect(NamedTuple):
    """How much more harm one mixture does than another, on the scale that a comparison reports."""

    axis: str
    estimate: float
    low: float
    high: float
    replays: int


class Reproduced(NamedTuple):
    """The harm of some changes is there again."""

    effect: Effect


class Confirmed(NamedTuple):
    """Changes that do harm together, each with the harm that goes away without it."""

    effects: Mapping[int, Effect]


class Reverted(NamedTuple):
    """The candidate was replayed without `changes`. `left` is the harm that remains, against the baseline."""

    changes: Mixture
    left: Effect | None
    works: bool


class Unexplained(NamedTuple):
    """Why the search ends without another cause."""

    why: Literal["not_reproduced", "few_inputs", "not_confirmed", "spread"]


Finding = Reproduced | Confirmed | Reverted | Unexplained


class _Evidence(NamedTuple):
    """The samples of one trial, read on one axis."""

    samples: Sequence[Sample]
    axis: str
    margin: float
    sign: int = 1
    """-1 where the harm is a fall."""

    @property
    def has_few_inputs(self) -> bool:
        return len({unit for unit, _ in self.samples}) < BATCH

    def harms(self, mixture: int, less: int | None = None, by_input: bool = False) -> list[float]:
        """One mixture's mean harm on each input, less another's.

        With few inputs each replay counts, unless `by_input`. That measures those inputs, and says nothing of others.
        """
        units: dict[object, list[float]] = {}
        by_input = by_input or not self.has_few_inputs
        for number, (unit, harms) in enumerate(self.samples):
            harm, other = harms[mixture].get(self.axis), 0.0 if less is None else harms[less].get(self.axis)
            if harm is not None and other is not None:
                units.setdefault(unit if by_input else number, []).append(self.sign * (harm - other))
        return [statistics.fmean(found) for found in units.values()]

    def bounds(self, mixture: int, less: int | None, z: float) -> Interval:
        return interval(self.harms(mixture, less), floor=self.margin if self.axis in RELATIVE_AXES else 1.0, z=z)

    @property
    def gap(self) -> float:
        return self.bounds(0, 1, Z).estimate

    def shows_harm(self, z: float) -> bool:
        found = self.bounds(0, 1, z)
        return found.low > 0 and found.estimate > self.margin

    def is_beyond_chance(self, less: int = 1, tries: int = 1) -> bool:
        """Whether enough of a few inputs are harmed. A model may answer each repeat alike, so an input counts once."""
        if not self.has_few_inputs:
            return True
        harms = self.harms(0, less, by_input=True)
        if self.axis in RELATIVE_AXES:
            return interval(harms, floor=self.margin).low > 0
        # Two equal configs differ most where each fails on the toss of a coin, which makes two tosses an input.
        return is_rare(len(harms) + math.floor(math.fsum(harms) + 1e-9), 2 * len(harms), tries)

    def effect(self, less: int = 1) -> Effect:
        estimate, low, high = self.bounds(0, less, _CONFIRMING)
        if self.sign < 0:
            estimate, low, high = -estimate, -high, -low
        if self.axis in RELATIVE_AXES:
            estimate, low, high = (math.expm1(min(value, 50)) for value in (estimate, low, high))
        else:
            low, high = max(low, -1.0), min(high, 1.0)
        return Effect(self.axis, estimate, low, high, len(self.samples))


def is_rare(heads: int, tosses: int, tries: int = 1) -> bool:
    """Whether a fair coin seldom gives so many heads, in the best of some tries."""
    ways = sum(math.comb(tosses, count) for count in range(max(heads, 0), tosses + 1))
    return tries * ways / (1 << tosses) <= _CHANCE


def search(changes: int, sample: Sampler, margins: Mapping[str, float]) -> Iterator[Finding]:
    """Yield what is found, as it is found. `margins` has the axes to watch, the most telling first."""
    suspects = frozenset(range(changes))
    harm, samples = _reproduce(suspects, sample, margins)
    if harm is None:
        yield Unexplained("not_reproduced")
        return
    yield Reproduced(harm.effect())
    reverted = _NONE
    while harm:
        if not harm.is_beyond_chance(tries=_ways_to_differ(samples, margins)):
            yield Unexplained("few_inputs")
            return
        kept = _prune(suspects, _Trials(sample, harm).stays)
        effects = _confirm(kept, sample, harm) if kept else {}
        if not 0 < len(effects) <= MAX_TOGETHER:
            yield Unexplained("spread" if effects or not kept else "not_confirmed")
            return
        yield Confirmed(effects)
        strongest = max(effects, key=lambda change: effects[change].estimate)
        reverted, suspects, found = reverted | {strongest}, suspects - {strongest}, harm
        if not suspects:
            # What is left is the baseline, which confirming has just replayed.
            yield Reverted(reverted, None, True)
            return
        # A dearer model is no second cause of wrong answers.
        alike = {axis: m for axis, m in margins.items() if (axis in RELATIVE_AXES) == (found.axis in RELATIVE_AXES)}
        harm, samples = _reproduce(suspects, sample, alike, found)
        left = found._replace(samples=samples)
        yield Reverted(reverted, (harm or left).effect(), not harm and _is_mostly_gone(left, found))


def _ways_to_differ(samples: Sequence[Sample], margins: Mapping[str, float]) -> int:
    """Each axis is one more chance of a fluke, unless it moves on no input, or on the same ones as another."""
    axes = (_Evidence(samples, axis, margin) for axis, margin in margins.items() if axis not in RELATIVE_AXES)
    moved = {tuple(round(harm) for harm in axis.harms(0, 1, by_input=True)) for axis in axes}
    return max(sum(map(any, moved)), 1)


def _batches(sample: Sampler, mixtures: Sequence[Mixture]) -> Iterator[list[Sample]]:
    samples: list[Sample] = []
    for start in range(0, MAX_SAMPLES, BATCH):
        samples = [*samples, *sample(mixtures, start, BATCH)]
        yield samples


def _reproduce(
    suspects: Mixture, sample: Sampler, margins: Mapping[str, float], before: _Evidence | None = None
) -> tuple[_Evidence | None, list[Sample]]:
    """The first axis on which the suspects do harm. After a revert, it stops once the harm of `before` is gone."""
    alone = len(margins) == 1
    for samples in _batches(sample, (suspects, _NONE)):
        gone = before is not None and _is_mostly_gone(before._replace(samples=samples), before)
        last = gone or len(samples) >= MAX_SAMPLES
        for axis, margin in margins.items():
            # Time and cost settle sooner than quality does, and must not hide it.
            if last or alone or axis not in RELATIVE_AXES:
                for sign in (1, -1) if axis == "verbosity" else (1,):
                    evidence = _Evidence(samples, axis, margin, sign)
                    # Confirming may have no unseen input left, so this look alone must keep chance out.
                    if evidence.shows_harm(_CONFIRMING if last and alone and not gone else Z):
                        return evidence, samples
        if gone:
            break
    return None, samples


def _is_mostly_gone(left: _Evidence, before: _Evidence) -> bool:
    return len(left.samples) > BATCH and left.bounds(0, 1, _CONFIRMING).high < max(before.gap / 2, before.margin)


class _Trials:
    """Tells whether some changes alone do more than half of the harm. Every trial uses the same baseline replays."""

    def __init__(self, sample: Sampler, harm: _Evidence) -> None:
        self._sample, self._harm, self._half = sample, harm, harm.gap / 2
        self._baseline = [harms[1] for _, harms in harm.samples]

    def stays(self, changes: Iterable[int]) -> bool:
        for samples in _batches(self._beside_baseline, [frozenset(changes)]):
            found = self._harm._replace(samples=samples).bounds(0, 1, _ONE_SIDED)
            if not found.low <= self._half <= found.high:
                break
        return found.estimate > self._half

    def _beside_baseline(self, mixtures: Sequence[Mixture], start: int, count: int) -> list[Sample]:
        if start == len(self._baseline):
            self._baseline += [harms[0] for _, harms in self._sample([_NONE], start, count)]
        drawn = enumerate(self._sample(mixtures, start, count), start)
        return [Sample(unit, (harms[0], self._baseline[at])) for at, (unit, harms) in drawn]


def _prune(suspects: Mixture, stays: Callable[[Iterable[int]], bool]) -> Mixture | None:
    """The changes that the harm needs, each found by halving; or None if it needs too many."""
    kept, rest = list[int](), sorted(suspects)
    while rest and not (kept and stays(kept)):
        # One more than may be named, since confirming leaves out a change that chance kept.
        if len(kept) > MAX_TOGETHER:
            return None
        # The shortest start of the rest with which the harm stays ends in a change that it needs.
        last = bisect_left(range(1, len(rest)), True, key=lambda size: stays(kept + rest[:size]))
        kept.append(rest[last])
        del rest[last:]
    return frozenset(kept)


def _confirm(kept: Mixture, sample: Sampler, harm: _Evidence) -> dict[int, Effect]:
    """The effect of each change, if the harm needs every one. A second, larger look leaves out the idle ones."""
    size = min(max(math.ceil(20 * statistics.variance(harm.harms(0, 1)) / harm.gap**2), 20), 100)
    # Inputs that the search has not seen come first, since a model may answer a known one just as before.
    for start, count in ((MAX_SAMPLES, size), (MAX_SAMPLES + size, 2 * size)):
        changes = sorted(kept)
        evidence = harm._replace(samples=sample([kept, *(kept - {change} for change in changes)], start, count))
        found = {change: evidence.bounds(0, less, _CONFIRMING) for less, change in enumerate(changes, 1)}
        if all(found[change].low > 0 and evidence.is_beyond_chance(less) for less, change in enumerate(changes, 1)):
            return {change: evidence.effect(less) for less, change in enumerate(changes, 1)}
        strongest = max(bounds.estimate for bounds in found.values())
        kept = frozenset(change for change in changes if found[change].estimate > max(strongest / 3, 0))
        if not kept:
            break
    return {}
