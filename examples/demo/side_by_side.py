"""Prints the demo's primaries beside their shadows."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import median

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ldai.core.run import Run
from ldai.reports.text import one_line


def show(pairs: Iterable[tuple[Run, Run]], shown: int, console: Console) -> None:
    requests: dict[str, list[Run]] = {}
    for primary, shadow in pairs:
        requests.setdefault(primary.id, [primary]).append(shadow)
    rows = [[primary, *sorted(shadows, key=_title)] for primary, *shadows in requests.values()]
    for runs in sorted(rows, key=lambda runs: runs[0].started_at)[:shown]:
        console.print(_answers(runs))
    console.print(_totals(run for runs in rows for run in runs))


def _title(run: Run) -> str:
    return f"{run.kind}: {one_line(run.variation.model if run.variation else '', 60)}"


def _answers(runs: list[Run]) -> Table:
    question = one_line(str(runs[0].input.content) if runs[0].input else "", 200)
    table = Table(title=Text(question, "bold"), title_justify="left", box=box.ROUNDED, expand=True)
    for run in runs:
        table.add_column(Text(_title(run)), ratio=1, overflow="fold")
    table.add_row(*(Text(one_line(run.output or run.error or "", 180)) for run in runs))
    table.add_row(*(Text(_figures(run), "dim") for run in runs))
    return table


def _figures(run: Run) -> str:
    tokens = f", {run.usage.total} tokens" if run.usage else ""
    return f"{run.status}, {run.latency_ms:.0f} ms{tokens}"


def _totals(runs: Iterable[Run]) -> Table:
    groups: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        groups[_title(run)].append(run)
    table = Table("", "median latency", "tokens in", "tokens out", "fates", box=box.SIMPLE_HEAD)
    for title, group in groups.items():
        waits = [run.latency_ms for run in group if run.status == "completed"]
        usages = [run.usage for run in group if run.usage]
        tokens = [f"{sum(usage[side] for usage in usages):,}" if usages else "unknown" for side in (0, 1)]
        fates = ", ".join(f"{count} {fate}" for fate, count in Counter(run.status for run in group).most_common())
        table.add_row(Text(title), f"{median(waits):,.0f} ms" if waits else "unknown", *tokens, fates)
    return table
