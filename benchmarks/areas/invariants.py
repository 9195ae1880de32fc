"""How often learned invariants and `scan` are wrong: on tau-bench's airline conversations, and on seeded traffic."""

import random
import statistics
from collections import Counter
from collections.abc import Callable, Iterator

from benchmarks.harness import SHARED, Row
from ldai.rules.scan.scanner import scan
from tests.support.rules import MODELS, traffic
from tests.support.taubench import FAULTS, held_out, successful_conversations

Model = Callable[[random.Random], str]

RUNS, INPUTS = 220, 20


def rows(seed: int, full: bool) -> Iterator[Row]:
    if SHARED.is_dir():
        for by_task in (False, True):
            yield from _airline(range(seed, seed + (50 if full else 20)), by_task)
    for name, model in MODELS.items():
        yield from _scans(name, model, range(seed, seed + (300 if full else 100)))


def _airline(seeds: range, by_task: bool) -> Iterator[Row]:
    conversations = successful_conversations(SHARED)
    splits = [held_out(conversations, seed, by_task) for seed in seeds]
    total, head = sum(splits, Counter()), "new tasks" if by_task else "airline"

    def share(counts: Counter[tuple[str, str]], name: str, outcome: str) -> float:
        return 100 * counts[name, outcome] / counts[name, "runs"]

    def row(label: str, name: str, value: float, allowed: float | None = None) -> Row:
        return Row(f"{head}: {label}", value, "%", total[name, "runs"], "allowed", allowed)

    yield row("normal runs, critical", "normal", share(total, "normal", "critical"), 5)
    yield row("the same, worst split", "normal", max(share(split, "normal", "critical") for split in splits))
    yield row("normal runs, error or critical", "normal", share(total, "normal", "blocked"))
    yield row("normal runs, any violation", "normal", share(total, "normal", "flagged"))
    missed = [100 - share(split, "faults", "flagged") for split in splits]
    yield row("faults missed", "faults", 100 - share(total, "faults", "flagged"), 10)
    yield row("faults missed, worst split", "faults", max(missed))
    yield Row(f"{head}: splits that miss over 10%", sum(each > 10 for each in missed), "splits", len(splits))
    yield row("faults missed or only warned of", "faults", 100 - share(total, "faults", "blocked"))
    for name in (fault.__name__ for fault in FAULTS):
        yield row(f"{name}, missed", name, 100 - share(total, name, "flagged"))


def _scans(name: str, model: Model, seeds: range) -> Iterator[Row]:
    alarms = sum(bool(scan(traffic(lambda chance, *_: model(chance), RUNS, INPUTS, seed)).changes) for seed in seeds)
    yield Row(f"scan, {name}: false alarms", 100 * alarms / len(seeds), "%", len(seeds), "allowed", 5)
    for switched in (INPUTS, INPUTS // 4):
        errors = [_dating_error(model, switched, seed) for seed in seeds[: len(seeds) // 6]]
        found, head = [error for error in errors if error is not None], f"scan, {name}, {switched} inputs switch"
        yield Row(f"{head}: missed", 100 - 100 * len(found) / len(errors), "%", len(errors))
        if found:
            yield Row(f"{head}: off by", statistics.median(found), "runs", len(found))


def _dating_error(model: Model, switched: int, seed: int) -> float | None:
    """How many runs lie between a switch midway and the date that is given for it. None if it is not found."""
    runs = traffic(lambda chance, at, n: f"{model(chance)} {at >= RUNS // 2 and n < switched}", RUNS, INPUTS, seed)
    first = next(run.started_at for run in runs if run.output.endswith("True"))
    clearest = max(scan(runs).changes, key=lambda change: change.z, default=None)
    return abs(clearest.began_at - first) if clearest else None
