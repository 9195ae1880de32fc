"""The store: redaction, prices, sustained writing, reading back, and the commands on a small and a large store."""

import random
import sys
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import genai_prices

from benchmarks.children.store_traffic import prose, traffic
from benchmarks.harness import ROOT, Row, child_json, fastest, peer_python, timed
from ldai.core.messages import Usage
from ldai.core.prices import Prices
from ldai.core.redaction import redact
from ldai.store.database import Store
from tests.support.postgres import find_binaries, running_postgres

CHILDREN = ROOT / "benchmarks/children"
RATE = 5000
WEEK = 7 * 86_400


def rows(seed: int, full: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield from _redaction(seed, folder)
        yield _pricing()
        yield from _sustained(seed, str(folder / "steady.db"), "SQLite", 60 if full else 9)
        if find_binaries():
            with running_postgres() as server:
                yield from _sustained(seed, server.new_database(), "PostgreSQL", 6)
        yield from _writing(seed, folder)
        for size in (1000, 1_000_000 if full else 20_000):
            yield from _commands(seed, folder / f"{size}.db", size)


def _microseconds(action: Callable[[], object], number: int) -> float:
    return min(timeit.repeat(action, number=number, repeat=5)) / number * 1e6


def _redaction(seed: int, folder: Path) -> Iterator[Row]:
    for size in (2000, 20_000):
        text = f"{prose(random.Random(seed), size)} Write to ada@example.com."
        (folder / "text").write_text(text)
        theirs = child_json(peer_python("shadow-diff"), CHILDREN / "store_peer_redaction.py", folder / "text")
        yield Row(
            "redact prose with one email",
            _microseconds(lambda t=text: redact(t), 20),
            "µs",
            size,
            "shadow-diff",
            theirs,
        )
    for size in (20_000, 200_000):
        digits = "4000 " * (size // 5)
        yield Row("redact digits that are no card", _microseconds(lambda t=digits: redact(t), 1) / 1000, "ms", size)


def _pricing() -> Row:
    prices, usage = Prices(), genai_prices.Usage(input_tokens=1000, output_tokens=100, cache_read_tokens=900)
    ours = _microseconds(lambda: prices.cost("gpt-4o", Usage(1000, 100, 900), "openai"), 500)
    theirs = _microseconds(lambda: genai_prices.calc_price(usage, "gpt-4o", provider_id="openai"), 500)
    return Row("price a call", ours, "µs", None, "genai-prices", theirs)


def _sustained(seed: int, target: str, database: str, seconds: int) -> Iterator[Row]:
    sent = seconds * RATE
    got = child_json(sys.executable, CHILDREN / "store_traffic.py", target, seed, seconds, RATE)
    with Store(target) as store:
        stored = store.database.rows("SELECT count(*) FROM ldai_runs WHERE status = 'completed'")[0][0]
    name = f"{database}, {RATE:,} runs/s for {seconds} s"
    yield Row(f"{name}: not stored", sent + 1 - stored, "runs", sent)
    yield Row(f"{name}: last commit", got["seconds"], "s", sent, "offered", seconds)
    yield Row(f"{name}: writer CPU a run", got["writer_us"], "µs", sent, "budget", 1e6 / RATE)
    yield Row(f"{name}: deepest buffer", got["deepest"], "runs", sent)
    yield Row(f"{name}: growth after a third", got["peak_mb"] - got["early_mb"], "MB", sent, memory_mb=got["peak_mb"])


def _writing(seed: int, folder: Path) -> Iterator[Row]:
    for size in (1000, 10_000):
        runs = list(islice(traffic(seed, size), 3000))
        with Store(folder / f"text-{size}.db") as store:
            store.write(runs[:1])
            for name, action in (("write", lambda r=runs: store.write(r)), ("read", lambda: list(store.runs()))):
                began = time.process_time()
                action()
                yield Row(f"{name} a run, by bytes of text", (time.process_time() - began) / 3000 * 1e6, "µs", size)


def _commands(seed: int, path: Path, size: int) -> Iterator[Row]:
    # The runs span more than the week that `cost` asks for, so its window starts among them.
    span = WEEK + 86_400
    with Store(path) as store:
        store.write(islice(traffic(seed, 300, time.time() - span, span / size * 1.1), size))
        run = next(store.runs(kind="primary", since=time.time() - span / 2))
    ldai, floor = (sys.executable, "-m", "ldai"), "shadow --help"
    theirs = fastest([peer_python("shadow-diff").with_name("shadow"), "--help"]).wall_s * 1000
    reading = (["traces"], ["inspect", run.id[:13]], ["waterfall", run.id[:13]], ["cost", "--last", "7d"])
    scans = (["traces", "--tag", "no=such"], ["forget", "user-1"], ["prune", "--older-than", "191h"])
    for command in (*reading, *scans):
        ran = (fastest if command in reading else timed)([*ldai, *command, "--db", path])
        if ran.code:
            raise RuntimeError(f"ldai {command} exited {ran.code}")
        yield Row(
            f"ldai {command[0]}" + " --tag, which none has" * ("--tag" in command),
            ran.wall_s * 1000,
            "ms",
            size,
            floor,
            theirs,
            ran.memory_mb,
        )
