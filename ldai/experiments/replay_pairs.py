"""Replays a candidate, and pairs each run with what it is to be compared to."""

from collections.abc import Sequence
from typing import NamedTuple

from ldai.core.redaction import default_redactor
from ldai.core.run import ModelStep, Run
from ldai.experiments.configs import Config
from ldai.experiments.replayer import Replayer
from ldai.experiments.rerun import Order


class Replayed(NamedTuple):
    """Each candidate run with what to compare it to: the recording, or the baseline's own replay."""

    pairs: list[tuple[Run, Run]]
    notes: list[str]


def replay_pairs(replayer: Replayer, orders: Sequence[Order], baseline: Config, rerun_all: bool) -> Replayed:
    """Replay the orders, and the baseline beside those that need it, each side going first in turn."""
    masked = [replayer.needs_stand_ins(order) for order in orders]
    queue: list[Order] = []
    places: list[tuple[int | None, int]] = []
    reruns = 0
    for order, has_stand_ins in zip(orders, masked, strict=True):
        at, twin = len(queue), order._replace(config=baseline, name="baseline")
        if has_stand_ins or rerun_all:
            reruns += 1
            queue += [twin, order] if reruns % 2 else [order, twin]
            places.append((at, at + 1) if reruns % 2 else (at + 1, at))
        else:
            queue.append(order)
            places.append((None, at))
    runs = replayer.run(queue)
    pairs = [
        (old, new)
        for order, (first, second) in zip(orders, places, strict=True)
        if (new := runs[second]) and (old := _untimed(order.recorded) if first is None else runs[first])
    ]
    notes = replayer.notes
    if any(masked):
        notes.append(
            f"{sum(masked):,} of the inputs were redacted: they got stand-ins, and the baseline was rerun on them."
        )
    if reruns < len(orders):
        notes.append(
            "Latency is compared only where the baseline was rerun, since a second call may be faster for any config. "
            "--rerun-baseline runs both sides, in mixed order."
        )
    return Replayed(pairs, notes)


def _untimed(run: Run) -> Run:
    steps = tuple(step._replace(duration_ms=0.0) if isinstance(step, ModelStep) else step for step in run.steps)
    return default_redactor().run(run._replace(steps=steps))
