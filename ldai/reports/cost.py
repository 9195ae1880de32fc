"""Spend by model, task or config, with that of shadows, judges and replays apart."""

from collections.abc import Sequence

from ldai.core.values import Json
from ldai.core.wording import counted
from ldai.reports.amounts import money
from ldai.reports.colours import PLAIN, Paint
from ldai.reports.columns import table
from ldai.reports.text import one_line
from ldai.store.spend import Spend, combine

_TITLES = {"served": "Served", "shadow": "Shadows", "judge": "Judges", "replay": "Replays"}
_FIGURES = ("calls", "input", "cached", "output", "cost")


def data(spend: Sequence[Spend], by: str, since: float) -> dict[str, Json]:
    totals = {share: _figures(_total(spend, share)) for share in _TITLES}
    rows = [{"name": row.name, "share": row.share, **_figures(row)} for row in spend]
    return {"by": by, "since": since, "total": _figures(combine(list(spend), "", "")), **totals, "rows": rows}


def render(spend: Sequence[Spend], by: str, period: str, paint: Paint = PLAIN) -> str:
    rows: list[tuple[str, ...]] = []
    for share, title in _TITLES.items():
        if parts := [row for row in spend if row.share == share]:
            rows.append(_cells(title, _total(spend, share)))
            rows += [_cells(f"  {one_line(row.name, 60) or '(unnamed)'}", row) for row in parts]
    total = combine(list(spend), "", "")
    lines = [paint(f"Spend in the last {one_line(period, 40)}, in USD", "strong"), ""]
    lines += table((by, *_FIGURES), [*rows, _cells("Total", total)], _FIGURES, paint)
    notes = []
    if total.unpriced:
        notes.append(f"Left out, as unpriced: {counted(total.unpriced, 'call')}. Give your prices with --prices FILE.")
    if total.unmetered:
        notes.append(f"Left out, as failed or without token counts: {counted(total.unmetered, 'call')}.")
    return "\n".join([*lines, "", *notes] if notes else lines)


def _total(spend: Sequence[Spend], share: str) -> Spend:
    return combine([row for row in spend if row.share == share], "", share)


def _figures(spend: Spend) -> dict[str, Json]:
    counts = {"unpriced_calls": spend.unpriced, "unmetered_calls": spend.unmetered}
    return {"cost": spend.cost if spend.calls else 0.0, "calls": spend.calls, **counts, "usage": spend.usage._asdict()}


def _cells(name: str, spend: Spend) -> tuple[str, ...]:
    cost = [money(spend.cost)] if spend.cost is not None else []
    counts = (spend.calls, spend.usage.input, spend.usage.cached, spend.usage.output)
    return (
        name,
        *(f"{count:,}" for count in counts),
        " + ".join(cost + ["unpriced"] * bool(spend.unpriced)) or "unknown",
    )
