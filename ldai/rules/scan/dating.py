"""Finds the moment at which the outputs most likely changed."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from math import exp, log

from ldai.rules.scan.significance import History

_PRIOR = 0.5
_ONE_OFF = -1


def first_changed(histories: Sequence[History]) -> int:
    """The place of the first run after the change.

    Some share of the inputs have one distribution of outputs before that run and another from it on. Every moment is
    tried with a few shares, since the inputs that did not change would otherwise pull the date to one end.
    """
    evidence = [list(accumulate(_gains(history.outputs), initial=0.0)) for history in histories]
    places = sorted(place for history in histories for place in history.places)
    best = []
    for share in (0.9 / 8**step for step in range((len(histories).bit_length() + 4) // 3)):
        gains: dict[int, float] = {}
        for history, ratios in zip(histories, evidence, strict=True):
            mixed = (_mixed(ratio, share) for ratio in ratios)
            gains.update(zip(history.places, (new - old for old, new in pairwise(mixed)), strict=True))
        best.append(max(zip(accumulate(gains[place] for place in places), places[1:], strict=False)))
    return max(best)[1]


def _gains(outputs: Sequence[int]) -> Iterator[float]:
    """What moving each run in turn to the earlier side adds to the log-likelihood, under Jeffreys' prior."""
    counts = Counter(outputs)
    later = Counter(merged := [output if counts[output] > 1 else _ONE_OFF for output in outputs])
    earlier: dict[int, int] = defaultdict(int)
    spare = _PRIOR * len(later)
    for moved, output in enumerate(merged):
        later[output] -= 1
        before = (earlier[output] + _PRIOR) / (moved + spare)
        after = (later[output] + _PRIOR) / (len(merged) - moved - 1 + spare)
        yield log(before / after)
        earlier[output] += 1


def _mixed(ratio: float, share: float) -> float:
    """log(1 - share + share * exp(ratio)), without overflow."""
    return ratio + log(share + (1 - share) * exp(-ratio)) if ratio > 0 else log(1 - share + share * exp(ratio))
