"""Served p99 at 100 requests a second, open loop, through the OpenAI SDK to a model that takes 200 ms.

Events go to a stand-in for LaunchDarkly, and runs to SQLite. The goal is a ratio of 0.95 or more.
"""

import json
import random
import statistics
import sys
import tempfile
from collections.abc import Iterator

from benchmarks.harness import ROOT, Row, timed
from tests.support.launchdarkly import StandIn
from tests.support.scripted_model import ScriptedModel
from tests.support.serving import KEY, shadowed

RATE = 100
CANDIDATES = {"no shadow": None, "every request shadowed": "takes-200", "every shadow hangs": "hangs"}


def measure(face: str, candidate: str | None, seconds: int, seed: int) -> tuple[float, float, float]:
    """The p99 and the process's CPU for one request, in milliseconds, and the peak memory."""
    flags = {KEY: shadowed(candidate, "takes-200")}
    with StandIn(flags) as ld, ScriptedModel() as model, tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, ROOT / "benchmarks/children/open_loop.py", face, *map(str, (RATE, seconds, seed))]
        ran = timed(command, {**ld.environment, **model.environment, "LDAI_DB": f"{folder}/runs.db"})
    found = json.loads(ran.out)
    latencies, fates = found["latencies"], found["fates"]
    counted = fates["completed"] if candidate == "takes-200" else sum(fates.values())
    if candidate and counted < len(latencies):
        raise RuntimeError(f"{len(latencies)} requests were served, and their shadows ended as {fates}")
    return statistics.quantiles(latencies, n=100)[98] * 1000, found["cpu"] * 1000, ran.memory_mb


def rows(seed: int, full: bool) -> Iterator[Row]:
    seconds = 28 if full else 10
    for face in ("sync", "async") if full else ("sync",):
        order = random.Random(seed).sample(list(CANDIDATES), len(CANDIDATES))
        found = {name: measure(face, CANDIDATES[name], seconds, seed) for name in order}
        for name in list(CANDIDATES)[1:]:
            p99, _, memory = found[name]
            yield Row(f"p99, {face}, {name}", p99, "ms", RATE * seconds, "no shadow", found["no shadow"][0], memory)
        for name in CANDIDATES:
            yield Row(f"CPU a request, {face}, {name}", found[name][1], "ms", RATE * seconds)
