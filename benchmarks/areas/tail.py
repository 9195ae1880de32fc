"""Served p99 at 25 and 100 requests a second, open loop, through the OpenAI SDK to a model that takes 200 ms.

Events go to a stand-in for LaunchDarkly, and runs to SQLite. The goal is a ratio of 0.95 or more.
"""

import json
import random
import statistics
import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from benchmarks.harness import ROOT, Row, timed
from tests.support.launchdarkly import StandIn
from tests.support.scripted_model import ScriptedModel
from tests.support.serving import KEY, shadowed

RATES = (25, 100)
CANDIDATES = {"no shadow": None, "every request shadowed": "takes-200", "every shadow hangs": "hangs"}


class Tail(NamedTuple):
    p50_ms: float
    p99_ms: float
    cpu_ms: float
    memory_mb: float
    fates: dict[str, int]


def measure(face: str, candidate: str | None, rate: int, seconds: int, seed: int) -> Tail:
    flags = {KEY: shadowed(candidate, "takes-200")}
    with StandIn(flags) as ld, ScriptedModel() as model, tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, ROOT / "benchmarks/children/open_loop.py", face, *map(str, (rate, seconds, seed))]
        ran = timed(command, {**ld.environment, **model.environment, "LDAI_DB": f"{folder}/runs.db"})
    found = json.loads(ran.out)
    latencies, fates = found["latencies"], found["fates"]
    if candidate and sum(fates.values()) < len(latencies):
        raise RuntimeError(f"{len(latencies)} requests were served, and their shadows ended as {fates}")
    cuts = statistics.quantiles(latencies, n=100)
    return Tail(cuts[49] * 1000, cuts[98] * 1000, found["cpu"] * 1000, ran.memory_mb, fates)


def rows(seed: int, full: bool) -> Iterator[Row]:
    seconds = 30 if full else 15
    for face, rate in product(("sync", "async") if full else ("sync",), RATES):
        order = random.Random(seed).sample(list(CANDIDATES), len(CANDIDATES))
        found = {name: measure(face, CANDIDATES[name], rate, seconds, seed) for name in order}
        setting, none, shadowed_all = f"{face}, {rate}/s", found["no shadow"], found["every request shadowed"]
        for name in list(CANDIDATES)[1:]:
            tail = found[name]
            yield Row(f"p50, {setting}, {name}", tail.p50_ms, "ms", None, "no shadow", none.p50_ms)
            yield Row(f"p99, {setting}, {name}", tail.p99_ms, "ms", None, "no shadow", none.p99_ms, tail.memory_mb)
        # Short of CPU, shadows give way, and those still queued at the end are cancelled.
        completed = shadowed_all.fates["completed"] / sum(shadowed_all.fates.values())
        yield Row(f"shadows completed, {setting}", completed * 100, "%")
        for name in CANDIDATES:
            yield Row(f"CPU a request, {setting}, {name}", found[name].cpu_ms, "ms")
