"""Serving with an instant handler, beside LaunchDarkly's two AI SDKs and bare ldclient. One lost event fails it."""

import json
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from statistics import mean
from subprocess import PIPE, Popen
from typing import Any

from benchmarks.harness import ROOT, Row, fastest, peer_python
from tests.support.launchdarkly import StandIn, ai_flag

_WORDS = ("order", "refund", "parcel", "politely", "check", "the", "and", "customer", "within", "days")
_SERVER, _CLASSIC, _FLOOR = "launchdarkly-ai-server", "launchdarkly-server-sdk-ai", "bare ldclient"
_SCRIPTS = {"ldai": "ours", _SERVER: "ai_server", _CLASSIC: "classic", _FLOOR: "floor"}
_LOOKUP = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
_TOOLS = {"lookup": {"name": "lookup", "type": "function", "description": "Find an order.", "parameters": _LOOKUP}}
_RUN_EVENTS = ("$ld:ai:duration", "$ld:ai:generation", "$ld:ai:tokens", "$ld:ai:tool_call")
_INTERFACES = {name: {"interface": name} for name in ("sync", "asyncio", "trio")}
# Bytes of prompt: (variables, turns of history).
_SIZES = {200: (1, 0), 8_000: (10, 10), 80_000: (100, 100)}

Figures = dict[str, float]


class Case:
    """One prompt and one conversation, which every side serves."""

    def __init__(self, size: int, rng: random.Random) -> None:
        def text(length: int) -> str:
            return " ".join(rng.choices(_WORDS, k=length // 7))

        variables, turns = _SIZES[size]
        self._prompt = " ".join(f"{text(size // variables)} {{{{v{number}}}}}" for number in range(variables))
        self._input = {
            "question": text(80),
            "variables": {f"v{number}": text(20) for number in range(variables)},
            "history": [{"role": ("user", "assistant")[turn % 2], "content": text(200)} for turn in range(turns)],
        }

    def serve(self, sides: dict[str, dict[str, Any]], rounds: int = 20, **common: Any) -> dict[str, Figures]:
        """Each side's mean figures. They take turns, so that a change in the machine's speed meets them all."""
        with ExitStack() as stack:
            running = {name: stack.enter_context(self._start(**common | its)) for name, its in sides.items()}
            found = [{name: one_round() for name, one_round in running.items()} for _ in range(rounds + 1)][1:]
        return {name: {key: mean(each[name][key] for each in found) for key in found[0][name]} for name in sides}

    @contextmanager
    def _start(self, side: str = "ldai", shadow: bool = False, **settings: Any) -> Iterator[Callable[[], Figures]]:
        case = {"interface": "sync", "steps": 0, "chunks": 0, "rate": 0, "calls": 500, **settings}
        served = {"model": {"name": "gpt-4o"}, "provider": {"name": "OpenAI"}, "tools": _TOOLS if case["steps"] else {}}
        served["messages"] = [{"role": "system", "content": self._prompt}]
        variations = {"large": served, "small": {**served, "model": {"name": "gpt-4o-mini"}}}
        runs = case["calls"] * (2 if shadow and case["interface"] != "queue" else 1)
        events = runs * (5 + case["steps"] + (side == "ldai" and case["chunks"] > 0))
        python = peer_python(side) if side in (_SERVER, _CLASSIC) else sys.executable

        def one_round() -> Figures:
            print(file=child.stdin, flush=True)
            figures = json.loads(child.stdout.readline())
            lost = events - sum(event.get("key", "").startswith(_RUN_EVENTS) for event in launchdarkly.take_events())
            if lost:
                raise RuntimeError(f"{side} did not deliver {lost:,} of {events:,} events")
            return figures

        with StandIn({"bot": ai_flag("bot", variations, shadows=["small"] * shadow)}) as launchdarkly:
            given = json.dumps({**case, **self._input, "ld_options": launchdarkly.options})
            command = [python, ROOT / f"benchmarks/children/serving_{_SCRIPTS[side]}.py", given]
            with Popen(command, stdin=PIPE, stdout=PIPE, text=True) as child:
                yield one_round


def _row(name: str, size: int | None, found: dict[str, Figures], ours: str, figure: str, *peers: str) -> Row:
    best = min(peers, key=lambda peer: found[peer][figure])
    return Row(
        f"{name}, {figure} CPU", found[ours][figure], "µs", size, best, found[best][figure], found[ours]["memory"]
    )


def _invokes(case: Case, size: int) -> Iterator[Row]:
    shadowed = {"a shadow": {"shadow": True}, "a queued shadow": {"shadow": True, "interface": "queue"}}
    found = case.serve({**{side: {"side": side} for side in (_SERVER, _CLASSIC, _FLOOR)}, **_INTERFACES, **shadowed})
    for figure in ("caller", "process"):
        for interface in _INTERFACES:
            yield _row(f"invoke, {interface}", size, found, interface, figure, _SERVER, _CLASSIC)
        yield _row("invoke, sync, beside the floor", size, found, "sync", figure, _FLOOR)
    for name in shadowed:
        yield _row(f"invoke and {name}", size, found, name, "caller", _SERVER, _CLASSIC)


def _each_more(case: Case, name: str, what: str, sizes: tuple[int, int]) -> Iterator[Row]:
    """What each step or chunk adds to a call that has one."""
    sides = {_SERVER: {"side": _SERVER}, **_INTERFACES}
    cases = {f"{side} {count}": {**its, what: count} for side, its in sides.items() for count in (1, *sizes)}
    found = case.serve(cases, calls=50)
    for size in sizes:
        added = {side: found[f"{side} {size}"].copy() for side in sides}
        for side, figures in added.items():
            figures["caller"] = (figures["caller"] - found[f"{side} 1"]["caller"]) / (size - 1)
        for interface in _INTERFACES:
            yield _row(f"{name}, {interface}", size, added, interface, "caller", _SERVER)


def _paced(case: Case, seconds: int) -> Iterator[Row]:
    """Caches are cold between these calls, as they are in a server."""
    sides = {
        **{side: {"side": side} for side in (_SERVER, _CLASSIC)},
        "invoke": {},
        "invoke and a shadow": {"shadow": True},
    }
    found = case.serve(sides, rounds=3, rate=2_000, calls=2_000 * seconds)
    for name in list(sides)[2:]:
        rate = 2_000 * seconds / found[name]["seconds"]
        yield _row(f"{name}, {rate:,.0f} a second", None, found, name, "caller", _SERVER, _CLASSIC)


def _import() -> Row:
    ours, floor = (
        fastest([sys.executable, "-c", code], repeats=9)
        for code in ("from ldai import Client", "import ldclient, pydantic_core")
    )
    return Row("from ldai import Client", ours.wall_s, "s", None, "import ldclient, pydantic_core", floor.wall_s)


def rows(seed: int, full: bool) -> Iterator[Row]:
    rng = random.Random(seed)
    for size in list(_SIZES)[: 3 if full else 2]:
        yield from _invokes(Case(size, rng), size)
    small = Case(200, rng)
    yield from _each_more(small, "tool-loop step", "steps", (5, 24))
    yield from _each_more(small, "stream chunk", "chunks", (200, 2_000))
    yield from _paced(small, 5 if full else 1)
    yield _import()
