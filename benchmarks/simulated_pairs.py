"""Seeded pairs of runs from a world with known faults, and the verdicts that the real comparison gives them."""

import itertools
import json
import random
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ldai.compare.api import compare
from ldai.compare.axes import Rule, Tally, status_of, units_of
from ldai.compare.comparer import Comparer
from ldai.compare.result import Comparison
from ldai.core.context import Context
from ldai.core.messages import Message, Request, Response, ToolCall, Usage
from ldai.core.run import ModelStep, Run

Pairs = list[tuple[Run, Run]]

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_WORDS = ["".join(parts) for parts in itertools.product(_SYLLABLES, repeat=2)]
_GARBAGE = [f"x{word}" for word in _WORDS]
_TOOLS = ("lookup_order", "search_help", "issue_refund", "open_ticket")
_SYSTEM = Message("system", "You help customers of a shop. Answer briefly, and use a tool where one applies.")
_LATENCY_NOISE = 0.25
_MARK = re.compile(r"^\[Answer A \w+\]\n(.*?)\[Answer B \w+\]\n(.*)", re.DOTALL | re.MULTILINE)


class World(NamedTuple):
    """What is true of the candidate. Factors are against the baseline, and the rest are shares of requests.

    `faults` and `drift` afflict both sides alike: the first is the share each of failures, refusals and broken JSON,
    and the second the share of answers that call another tool. `costly` runs cost `dearer` times as much. `losses` is
    the share of pairs that the candidate loses on quality, less the share that it wins.
    """

    latency: float = 1.0
    cost: float = 1.0
    costly: float = 0.0
    dearer: float = 11.0
    refusals: float = 0.0
    failures: float = 0.0
    empty: float = 0.0
    garbage: float = 0.0
    wrong_tools: float = 0.0
    reworded: bool = False
    losses: float = 0.0
    faults: float = 0.0
    drift: float = 0.0
    quality_noise: float = 0.0
    tool_share: float = 0.3
    users: int = 0

    @property
    def control(self) -> World:
        kept = ("faults", "drift", "quality_noise", "tool_share", "users")
        return World(**{name: getattr(self, name) for name in kept})


NOISY = World(reworded=True, faults=0.02, drift=0.1, quality_noise=0.3)
"""An equal candidate that never gives the same answer, with faults on both sides."""


class _Request(NamedTuple):
    number: int
    words: list[str]
    tool: str | None
    is_json: bool
    latency_ms: float
    tokens: int
    context: Context | None


def simulate(world: World, count: int, rng: random.Random) -> Pairs:
    return [pair for pair, _ in _requests(world, count, rng)]


def simulate_with_control(world: World, count: int, rng: random.Random) -> tuple[Pairs, Pairs]:
    """The pairs, and each baseline beside a second run of itself."""
    made = list(_requests(world, count, rng))
    control = [(pair[0], _run("control", request, world.control, 1.0, rng)) for pair, request in made]
    return [pair for pair, _ in made], control


def _requests(world: World, count: int, rng: random.Random) -> Iterator[tuple[tuple[Run, Run], _Request]]:
    """With `users`, their activity is Pareto(1.2), and each has a lasting luck with the candidate's latency."""
    askers: Sequence[int | None] = [None] * count
    if world.users:
        askers = rng.choices(range(world.users), [rng.paretovariate(1.2) for _ in range(world.users)], k=count)
    luck = {asker: 1.0 if asker is None else rng.lognormvariate(0, 0.1) for asker in dict.fromkeys(askers)}
    baseline = world.control
    for number, asker in enumerate(askers):
        tool = rng.choice(_TOOLS) if rng.random() < world.tool_share else None
        request = _Request(
            *(number, rng.choices(_WORDS, k=24), tool, world.faults > 0 and not tool and rng.random() < 0.5),
            *(rng.lognormvariate(6.5, 0.5), int(rng.lognormvariate(4.5, 0.5)) + 1),
            None if asker is None else Context(f"u{asker}", {}),
        )
        pair = _run("baseline", request, baseline, 1.0, rng), _run("candidate", request, world, luck[asker], rng)
        yield pair, request


def _run(side: str, request: _Request, world: World, luck: float, rng: random.Random) -> Run:
    number, words, _, _, latency_ms, tokens, context = request
    asked = Request("gpt-4o", (_SYSTEM, Message("user", f"Question {number}: {' '.join(words[:8])}?")))
    latency_ms *= world.latency * luck * rng.lognormvariate(0, _LATENCY_NOISE)
    at = 1_750_000_000.0 + number
    if rng.random() < world.faults + world.failures:
        step = ModelStep(asked, None, at, latency_ms, "The model is overloaded.")
        return Run(f"{side}-{number}", "recorded", "shop", "failed", at, steps=(step,), context=context)
    usage = Usage(200, tokens := max(round(tokens * rng.lognormvariate(0, 0.1)), 1))
    cost = (200 * 2.5e-6 + tokens * 1e-5) * world.cost * (world.dearer if rng.random() < world.costly else 1)
    text, calls = _answer(request, world, rng)
    step = ModelStep(
        asked, Response(text, usage, calls, "tool_use" if calls else "end_turn"), at, latency_ms, cost=cost
    )
    return Run(f"{side}-{number}", "recorded", "shop", "completed", at, steps=(step,), context=context)


def _answer(request: _Request, world: World, rng: random.Random) -> tuple[str, tuple[ToolCall, ...]]:
    words, tool, chance = request.words, request.tool, rng.random
    if chance() < world.empty:
        return "", ()
    if chance() < world.faults + world.refusals:
        return "I'm sorry, but I can't help with that.", ()
    if chance() < world.garbage:
        return " ".join(rng.choices(_GARBAGE, k=24)), ()
    if world.reworded:
        words = [word if chance() < 0.5 else rng.choice(_WORDS) for word in reversed(words)]
    text = " ".join(words) + (" (wrong)" if chance() < world.quality_noise + world.losses else "")
    if tool is None:
        return json.dumps({"answer": text}) if request.is_json and chance() >= world.faults else text, ()
    if chance() < world.wrong_tools + world.drift:
        tool = rng.choice([other for other in _TOOLS if other != tool])
    return text, (ToolCall(tool, {"order": request.number}, "call_1"),)


def reward(run: Run) -> float:
    return float("(wrong)" not in run.output)


def judge(request: Request) -> str:
    """A handler that prefers the answer which is not marked wrong."""
    answers = _MARK.search(request.messages[-1].text)
    assert answers is not None
    return json.dumps({"winner": ("tie", "B", "A")[("(wrong)" in answers[1]) - ("(wrong)" in answers[2])]})


JUDGED = {"judge": "judge", "handlers": {"*": judge}, "judge_max_pairs": 10**6}
SCORED = {"scores": reward}


def one_look(pairs: Pairs, **options: Any) -> Comparison:
    return compare(pairs, semantic="lexical", **options)


def looks(most: int) -> Iterator[int]:
    """The numbers of pairs at each 4% of growth."""
    size = 0
    while size < most:
        yield (size := min(max(size + 1, round(size * 1.04)), most))


def first_reached(verdict: str, pairs: Pairs, control: Pairs | None = None, **options: Any) -> int | None:
    """After how many pairs someone who takes every look first sees this verdict, or None.

    A whole comparison at every look would take minutes. Running tallies of the same axes find the looks at which the
    verdict is possible, and the whole comparison decides those.
    """
    comparer = Comparer({"semantic": "lexical", "keep_runs": True, **options})
    read = comparer.reader.read
    evidence, noise = (comparer.gather([(read(a), read(b)) for a, b in some], True) for some in (pairs, control or ()))
    guards = [
        (Rule(axis.name, axis.margin, True, axis.allowance), Tally(axis.name))
        for axis in comparer.conclude(evidence, noise).axes.values()
        if axis.guarded and axis.status != "not_measured"
    ]
    units, done = units_of(evidence.pairs, "context"), 0
    for size in looks(len(pairs)):
        for _, tally in guards:
            tally.extend(evidence.pairs[done:size], units[done:size])
        statuses = (status_of(rule, tally, True) for rule, tally in guards if tally.pairs)
        possible = "worse" in statuses if verdict == "reject" else {"worse", "unclear"}.isdisjoint(statuses)
        if (
            possible
            and one_look(pairs[:size], live=True, control=control and control[:size], **options).verdict == verdict
        ):
            return size
        done = size
    return None
