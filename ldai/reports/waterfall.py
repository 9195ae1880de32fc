"""Where one run's time went, as bars on one time line."""

from typing import NamedTuple

from ldai.core.run import ModelStep, Run
from ldai.core.values import Json
from ldai.reports.amounts import duration
from ldai.reports.colours import PLAIN, Paint
from ldai.reports.columns import cells_wide, table
from ldai.reports.inspect import headline
from ldai.reports.run_data import step_name, variation_key
from ldai.reports.text import one_line
from ldai.store.families import Family

_FILL = {"model": "█", "tool": "▒", "shadow": "░"}
_FIGURES_WIDTH = 30


class Bar(NamedTuple):
    """`start_ms` counts from the start of the run."""

    type: str
    name: str
    start_ms: float
    duration_ms: float
    failed: bool


def bars(family: Family) -> list[Bar]:
    run, found = family.run, []
    for step in run.steps:
        kind, failed = ("model", bool(step.error)) if isinstance(step, ModelStep) else ("tool", step.is_error)
        found.append(Bar(kind, step_name(step), _offset(run, step.started_at), step.duration_ms, failed))
    for shadow in (child.run for child in family.children if child.run.kind == "shadow" and child.run.steps):
        start, failed = _offset(run, shadow.started_at), shadow.status != "completed"
        found.append(Bar("shadow", f"shadow {variation_key(shadow)}", start, shadow.duration_ms, failed))
    return found


def data(family: Family) -> dict[str, Json]:
    listed = bars(family)
    return {"id": family.run.id, **_totals(family.run, listed), "bars": [bar._asdict() for bar in listed]}


def render(family: Family, paint: Paint = PLAIN, width: int = 110) -> str:
    listed = bars(family)
    if not listed:
        return f"{headline(family.run, paint)}\n\nIt has no steps."
    totals = _totals(family.run, listed)
    end = max(totals["duration_ms"], *(bar.start_ms + bar.duration_ms for bar in listed)) or 1
    names = [one_line(bar.name, 32) + " (failed)" * bar.failed for bar in listed]
    room = max(20, width - max(map(cells_wide, names)) - _FIGURES_WIDTH)
    rows = []
    for name, bar in zip(names, listed, strict=True):
        left = min(round(bar.start_ms / end * room), room - 1)
        size = max(1, round((bar.start_ms + bar.duration_ms) / end * room) - left)
        share = "" if bar.type == "shadow" else _share(bar.duration_ms, totals["duration_ms"])
        rows.append(
            (name, duration(bar.start_ms), duration(bar.duration_ms), share, " " * left + _FILL[bar.type] * size)
        )
    header = ("step", "start", "took", "share", "0" + duration(end).rjust(room - 1))
    parts = (("Models", "model_ms"), ("tools", "tool_ms"), ("elsewhere", "other_ms"))
    summary = ", ".join(
        f"{name} {duration(totals[key])} ({_share(totals[key], totals['duration_ms'])})" for name, key in parts
    )
    return "\n".join([headline(family.run, paint), "", *table(header, rows, header[1:4], paint), "", summary + "."])


def _offset(run: Run, moment: float) -> float:
    return round(max(0.0, moment - run.started_at) * 1000, 3)


def _share(part: float, whole: float) -> str:
    return f"{part / whole if whole else 0:.0%}"


def _totals(run: Run, listed: list[Bar]) -> dict[str, float]:
    own = [bar for bar in listed if bar.type != "shadow"]
    whole = max([run.duration_ms, *(bar.start_ms + bar.duration_ms for bar in own)])
    by_type = {f"{kind}_ms": _covered([bar for bar in own if bar.type == kind]) for kind in ("model", "tool")}
    return {"duration_ms": whole, **by_type, "other_ms": max(0.0, whole - _covered(own))}


def _covered(listed: list[Bar]) -> float:
    """The time in which any of them ran: steps that run together count once."""
    total = reached = 0.0
    for start, length in sorted((bar.start_ms, bar.duration_ms) for bar in listed):
        total += max(0.0, start + length - max(start, reached))
        reached = max(reached, start + length)
    return total
