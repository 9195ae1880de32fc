"""`ldai diff` beside shadow-diff, and `ldai report`, the judge, scores and embeddings beside their floors."""

import json
import random
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import ROOT, Row, Timed, peer_python, timed
from benchmarks.simulated_pairs import JUDGED, World, one_look, simulate
from ldai.compare.alignment import tool_arg_delta, trajectory_distance
from ldai.compare.api import report
from ldai.compare.score_files import read_scores
from ldai.core.shadow import ShadowLink
from ldai.store.database import Store

_SIDES = ("baseline.agentlog", "candidate.agentlog")


def _cpu_s(action: Callable[[], object]) -> float:
    start = time.process_time()
    action()
    return time.process_time() - start


def _diff(folder: Path, size: int, *options: str) -> Timed:
    # An installed package has its bytecode, and a checkout may be told to write none.
    compiled = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    ran = timed([sys.executable, "-m", "ldai", "diff", *(folder / side for side in _SIDES), *options], compiled)
    if ran.code > 1 or f"{size:,} pairs" not in ran.out:
        raise RuntimeError(f"ldai diff exited {ran.code} without comparing {size:,} pairs")
    return ran


def _peer_cpu_s(folder: Path) -> float:
    ran = timed([peer_python("shadow-diff").with_name("shadow"), "diff", *(folder / side for side in _SIDES)])
    if ran.code:
        raise RuntimeError(f"shadow diff exited {ran.code}")
    return ran.cpu_s


def _diffs(folder: Path, seed: int, full: bool) -> Iterator[Row]:
    for size in (100, 1_000, 10_000, 100_000) if full else (100, 1_000, 10_000):
        timed([sys.executable, "-m", "benchmarks.children.compare_traces", folder, str(size), str(seed)], cwd=ROOT)
        ours = min(_diff(folder, size, "--semantic", "lexical") for _ in range(2 if size <= 10_000 else 1))
        peer = ("shadow-diff", _peer_cpu_s(folder)) if size <= (10_000 if full else 100) else ("", None)
        yield Row("ldai diff", ours.cpu_s, "CPU s", size, *peer, ours.memory_mb)
        if size <= 1_000:
            embedded = min(_diff(folder, size, "--semantic", "embeddings") for _ in range(2 if size == 100 else 1))
            yield Row("ldai diff, embeddings", embedded.cpu_s, "CPU s", size, "lexical", ours.cpu_s, embedded.memory_mb)


def _in_process(folder: Path, size: int, rng: random.Random) -> Iterator[Row]:
    pairs = simulate(World(reworded=True, users=size), size, rng)
    with Store(folder / f"{size}.db") as store:
        link = ShadowLink("s1")
        store.write(
            run for old, new in pairs for run in (old, new._replace(kind="shadow", parent_id=old.id, shadow=link))
        )
        reading = _cpu_s(lambda: sum(1 for _ in store.shadow_pairs()))
        yield Row("ldai.report", _cpu_s(lambda: report(store, semantic="lexical")), "CPU s", size, "reading", reading)
    few = pairs[: size // 10]
    judging = _cpu_s(lambda: one_look(few, **JUDGED)) - _cpu_s(lambda: one_look(few))
    yield Row("judge, with a handler that answers at once", judging * 1000, "CPU ms", len(few))
    lines = [json.dumps({"run_id": run.id, "score": rng.random()}) for pair in pairs for run in pair]
    (scores := folder / "scores.jsonl").write_text("\n".join(lines))
    parsing = _cpu_s(lambda: list(map(json.loads, lines))) * 1000
    yield Row("read scores", _cpu_s(lambda: read_scores(scores)) * 1000, "CPU ms", len(lines), "json.loads", parsing)
    a, b = ([f"tool_{rng.randrange(20)}" for _ in range(size)] for _ in range(2))
    trajectory_distance(a[:50], b[:50])
    yield Row("trajectory_distance", _cpu_s(lambda: trajectory_distance(a, b)) * 1000, "CPU ms", size)
    yield Row("tool_arg_delta", _cpu_s(lambda: tool_arg_delta({"items": a}, {"items": b})) * 1000, "CPU ms", size)


def rows(seed: int, full: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        yield from _diffs(Path(name), seed, full)
        for size in (1_000, 10_000):
            yield from _in_process(Path(name), size, random.Random(seed))
