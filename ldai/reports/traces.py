"""A list of runs, each with its shadows and judges under it."""

from collections.abc import Iterator, Sequence

from ldai.core.prices import Prices
from ldai.core.run import SERVED_KINDS
from ldai.reports.amounts import duration
from ldai.reports.colours import PLAIN, Paint
from ldai.reports.columns import table
from ldai.reports.run_data import cost_words, moment, short_id, variation_key
from ldai.reports.text import one_line
from ldai.store.families import Family, models_of

_HEADER = ("id", "started", "run", "model", "status", "latency", "tokens", "cost", "scores")


def render(families: Sequence[Family], prices: Prices, paint: Paint = PLAIN) -> str:
    rows = [row for family in families for row in _rows(family, prices, 0)]
    used = len(_HEADER) - (not any(row[-1] for row in rows))
    return "\n".join(table(_HEADER[:used], [row[:used] for row in rows], ("latency", "tokens", "cost"), paint))


def _rows(family: Family, prices: Prices, depth: int) -> Iterator[tuple[str, ...]]:
    run, usage = family.run, family.run.usage
    name = "/".join(filter(None, ("" if depth and run.kind == "shadow" else run.task_type, variation_key(run))))
    name = one_line(name if run.kind in SERVED_KINDS else f"{run.kind} {name}", 48)
    yield (
        short_id(run.id),
        "" if depth else moment(run.started_at),
        f"{'  ' * (depth - 1)}└ {name}" if depth else name,
        one_line(", ".join(models_of(run)), 32),
        one_line(run.status, 12),
        duration(run.latency_ms) if run.steps else "-",
        f"{usage.total:,}" if usage else "-",
        cost_words(prices.of_run(run), usage),
        one_line(", ".join(f"{score.name} {score.value:.2g}" for score in family.scores), 40),
    )
    for child in family.children:
        yield from _rows(child, prices, depth + 1)
