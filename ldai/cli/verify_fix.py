"""`ldai verify-fix`."""

import json
import sys
from pathlib import Path
from typing import Annotated

from ldai.cli.comparison_options import comparison_options, gathers, with_progress
from ldai.cli.options import AsJson
from ldai.cli.signatures import Option
from ldai.compare.options import Options
from ldai.experiments import fix_check
from ldai.reports.colours import paint_for
from ldai.reports.fix_check import render


@gathers("options", comparison_options)
def verify_fix(
    report: Annotated[str, Option(metavar="FILE", help="The JSON report of diagnose-pr.")],
    traces: Annotated[list[str], Option(metavar="PATH", help="The baseline's recordings, as diagnosed.")],
    fixed_traces: Annotated[list[str], Option(metavar="PATH", help="Recordings of the fixed candidate.")],
    out: Annotated[str | None, Option(metavar="FILE", help="Write the JSON here.")] = None,
    affected_threshold: Annotated[
        float, Option(metavar="SHARE", min=0, max=1, help="Of the affected traces, this share must recover.")
    ] = 0.9,
    safe_ceiling: Annotated[
        float, Option(metavar="SHARE", min=0, max=1, help="Of the others, this share may regress.")
    ] = 0.02,
    as_json: AsJson = False,
    *,
    options: Options,
) -> None:
    """Check that a fix repairs the traces that a diagnosis found affected. Exits 1 if it does not."""
    with with_progress(options) as watched:
        check = fix_check.verify_fix(
            report, traces, fixed_traces, affected_threshold=affected_threshold, safe_ceiling=safe_ceiling, **watched
        )
    written = json.dumps(check.to_json(), indent=2)
    if out:
        Path(out).write_text(written + "\n", "utf-8")
    print(written if as_json else render(check, paint_for(sys.stdout)))
    raise SystemExit(int(bool(check.fail_reasons)))
