"""The scan command."""

import json
import sys
import time
from typing import Annotated

from ldai.cli.options import AsJson, Database
from ldai.cli.signatures import Argument, Option
from ldai.core.errors import InputError
from ldai.core.periods import read_period
from ldai.reports.counting import counting
from ldai.reports.scan import scan_json, scan_text
from ldai.reports.status_line import StatusLine
from ldai.reports.text import printable
from ldai.rules.scan import scanner
from ldai.rules.served import require_task, served_runs
from ldai.store.database import Store

_NO_PATHS = (
    "scan looks for changed outputs in the store, and takes no path. To find secrets in a file, run "
    "`ldai redact --check PATH`. To scan one task type, give --task."
)


def scan(
    paths: Annotated[list[str] | None, Argument(metavar="")] = None,
    task: Annotated[
        str | None, Option("--task", "--config", "--task-type", help="Only this config or task type.")
    ] = None,
    last: Annotated[str | None, Option(metavar="PERIOD", help="Only runs this recent, such as 7d.")] = None,
    patterns: Annotated[str | None, Option(hidden=True)] = None,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Find outputs that changed while their inputs did not, and say when. Exits 1 on a change."""
    if paths or patterns:
        raise InputError(_NO_PATHS)
    since = None if last is None else time.time() - read_period(last, "--last")
    with Store(db, variations=False) as store, StatusLine(sys.stderr, quiet_for=2) as line:
        if task:
            require_task(store, task)
        tasks = [name for name in ([task] if task else store.task_types()) if any(served_runs(store, name, since, 1))]
        scans = [
            scanner.scan(counting(served_runs(store, name, since), line), name, scanner.LEVEL / len(tasks))
            for name in tasks
        ]
        if not scans:
            print(printable(store.why_empty() or "No completed run matches."), file=sys.stderr if as_json else None)
    if as_json or scans:
        print(json.dumps(scan_json(scans)) if as_json else scan_text(scans))
    raise SystemExit(any(found.changes for found in scans))
