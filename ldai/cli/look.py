"""`ldai traces`, `inspect`, `waterfall` and `cost`."""

import shutil
import sys
import time
from typing import Annotated

from ldai.cli.options import AsJson, Database
from ldai.cli.prices import PricesFile
from ldai.cli.signatures import Argument, Option
from ldai.core.periods import read_period
from ldai.core.prices import read_prices
from ldai.reports import cost as cost_view, inspect as inspect_view, traces as traces_view, waterfall as waterfall_view
from ldai.reports.colours import paint_for
from ldai.reports.run_data import as_json, family_data
from ldai.reports.text import printable
from ldai.store.database import Store
from ldai.store.families import Filter, family, read_tags, recent
from ldai.store.spend import By

RunId = Annotated[str, Argument(metavar="ID", help="A run's id, or any unique start of it.")]
Task = Annotated[str | None, Option("--task", "--config", "--task-type", help="Only this config or task type.")]


def _width() -> int:
    return shutil.get_terminal_size((110, 24)).columns


def _say_why_empty(store: Store, otherwise: str, json: bool) -> None:
    print(printable(store.why_empty() or otherwise), file=sys.stderr if json else sys.stdout)


def traces(
    task: Task = None,
    status: Annotated[str | None, Option(help="Only this status, such as failed, timed_out or lost.")] = None,
    kind: Annotated[str | None, Option(help="Only primary, shadow, judge, replay or recorded runs.")] = None,
    model: Annotated[str | None, Option(help="Only models whose name contains this.")] = None,
    tag: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Only runs with this tag.")] = None,
    trace: Annotated[str | None, Option(metavar="ID", help="Only the runs of this trace.")] = None,
    last: Annotated[str | None, Option(metavar="PERIOD", help="Only this recent, such as 15m or 7d.")] = None,
    limit: Annotated[int, Option("--limit", "-n", min=1, max=100_000, help="How many runs to list.")] = 20,
    prices_file: PricesFile = None,
    db: Database = None,
    json: AsJson = False,
) -> None:
    """List recent runs, newest first, with each one's shadows and judges under it."""
    since = None if last is None else time.time() - read_period(last, "--last")
    prices = read_prices(prices_file, built_in=False)
    with Store(db, variations=False) as store:
        found = recent(store, Filter(task, kind, status, since, model, trace, read_tags(tag or ())), limit)
        if not found:
            _say_why_empty(store, "No run matches.", json)
    if json:
        print(as_json({"runs": [family_data(each, prices) for each in found]}))
    elif found:
        print(traces_view.render(found, prices, paint_for(sys.stdout)))


def inspect(
    run_id: RunId,
    full: Annotated[bool, Option("--full", help="Show each text whole, not just its first line.")] = False,
    prices_file: PricesFile = None,
    db: Database = None,
    json: AsJson = False,
) -> None:
    """Show the steps of one run, with their tokens and timing, and its scores and shadows."""
    prices = read_prices(prices_file, built_in=False)
    with Store(db, variations=False) as store:
        found = family(store, run_id)
    if json:
        print(as_json(family_data(found, prices, steps=True)))
    else:
        print(inspect_view.render(found, prices, paint_for(sys.stdout), None if full else _width()))


def waterfall(run_id: RunId, db: Database = None, json: AsJson = False) -> None:
    """Show where one run's time went."""
    with Store(db, variations=False) as store:
        found = family(store, run_id)
    print(
        as_json(waterfall_view.data(found)) if json else waterfall_view.render(found, paint_for(sys.stdout), _width())
    )


def cost(
    last: Annotated[str, Option(metavar="PERIOD", help="How far back, such as 24h or 30d.")] = "7d",
    by: Annotated[By, Option(help="What a row is. A config's rows are its variations.")] = "model",
    task: Task = None,
    prices_file: PricesFile = None,
    db: Database = None,
    json: AsJson = False,
) -> None:
    """Show spend by model, task or config. Shadows, judges and replays are listed apart."""
    since = time.time() - read_period(last, "--last")
    with Store(db) as store:
        spend = store.spend(since, by, read_prices(prices_file), task)
        if not spend:
            _say_why_empty(store, f"No model call matches in the last {last}. Try a longer --last.", json)
    if json:
        print(as_json(cost_view.data(spend, by, since)))
    elif spend:
        print(cost_view.render(spend, by, last, paint_for(sys.stdout)))
