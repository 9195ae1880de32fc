"""Tests whether the outputs of repeated inputs differ across some moment more than their order in time explains.

The statistic counts the couples of an earlier and a later run of one input whose outputs differ, divided by the input's
number of runs so that no busy input drowns the rest. Its mean and variance under shuffling are those of Friedman and
Rafsky's edge count, and are exact.
"""

import math
import random
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

# The most that is shuffled, so that the time it takes does not grow with the store.
_SHUFFLED_RUNS, _SHUFFLED_PER_INPUT = 1_500, 60
_EXCEEDANCES = 10


class History(NamedTuple):
    """The runs of one input: their places in the order of time, and their outputs as numbers from 0."""

    places: Sequence[int]
    outputs: Sequence[int]

    @property
    def is_telling(self) -> bool:
        """Shuffling changes nothing where all outputs are equal, or all differ."""
        return 1 < len(set(self.outputs)) < len(self.outputs)


class Excess(NamedTuple):
    """How far the statistic is above its mean, its variance, and the most that one input can add to it."""

    amount: float = 0.0
    variance: float = 0.0
    reach: float = 0.0

    @property
    def z(self) -> float:
        return self.amount / math.sqrt(self.variance) if self.variance else 0.0

    @property
    def bound(self) -> float:
        """Bennett's upper bound on the chance of so large an excess."""
        if self.amount <= 0:
            return 1.0
        ratio = self.reach * self.amount / self.variance
        return math.exp(-self.variance / self.reach**2 * ((1 + ratio) * math.log1p(ratio) - ratio))


def p_value(histories: Sequence[History], level: float) -> float:
    """The chance of a change as clear as the clearest here, at any moment, if time made no difference.

    It is only precise enough to say whether it is within `level`.
    """
    cuts = _cuts(histories)
    bound = min([1.0, *(len(cuts) * excess.bound for excess in excesses(histories, cuts))])
    return bound if bound <= level or not cuts else min(bound, _by_shuffling(_thinned(histories), level))


def excesses(histories: Iterable[History], cuts: Sequence[int]) -> list[Excess]:
    """For each cut, which is the place of the first of the later runs."""
    amounts, variances, reaches = ([0.0] * len(cuts) for _ in range(3))
    for places, outputs in histories:
        counts, size = Counter(outputs), len(outputs)
        equal, shape = _equal_couples(outputs, counts), _shape(counts)
        for index, cut in enumerate(cuts):
            mean, variance = _moments(size, earlier := bisect_left(places, cut), *shape)
            if variance:
                amounts[index] += (mean - equal[earlier]) / size
                variances[index] += variance / size**2
                reaches[index] = max(reaches[index], mean / size)
    return list(map(Excess, amounts, variances, reaches, strict=True))


def _cuts(histories: Sequence[History]) -> list[int]:
    """At each eighth of the runs, and ever closer to each end, so that a change of yesterday is seen."""
    places = sorted(place for history in histories for place in history.places)
    size = len(places)
    near = [size >> halvings for halvings in range(4, size.bit_length() - 1)]
    ranks = {*(size * eighth // 8 for eighth in range(1, 8)), *near[:3], *(size - rank for rank in near)}
    return [places[rank] for rank in sorted(ranks) if 0 < rank < size]


def _equal_couples(outputs: Sequence[int], counts: Counter[int]) -> list[int]:
    """For each number of earlier runs, how many couples of an earlier and a later run have the same output."""
    gains, total, totals = {output: count - 1 for output, count in counts.items()}, 0, [0]
    for output in outputs:
        total += gains[output]
        gains[output] -= 2
        totals.append(total)
    return totals


def _shape(counts: Counter[int]) -> tuple[int, int]:
    """The couples of runs with the same output, and the ordered pairs of such couples that share a run."""
    return sum(n * (n - 1) // 2 for n in counts.values()), sum(n * (n - 1) * (n - 2) for n in counts.values())


@lru_cache(maxsize=4096)
def _moments(size: int, earlier: int, couples: int, touching: int) -> tuple[float, float]:
    """The mean and variance of the number of equal couples across a cut, in integers until the last division."""
    later, orders = size - earlier, size * (size - 1)
    across, others = earlier * later, max((size - 2) * (size - 3), 1)
    apart = (couples * (couples - 1) - touching) * 4 * across * (earlier - 1) * (later - 1)
    square, mean = (2 * couples + touching) * across * others + apart, 2 * couples * across
    return mean / orders, (square * orders - mean**2 * others) / (orders**2 * others)


def _thinned(histories: Sequence[History]) -> list[History]:
    """The inputs that can tell most. The choice never looks at the order of outputs, so the test stays exact."""

    def spread(history: History) -> float:
        size = len(history.outputs)
        return _moments(size, size // 2, *_shape(Counter(history.outputs)))[1] / size**2

    steps = ((history, math.ceil(len(history.places) / _SHUFFLED_PER_INPUT)) for history in histories)
    thinned = (History(places[::-step][::-1], outputs[::-step][::-1]) for (places, outputs), step in steps)
    chosen, runs = [], 0
    for history in sorted((history for history in thinned if history.is_telling), key=spread, reverse=True):
        if (runs := runs + len(history.places)) > _SHUFFLED_RUNS:
            break
        chosen.append(history)
    return chosen


def _by_shuffling(histories: Sequence[History], level: float) -> float:
    """Besag and Clifford's test, which stops as soon as enough shuffles are as extreme as the real order."""
    cuts = _cuts(histories)
    deviations = {index: math.sqrt(each.variance) for index, each in enumerate(excesses(histories, cuts))}
    deviations = {index: deviation for index, deviation in deviations.items() if deviation}
    inputs = []
    for places, outputs in histories:
        counts, splits = Counter(outputs), [bisect_left(places, cuts[index]) for index in deviations]
        means = [_moments(len(outputs), split, *_shape(counts))[0] for split in splits]
        inputs.append((list(outputs), counts, splits, means))

    def largest_z() -> float:
        rows = []
        for outputs, counts, splits, means in inputs:
            equal, size = _equal_couples(outputs, counts), len(outputs)
            rows.append([(mean - equal[split]) / size for split, mean in zip(splits, means, strict=True)])
        columns = zip(zip(*rows, strict=True), deviations.values(), strict=True)
        return max((sum(column) / deviation for column, deviation in columns), default=0.0)

    # A fixed seed gives the same store the same answer. The margin keeps rounding from breaking ties.
    chance, real, exceeded, rounds = random.Random(0), largest_z() - 1e-9, 0, round(_EXCEEDANCES / level)
    for done in range(1, rounds):
        for outputs, *_ in inputs:
            chance.shuffle(outputs)
        if (exceeded := exceeded + (largest_z() >= real)) == _EXCEEDANCES:
            return exceeded / done
    return (1 + exceeded) / rounds
