"""Served p99 at 100 requests a second, open loop, through the OpenAI SDK to a model that takes 200 ms.

Events go to a stand-in for LaunchDarkly, and runs to SQLite. The serving process has one core, and the model and the
stand-in another. The sides take turns, and each one's requests count together. The goal is a ratio of 0.95 or more.
"""

import json
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from subprocess import PIPE, Popen
from typing import Any, NamedTuple

from benchmarks.harness import ROOT, Row
from ldai import Store
from ldai.background.collector import MOST_OBJECTS
from tests.support.launchdarkly import StandIn
from tests.support.serving import KEY, shadowed

_CHILDREN = ROOT / "benchmarks/children"
_ROUND_SECONDS = 5
NONE, TUNED, ALL, HUNG = "no shadow", "no shadow, rare collections", "all shadowed", "all shadows hang"
# Shadows raise the collector's threshold. The second side shows how much of their result is owed to that.
_SIDES = {NONE: (None,), TUNED: (None, str(MOST_OBJECTS)), ALL: ("answers",), HUNG: ("hangs",)}


class Tail(NamedTuple):
    p50_ms: float
    p99_ms: float
    cpu_ms: float
    memory_mb: float
    kept_up: float

    @classmethod
    def of(cls, rounds: list[dict[str, Any]]) -> Tail:
        cuts = statistics.quantiles([each * 1000 for turn in rounds for each in turn["latencies"]], n=100)
        requests, cpu, kept_up = (sum(turn[name] for turn in rounds) for name in ("requests", "cpu", "kept_up"))
        return cls(cuts[49], cuts[98], cpu / requests * 1000, rounds[-1]["memory"], kept_up / requests)


@contextmanager
def _model() -> Iterator[str]:
    with Popen([sys.executable, _CHILDREN / "steady_model.py"], stdout=PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


@contextmanager
def _side(face: str, core: int, url: str, candidate: str | None, *threshold: str) -> Iterator[Callable[..., Any]]:
    def one_round(*request: int) -> Any:
        print(*request, file=child.stdin, flush=True)
        return json.loads(child.stdout.readline())

    with StandIn({KEY: shadowed(candidate, "primary")}) as ld, tempfile.TemporaryDirectory() as folder:
        ours = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "none", "LDAI_DB": f"{folder}/runs.db"}
        Store(ours["LDAI_DB"]).write([])
        command = ["taskset", "-c", str(core), sys.executable, _CHILDREN / "open_loop.py", face, *threshold]
        with Popen(command, stdin=PIPE, stdout=PIPE, text=True, env=os.environ | ld.environment | ours) as child:
            one_round(20, 1, 0)
            yield one_round


def measure(face: str, core: int, rate: int, rounds: int, seed: int) -> dict[str, Tail]:
    with _model() as url, ExitStack() as stack:
        sides = {name: stack.enter_context(_side(face, core, url, *its)) for name, its in _SIDES.items()}
        found = [
            {name: one_round(rate, _ROUND_SECONDS, seed + number) for name, one_round in sides.items()}
            for number in range(rounds)
        ]
    return {name: Tail.of([turn[name] for turn in found]) for name in sides}


def rows(seed: int, full: bool) -> Iterator[Row]:
    *others, core = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, others or [core])
    for face, rate in (("sync", 100), ("async", 100), ("sync", 25)) if full else (("sync", 100),):
        found, setting = measure(face, core, rate, 8 if full else 5, seed), f"{face}, {rate}/s"
        for name in (ALL, HUNG):
            tail = found[name]
            yield Row(f"p50, {setting}, {name}", tail.p50_ms, "ms", None, NONE, found[NONE].p50_ms)
            for other in (NONE, TUNED):
                yield Row(f"p99, {setting}, {name}", tail.p99_ms, "ms", None, other, found[other].p99_ms)
        yield Row(f"shadows that kept up, {setting}", found[ALL].kept_up * 100, "%")
        for name, tail in found.items():
            yield Row(f"CPU a request, {setting}, {name}", tail.cpu_ms, "ms", memory_mb=tail.memory_mb)
