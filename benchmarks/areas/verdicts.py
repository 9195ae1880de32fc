"""How often a verdict is wrong, on seeded simulations and on public data, beside the share that is allowed."""

import itertools
import random
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from benchmarks import outside_pairs
from benchmarks.harness import SHARED, Row
from benchmarks.simulated_pairs import (
    JUDGED,
    NOISY,
    SCORED,
    World,
    first_reached,
    one_look,
    simulate,
    simulate_with_control,
)
from ldai.compare.api import diff

ALLOWED = 5.0
_NO_OPTIONS: dict[str, Any] = {}


class Case(NamedTuple):
    """A world, and the verdict that would be a mistake in it. With `live`, `pairs` is where the looking stops.

    `trials` is for a full run. A case that is not `promised` shows a limit of the method.
    """

    name: str
    world: World
    mistake: str
    pairs: int
    trials: int
    live: bool = False
    users: int = 3_000
    control: bool = False
    options: dict[str, Any] = _NO_OPTIONS
    promised: bool = True

    def errs(self, rng: random.Random) -> bool:
        world = self.world._replace(users=self.users) if self.live else self.world
        pairs, control = (
            simulate_with_control(world, self.pairs, rng) if self.control else (simulate(world, self.pairs, rng), None)
        )
        if self.live:
            return first_reached(self.mistake, pairs, control, **self.options) is not None
        verdict = one_look(pairs, control=control, **self.options).verdict
        return verdict != "reject" if self.mistake == "miss" else verdict == self.mistake


_REWORDED = World(reworded=True)
_AT_THE_MARGIN = {
    "latency +10%": World(latency=1.1),
    "refusals 2%": World(refusals=0.02),
    "cost +10%": World(cost=1.1),
}
CASES = [
    *(
        Case(name, world, "reject", pairs, trials, control=control)
        for name, world, control in (
            ("equal, noisy", NOISY, False),
            ("equal, noisy, a control", NOISY, True),
            ("all reworded", _REWORDED, False),
        )
        for pairs, trials in ((10, 400), (30, 200), (100, 100), (1_000, 20))
    ),
    Case("equal, noisy", NOISY, "reject", 2_000, 60, live=True),
    Case("all reworded", _REWORDED, "reject", 2_000, 60, live=True),
    Case("every tool wrong", World(wrong_tools=1), "miss", 100, 200),
    Case("garbage 30%", World(garbage=0.3), "miss", 100, 200),
    Case("refusals 20%", World(refusals=0.2), "miss", 100, 200),
    Case("empty answers", World(empty=1), "miss", 100, 50),
    Case("empty answers 20%", World(empty=0.2), "miss", 100, 200),
    Case("latency +20%", World(latency=1.2), "miss", 100, 200),
    *(Case(name, world, "promote", 500, 60) for name, world in _AT_THE_MARGIN.items()),
    *(Case(name, world, "promote", 1_500, 40, live=True) for name, world in _AT_THE_MARGIN.items()),
    Case("judge -10 points", World(losses=0.1), "promote", 300, 60, options=JUDGED),
    Case("score -5 points", World(losses=0.05), "promote", 1_500, 40, live=True, options=SCORED),
    Case("1% cost 11 times", World(costly=0.01), "promote", 1_500, 100, live=True),
    Case("1% cost 11 times, no repeat users", World(costly=0.01), "promote", 800, 100, live=True, users=0),
    Case("1% cost 11 times", World(costly=0.01), "promote", 500, 100),
    Case("1% cost 11 times", World(costly=0.01), "promote", 200, 100, promised=False),
    Case("0.5% cost 21 times", World(costly=0.005, dearer=21), "promote", 1_000, 60, live=True, promised=False),
    Case("equal, drifts 30%", World(drift=0.3), "reject", 100, 100, promised=False),
    Case("equal, drifts 30%, a control", World(drift=0.3), "reject", 100, 100, control=True),
]
_MISTAKES = {"reject": "rejected", "promote": "promoted", "miss": "not rejected"}


def share_wrong(case: Case, trials: int, seed: int) -> float:
    """In percent."""
    rng = random.Random(f"{seed}/{case.name}/{case.pairs}")
    return 100 * sum(case.errs(rng) for _ in range(trials)) / trials


def _pairs_to(verdict: str, make: Callable[[], Any], trials: int, **options: Any) -> float:
    return statistics.median(first_reached(verdict, make(), **options) or float("inf") for _ in range(trials))


def _outside() -> Iterator[Row]:
    expected = {"alpaca-13b": "better", "gpt-3.5": "worse", "bard": "unclear"}
    wrong = sum(outside_pairs.vicuna_against(SHARED, name).axes["judge"].status != expected[name] for name in expected)
    yield Row("vicuna80: of 3 statuses, not as known", wrong, "statuses")
    pairings = itertools.combinations(outside_pairs.airline_trials(SHARED), 2)
    rejected = sum(
        diff(old, new, pair_by="task", scores=scores, semantic="lexical").verdict == "reject"
        for (old, new), scores in itertools.product(pairings, (None, outside_pairs.airline_reward))
    )
    yield Row("taubench_airline: of 12 A/A diffs, rejected", rejected, "diffs")
    kept, agreeing = outside_pairs.llmbar_winners(SHARED)
    yield Row("llmbar_mtbench: a winner in both orders", kept, "pairs", None, "known", 174)
    yield Row("llmbar_mtbench: of those, as people chose", agreeing, "pairs", None, "known", 149)


def rows(seed: int, full: bool) -> Iterator[Row]:
    for case in CASES:
        trials = case.trials if full else max(case.trials // 6, 5)
        name = f"{_MISTAKES[case.mistake]}: {case.name}{', live' if case.live else ''}"
        allowed = ("allowed", ALLOWED) if case.promised else ("", None)
        yield Row(name, share_wrong(case, trials, seed), f"% of {trials}", case.pairs, *allowed)
    rng, trials = random.Random(seed), 9 if full else 3
    for name, verdict, world, most, options in (
        ("promote equal answers", "promote", World(), 600, {}),
        ("promote a noisy equal, scored", "promote", NOISY._replace(faults=0.005), 6_000, SCORED),
        ("reject latency +20%", "reject", World(latency=1.2), 600, {}),
        ("reject refusals 10%", "reject", World(refusals=0.1), 600, {}),
    ):
        needed = _pairs_to(verdict, partial(simulate, world, most, rng), trials, **options)
        yield Row(f"median pairs to {name}, live", needed, "pairs")
    if SHARED.is_dir():
        yield from _outside()
