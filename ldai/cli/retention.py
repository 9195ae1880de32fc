"""`ldai prune` and `ldai forget`."""

import time
from typing import Annotated

import typer

from ldai.cli.options import AsJson, Database
from ldai.core.periods import read_period
from ldai.reports.figures import counted
from ldai.reports.run_data import as_json
from ldai.reports.text import printable
from ldai.store import retention
from ldai.store.database import Store

DryRun = Annotated[bool, typer.Option("--dry-run", help="Count what would go, and delete nothing.")]


def _print(store: Store, deleted: retention.Deleted, dry_run: bool, json: bool, if_none: str) -> None:
    counts = f"{counted(deleted.runs, 'run')} and {counted(deleted.scores, 'score')}"
    why = "" if deleted.runs else f" {store.why_empty() or if_none}"
    words = printable(f"{'Would delete' if dry_run else 'Deleted'} {counts}.{why}")
    print(as_json({**deleted._asdict(), "dry_run": dry_run}) if json else words)


def prune(
    older_than: Annotated[str, typer.Option(metavar="PERIOD", help="The age from which runs go, such as 30d.")],
    compact: Annotated[bool, typer.Option("--compact", help="Then shrink the file. Writers wait meanwhile.")] = False,
    dry_run: DryRun = False,
    db: Database = None,
    json: AsJson = False,
) -> None:
    """Delete old runs, with their shadows, judges, replays and scores."""
    before = time.time() - read_period(older_than, "--older-than")
    with Store(db, variations=False) as store:
        deleted = retention.prune(store, before, dry_run=dry_run)
        if compact and not dry_run:
            retention.compact(store)
        _print(store, deleted, dry_run, json, "No run is that old.")


def forget(
    key: Annotated[str | None, typer.Argument(metavar="KEY", help="The context's key.")] = None,
    kind: Annotated[str, typer.Option(help="The context's kind.")] = "user",
    context: Annotated[str | None, typer.Option(metavar="KEY", help="The same as the argument.")] = None,
    conversation: Annotated[str | None, typer.Option(metavar="ID", help="Delete a conversation instead.")] = None,
    dry_run: DryRun = False,
    db: Database = None,
    json: AsJson = False,
) -> None:
    """Delete one context's runs, with their shadows, judges, replays and scores."""
    with Store(db, variations=False) as store:
        deleted = retention.forget(store, key or context, kind, conversation, dry_run=dry_run)
        hint = "No run is in that conversation." if conversation else f'No "{kind}" context has that key; see --kind.'
        _print(store, deleted, dry_run, json, hint)
