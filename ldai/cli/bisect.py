"""`ldai bisect`."""

import sys
from typing import Annotated, Literal

import click

from ldai.cli import experiment as shared
from ldai.cli.options import AsJson
from ldai.cli.signatures import Argument, Option
from ldai.experiments import diagnose
from ldai.experiments.options import Options
from ldai.reports.bisect import render
from ldai.reports.colours import paint_for
from ldai.reports.diagnosis import comment, write_files


@shared.with_options
def bisect(
    config_a: Annotated[str | None, Argument(help="The baseline: a file, or FLAGS#CONFIG/VARIATION.")] = None,
    config_b: Annotated[str | None, Argument(help="The candidate.")] = None,
    traces: shared.Traces = None,
    candidate_traces: shared.CandidateTraces = None,
    shadow: Annotated[str | None, Option(metavar="ID", help="Start from this live shadow, not from files.")] = None,
    config: shared.TaskType = None,
    axis: shared.Axis = None,
    reference: Annotated[str | None, Option(hidden=True)] = None,
    output_json: Annotated[str | None, Option(metavar="FILE", help="Also write the JSON here.")] = None,
    form: Annotated[
        Literal["terminal", "markdown", "json"], Option("--format", "-f", help="What to print.")
    ] = "terminal",
    as_json: AsJson = False,
    *,
    options: Options,
) -> None:
    """Find the change that causes a regression, by replaying mixtures of two configs. Exits 1 on a regression.

    Without a back end it lists the changes and calls no model. With --shadow, the back end is live by default.
    """
    with shared.running(options | {"axis": axis}, output_json) as live:
        if shadow and not (config_a or traces):
            found = diagnose.diagnose_shadow(shadow, config, **live)
        elif config_a and config_b and not shadow:
            recordings = candidate_traces or reference
            found = diagnose.bisect(config_a, config_b, traces, candidate_traces=recordings, task_type=config, **live)
        else:
            raise click.BadParameter("give two configs and --traces, or else --shadow ID.")
    write_files(found, output_json, None)
    if as_json or form == "json":
        shared.print_json(found.to_json())
    else:
        print(comment(found) if form == "markdown" else render(found, paint_for(sys.stdout)))
    shared.leave(found.spend, found.verdict == "reject")
