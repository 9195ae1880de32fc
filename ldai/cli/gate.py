"""The gate command."""

import json
import sys
from pathlib import Path
from typing import Annotated

from ldai.cli.options import AsJson
from ldai.cli.signatures import Argument, Option
from ldai.core.errors import InputError
from ldai.reports.counting import counting
from ldai.reports.rules import gate_json, gate_text
from ldai.reports.status_line import StatusLine
from ldai.rules.gate import gate as check_trace

_NO_POLICY = (
    "gate checks a trace against rules: give --policy FILE or --ltl FORMULA. "
    "It does not read a saved report. To fail CI on a comparison, run `ldai diff A B`, which exits 1 on a reject."
)


def gate(
    trace: Annotated[Path, Argument(metavar="TRACE", help="An .agentlog file, or a folder of them.")],
    policy: Annotated[Path | None, Option(metavar="FILE", help="The rules, as YAML or JSON.")] = None,
    ltl: Annotated[list[str] | None, Option(metavar="FORMULA", help="A formula that must hold.")] = None,
    fail_on: Annotated[str | None, Option(hidden=True)] = None,
    as_json: AsJson = False,
) -> None:
    """Check a trace against a policy. Exits 1 on a false formula, or a violation of severity error or critical."""
    if fail_on or not (policy or ltl):
        raise InputError(_NO_POLICY)
    with StatusLine(sys.stderr, quiet_for=2) as line:
        result = check_trace(trace, policy, ltl, watch=lambda runs: counting(runs, line))
    print(json.dumps(gate_json(result)) if as_json else gate_text(result))
    raise SystemExit(result.blocking)
