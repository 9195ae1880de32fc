"""`ldai prune` and `ldai forget`."""

import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Annotated

from ldai.cli.options import AsJson, Database
from ldai.cli.signatures import Argument, Option
from ldai.core.periods import read_period
from ldai.core.wording import counted
from ldai.reports.run_data import as_json
from ldai.reports.status_line import StatusLine
from ldai.reports.text import printable
from ldai.store import retention
from ldai.store.database import Store

DryRun = Annotated[bool, Option("--dry-run", help="Count what would go, and delete nothing.")]


def _words(deleted: retention.Deleted, dry_run: bool) -> str:
    counts = f"{counted(deleted.runs, 'run')} and {counted(deleted.scores, 'score')}"
    return f"{'Would delete' if dry_run else 'Deleted'} {counts}"


def _run(store: Store, delete: Callable[..., retention.Deleted], dry_run: bool, json: bool, if_none: str) -> None:
    with StatusLine(sys.stderr, quiet_for=1) as status:
        deleted = delete(dry_run=dry_run, progress=lambda so_far: status.show(f"{_words(so_far, dry_run)} so far"))
    why = "" if deleted.runs else f" {store.why_empty() or if_none}"
    words = printable(f"{_words(deleted, dry_run)}.{why}")
    print(as_json({**deleted._asdict(), "dry_run": dry_run}) if json else words)


def prune(
    older_than: Annotated[str, Option(metavar="PERIOD", help="The age from which runs go, such as 30d.")],
    compact: Annotated[bool, Option("--compact", help="Then shrink the file. Writers wait meanwhile.")] = False,
    dry_run: DryRun = False,
    db: Database = None,
    json: AsJson = False,
) -> None:
    """Delete old runs, with their shadows, judges, replays and scores."""
    before = time.time() - read_period(older_than, "--older-than")
    with Store(db, variations=False) as store:
        _run(store, partial(retention.prune, store, before), dry_run, json, "No run is that old.")
        if compact and not dry_run:
            retention.compact(store)


def forget(
    key: Annotated[str | None, Argument(metavar="KEY", help="The context's key.")] = None,
    kind: Annotated[str, Option(help="The context's kind.")] = "user",
    context: Annotated[str | None, Option(metavar="KEY", help="The same as the argument.")] = None,
    conversation: Annotated[str | None, Option(metavar="ID", help="Delete a conversation instead.")] = None,
    dry_run: DryRun = False,
    db: Database = None,
    json: AsJson = False,
) -> None:
    """Delete one context's runs, with their shadows, judges, replays and scores."""
    with Store(db, variations=False) as store:
        hint = "No run is in that conversation." if conversation else f'No "{kind}" context has that key; see --kind.'
        _run(store, partial(retention.forget, store, key or context, kind, conversation), dry_run, json, hint)
