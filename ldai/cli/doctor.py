"""`ldai doctor`."""

import typer

from ldai.cli.flags import FlagsFile, ShadowsFile
from ldai.cli.options import AsJson, Database
from ldai.client.doctor import examine
from ldai.reports import flags as views


def doctor(flags: FlagsFile = None, shadows: ShadowsFile = None, db: Database = None, as_json: AsJson = False) -> None:
    """Check flags, keys, store and extras, and say what to fix. It calls no model. Exits 1 if something must be fixed."""
    found = examine(flags, shadows, db)
    print(views.findings(found, as_json))
    raise typer.Exit(1 if any(finding.status == "fail" for finding in found) else 0)
