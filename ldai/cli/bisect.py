"""`ldai bisect`."""

import sys
from typing import Annotated, Literal

import typer

from ldai.cli import experiment as shared
from ldai.cli.options import AsJson, Database
from ldai.experiments import diagnose
from ldai.reports.bisect import render
from ldai.reports.colours import paint_for
from ldai.reports.diagnosis import comment, write_files


def bisect(
    config_a: Annotated[str | None, typer.Argument(help="The baseline: a file, or FLAGS#CONFIG/VARIATION.")] = None,
    config_b: Annotated[str | None, typer.Argument(help="The candidate.")] = None,
    traces: shared.Traces = None,
    candidate_traces: shared.CandidateTraces = None,
    shadow: Annotated[
        str | None, typer.Option(metavar="ID", help="Start from this live shadow, not from files.")
    ] = None,
    config: Annotated[
        str | None, typer.Option(metavar="KEY", help="The config of the shadow or the stored runs.")
    ] = None,
    backend: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="none (default), live (default for --shadow), a provider or module:function."
        ),
    ] = None,
    handler: shared.Handler = None,
    base_url: shared.BaseUrl = None,
    policy: shared.Policy = None,
    axis: shared.Axis = None,
    judge: shared.Judge = None,
    max_cost: shared.MaxCost = None,
    concurrency: shared.Concurrency = 8,
    timeout: shared.Timeout = 120,
    resume: shared.Resume = True,
    reference: Annotated[str | None, typer.Option(hidden=True)] = None,
    output_json: Annotated[str | None, typer.Option(metavar="FILE", help="Also write the JSON here.")] = None,
    form: Annotated[
        Literal["terminal", "markdown", "json"], typer.Option("--format", "-f", help="What to print.")
    ] = "terminal",
    flags: shared.Flags = None,
    pricing: shared.Pricing = None,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Find the change that causes a regression, by replaying mixtures of two configs. Exits 1 on a regression."""
    with shared.running(backend, handler, base_url, concurrency, timeout, max_cost, pricing, flags, resume) as options:
        inquiry = diagnose.Inquiry(**options, policy=policy, axis=axis, judge=judge, store=db)
        if shadow and not (config_a or traces):
            found = diagnose.diagnose_shadow(shadow, config, **inquiry)
        elif config_a and config_b and not shadow:
            recordings = candidate_traces or reference
            found = diagnose.bisect(
                config_a, config_b, traces, candidate_traces=recordings, task_type=config, **inquiry
            )
        else:
            raise typer.BadParameter("give two configs and --traces, or else --shadow ID.")
    write_files(found, output_json, None)
    if as_json or form == "json":
        shared.print_json(found.to_json())
    else:
        print(comment(found) if form == "markdown" else render(found, paint_for(sys.stdout)))
    shared.leave(found.spend, found.verdict == "reject")
