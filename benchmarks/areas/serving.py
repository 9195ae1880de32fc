"""Serving with an instant handler, beside LaunchDarkly's two AI SDKs and bare ldclient. Every event is delivered."""

import json
import random
import sys
from collections.abc import Iterator
from typing import Any

from benchmarks.harness import ROOT, Row, fastest, peer_python, timed
from tests.support.launchdarkly import StandIn, ai_flag

_WORDS = ("order", "refund", "parcel", "politely", "check", "the", "and", "customer", "within", "days")
_SERVER, _CLASSIC, _FLOOR = "launchdarkly-ai-server", "launchdarkly-server-sdk-ai", "bare ldclient"
_SCRIPTS = {"ldai": "ours", _SERVER: "ai_server", _CLASSIC: "classic", _FLOOR: "floor"}
_LOOKUP = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
_TOOLS = {"lookup": {"name": "lookup", "type": "function", "description": "Find an order.", "parameters": _LOOKUP}}
_RUN_EVENTS = ("$ld:ai:duration", "$ld:ai:generation", "$ld:ai:tokens", "$ld:ai:tool_call")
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

    def serve(self, side: str, shadow: bool = False, **settings: Any) -> Figures:
        """CPU microseconds a call for the caller and the process, and how many of the runs' events never arrived."""
        case = {"interface": "sync", "steps": 0, "chunks": 0, "rate": 0, "calls": 500, "rounds": 8, **settings}
        served = {"model": {"name": "gpt-4o"}, "provider": {"name": "OpenAI"}}
        served |= {"messages": [{"role": "system", "content": self._prompt}]} | (
            {"tools": _TOOLS} if case["steps"] else {}
        )
        variations = {"large": served, "small": {**served, "model": {"name": "gpt-4o-mini"}}}
        python = peer_python(side) if side in (_SERVER, _CLASSIC) else sys.executable
        with StandIn({"bot": ai_flag("bot", variations, shadows=["small"] * shadow)}) as launchdarkly:
            given = json.dumps({**case, **self._input, "ld_options": launchdarkly.options})
            ran = timed([python, ROOT / f"benchmarks/children/serving_{_SCRIPTS[side]}.py", given])
            arrived = sum(event["key"].startswith(_RUN_EVENTS) for event in launchdarkly.tracked())
        if ran.code:
            raise RuntimeError(f"{side} exited {ran.code}")
        runs = case["calls"] * case["rounds"] * (2 if shadow and case["interface"] != "queue" else 1)
        lost = runs * (5 + case["steps"] + (side == "ldai" and case["chunks"] > 0)) - arrived
        if lost and not case["rate"]:
            raise RuntimeError(f"{side} did not deliver {lost:,} events")
        return {**json.loads(ran.out.splitlines()[-1]), "lost": lost, "memory": ran.memory_mb}


def _row(name: str, size: int | None, ours: Figures, peers: dict[str, Figures], figure: str = "caller") -> Row:
    best = min(peers, key=lambda peer: peers[peer][figure])
    return Row(f"{name}, {figure} CPU", ours[figure], "µs", size, best, peers[best][figure], ours["memory"])


def _invokes(case: Case, size: int) -> Iterator[Row]:
    peers = {peer: case.serve(peer) for peer in (_SERVER, _CLASSIC)}
    for interface in ("sync", "asyncio", "trio"):
        ours = case.serve("ldai", interface=interface)
        yield _row(f"invoke, {interface}", size, ours, peers)
        yield _row(f"invoke, {interface}", size, ours, peers, "process")
        if interface == "sync":
            yield _row("invoke, sync, beside the floor", size, ours, {_FLOOR: case.serve(_FLOOR)}, "process")
    yield _row("invoke and a shadow", size, case.serve("ldai", shadow=True), peers)
    yield _row("invoke and a queued shadow", size, case.serve("ldai", shadow=True, interface="queue"), peers)


def _each_more(case: Case, side: str, what: str, few: int, many: int, **settings: Any) -> Figures:
    less, more = (case.serve(side, calls=200, **{what: count}, **settings) for count in (few, many))
    return {**more, **{figure: (more[figure] - less[figure]) / (many - few) for figure in ("caller", "process")}}


def _steps_and_chunks(case: Case) -> Iterator[Row]:
    for name, what, few, sizes in (("tool-loop step", "steps", 1, (3, 21)), ("stream chunk", "chunks", 1, (100, 1000))):
        for many in sizes:
            peer = {_SERVER: _each_more(case, _SERVER, what, few, many)}
            for interface in ("sync", "asyncio", "trio"):
                ours = _each_more(case, "ldai", what, few, many, interface=interface)
                yield _row(f"{name}, {interface}", many, ours, peer)


def _paced(case: Case, seconds: int) -> Iterator[Row]:
    pace = {"rate": 2_000, "calls": 2_000 * seconds, "rounds": 2}
    peer, ours = {_SERVER: case.serve(_SERVER, **pace)}, case.serve("ldai", shadow=True, **pace)
    yield _row("invoke at 2,000 a second", None, case.serve("ldai", **pace), peer)
    yield _row("invoke and a shadow at 2,000 a second", None, ours, peer)
    yield Row(f"events lost with shadows at {ours['rate']:,.0f} a second", ours["lost"], "events", 4_000 * seconds)


def _import() -> Row:
    ours, floor = (
        fastest([sys.executable, "-c", code], repeats=9)
        for code in ("from ldai import Client", "import ldclient, pydantic")
    )
    return Row("from ldai import Client", ours.wall_s, "s", None, "import ldclient, pydantic", floor.wall_s)


def rows(seed: int, full: bool) -> Iterator[Row]:
    rng = random.Random(seed)
    for size in list(_SIZES)[: 3 if full else 2]:
        yield from _invokes(Case(size, rng), size)
    small = Case(200, rng)
    yield from _steps_and_chunks(small)
    yield from _paced(small, 10 if full else 2)
    yield _import()
