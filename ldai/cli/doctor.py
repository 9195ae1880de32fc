"""`ldai doctor`."""

from typing import Annotated

from ldai.cli.flags import FlagsFile, ShadowsFile
from ldai.cli.options import AsJson, Database
from ldai.cli.signatures import Option
from ldai.client.doctor import examine
from ldai.reports import flags as views


def doctor(
    flags: FlagsFile = None,
    shadows: ShadowsFile = None,
    db: Database = None,
    connect: Annotated[bool, Option("--connect", help="Try LD_SDK_KEY at LaunchDarkly.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check flags, keys, store and extras, and say what to fix. Exits 1 if something must be fixed."""
    found = examine(flags, shadows, db, connect=connect)
    print(views.findings(found, as_json))
    raise SystemExit(1 if any(finding.status == "fail" for finding in found) else 0)
