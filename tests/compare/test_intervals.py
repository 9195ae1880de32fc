import math
import random

import pytest
from hypothesis import given, strategies as st

from ldai.compare.intervals import interval, spread


def written_out(harms, weights, floor, live):
    """The method's formula, term by term."""
    n, z = len(harms), 2.576
    estimate = sum(harms) / sum(weights)
    left_out = [(sum(harms) - harm) / (sum(weights) - weight) for harm, weight in zip(harms, weights, strict=True)]
    variance = sum((value - estimate) ** 2 for value in left_out) * (n - 1) / n + 2 * floor**2 / (n * (n - 1))
    if live:
        z = math.sqrt((1 + 25 / n) * math.log((1 + n / 25) / 0.01**2))
    half = math.sqrt((n - 1) * math.expm1(z**2 * (n - 2.5) / (n - 2) ** 2) * variance)
    return estimate, estimate - half, estimate + half


@given(st.lists(st.tuples(st.floats(-5, 5), st.floats(0.1, 5)), min_size=5, max_size=40), st.booleans())
def test_the_interval_is_a_jackknife_with_a_floor(units, live):
    harms, weights = zip(*units, strict=True)
    assert interval(harms, weights, 0.1, live) == pytest.approx(written_out(harms, weights, 0.1, live), abs=1e-6)
    assert interval(harms, live=live) == pytest.approx(written_out(harms, [1] * len(harms), 1, live), abs=1e-6)


def test_no_errors_in_thirty_is_not_certainty():
    assert interval([0.0] * 30) == pytest.approx((0, -0.13, 0.13), abs=0.005)


def test_under_five_units_there_is_no_interval():
    assert interval([1.0] * 4) == (1, -math.inf, math.inf)


def test_a_total_that_rests_on_one_unit_has_no_interval():
    assert interval([1, 0, 0, 0, 0, 0], [2, 0, 0, 0, 0, 0]) == (0.5, -math.inf, math.inf)


def test_a_few_large_costs_raise_only_the_upper_bound():
    rng = random.Random(1)
    found = spread([rng.gauss(0, 0.1) for _ in range(498)] + [10, 10], [1.0] * 500)
    plain, skewed = found.interval(0.1), found.interval(0.1, skewed=True)
    assert skewed[:2] == plain[:2]
    assert skewed.high - skewed.estimate > 2 * (plain.high - plain.estimate)
