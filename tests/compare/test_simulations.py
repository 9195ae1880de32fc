import random

import pytest

from benchmarks.areas.verdicts import ALLOWED, CASES, share_wrong
from benchmarks.simulated_pairs import World, first_reached, looks, one_look, simulate

# Each case gets about as many pairs as any other. The benchmark has the trials to measure a rate.
_PAIRS_A_CASE = 2_000


@pytest.mark.parametrize(
    "case", [case for case in CASES if case.promised], ids=lambda c: f"{c.mistake}-{c.name}-{c.pairs}-{c.live}"
)
def test_a_verdict_is_wrong_at_most_one_time_in_twenty(case):
    assert share_wrong(case, min(max(_PAIRS_A_CASE // case.pairs, 2), 40), seed=1) <= ALLOWED


@pytest.mark.parametrize(
    ("verdict", "world", "count"), [("reject", World(latency=1.3), 150), ("promote", World(cost=0.5), 300)]
)
def test_continuous_looks_find_a_verdict_when_a_whole_comparison_first_gives_it(verdict, world, count):
    pairs = simulate(world, count, random.Random(1))
    first = next(size for size in looks(count) if one_look(pairs[:size], live=True).verdict == verdict)
    assert first_reached(verdict, pairs) == first
