"""What the stored runs cost: the running totals that are kept with them, and sums over those."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

from ldai.core.messages import Usage
from ldai.core.prices import Prices
from ldai.core.run import ModelStep, Run
from ldai.store.connection import Database
from ldai.store.labels import label

By = Literal["model", "task", "config"]
Call = tuple[tuple[int, *tuple[str, ...]], tuple[float, ...]]
"""The minute and the GROUPS of one model call, and its FIGURES."""

GROUPS = ("kind", "task_type", "variation", "model", "answered_by")
FIGURES = ("calls", "metered", "priced", *Usage._fields, "cost")
MINUTE, HOUR = 60, 3600

_LARGEST = 2**40
_NO_USAGE = Usage()
_SHARE = {"primary": "served", "recorded": "served"}
_SUMS = f"""
    SELECT {", ".join(GROUPS)}, {", ".join(f"sum({name})" for name in FIGURES)} FROM (
        SELECT * FROM ldai_spend WHERE span = {HOUR} AND start >= ?
        UNION ALL SELECT * FROM ldai_spend WHERE span = {MINUTE} AND start >= ? AND start < ?
    ) AS recent GROUP BY {", ".join(GROUPS)}
"""


class Spend(NamedTuple):
    """Some model calls. `share` is served, shadow, judge or replay.

    `cost` covers the priced calls, and is None if none is. `unpriced` calls have tokens but no known price, and
    `unmetered` ones no token counts, as when they failed.
    """

    name: str
    share: str
    calls: int
    usage: Usage
    cost: float | None
    unpriced: int
    unmetered: int


def calls_of(run: Run) -> list[Call]:
    calls: list[Call] = []
    minute = int(run.started_at // MINUTE) * MINUTE
    for step in run.steps:
        if type(step) is ModelStep:
            request, response, cost = step.request, step.response, step.cost
            usage = response and response.usage
            if abs(minute) > _LARGEST or (usage and not 0 <= min(usage) <= max(usage) < _LARGEST):
                raise ValueError("a time or a token count is out of range")
            names = (run.kind, run.task_type, request.variation_key, request.model, response.model if response else "")
            figures = (1, bool(usage), bool(usage) and cost is not None, *(usage or _NO_USAGE), cost or 0.0)
            calls.append(((minute, *_labels(names)), figures))
    return calls


@lru_cache(maxsize=1024)
def _labels(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(label, names))


def totals(calls: Iterable[Call], sign: int = 1) -> list[tuple[object, ...]]:
    """The rows to add to the running totals, in one order for every writer, so that no two deadlock."""
    by_minute: dict[tuple[int, *tuple[str, ...]], list[tuple[float, ...]]] = {}
    for group, figures in calls:
        by_minute.setdefault(group, []).append(figures)
    sums: dict[tuple[object, ...], list[list[float]]] = {}
    for (minute, *names), listed in by_minute.items():
        for span in (MINUTE, HOUR):
            sums.setdefault((span, minute - minute % span, *names), []).append(_sum(listed))
    return [(*key, *(sign * figure for figure in _sum(sums[key]))) for key in sorted(sums)]


def _sum(rows: Iterable[Iterable[float]]) -> list[float]:
    return [sum(column) for column in zip(*rows, strict=True)]


def read_spend(database: Database, since: float, by: By, prices: Prices, task_type: str | None) -> list[Spend]:
    """Spend from the start of the minute that holds `since`, dearest first. The user's own prices win."""
    minute = int(max(since, -_LARGEST) // MINUTE) * MINUTE
    groups: dict[tuple[str, str], list[Spend]] = {}
    hour = minute + -minute % HOUR
    for row in database.rows(_SUMS, (hour, minute, hour)):
        kind, task, variation, model, answered_by = row[:5]
        calls, metered, priced, *tokens = map(int, row[5:-1])
        usage, cost = Usage(*tokens), float(row[-1])
        if calls and (task_type is None or task == label(task_type)):
            if rates := prices.own(answered_by, model):
                priced, cost = metered, rates.cost(usage, metered)
            config = f"{task}/{variation}" if variation else task
            name, share = {"model": model or answered_by, "task": task, "config": config}[by], _SHARE.get(kind, kind)
            part = Spend(name, share, calls, usage, cost if priced else None, metered - priced, calls - metered)
            groups.setdefault((name, share), []).append(part)
    merged = (combine(parts, *group) for group, parts in groups.items())
    return sorted(merged, key=lambda spend: (-(spend.cost or 0), spend.name, spend.share))


def combine(parts: list[Spend], name: str, share: str) -> Spend:
    costs = [part.cost for part in parts if part.cost is not None]
    counts = _sum((part.calls, part.unpriced, part.unmetered, *part.usage) for part in parts) or [0, 0, 0]
    calls, unpriced, unmetered, *tokens = map(int, counts)
    return Spend(name, share, calls, Usage(*tokens), sum(costs) if costs else None, unpriced, unmetered)
