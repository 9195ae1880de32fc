"""`ldai diagnose-pr`, which is also `ldai gate-pr`."""

import sys
from typing import Annotated, Literal

import typer

from ldai.cli import experiment as shared
from ldai.cli.options import AsJson, Database
from ldai.experiments.diagnose import Inquiry, diagnose
from ldai.reports.bisect import render
from ldai.reports.colours import paint_for
from ldai.reports.diagnosis import write_files


def diagnose_pr(
    candidate_config: Annotated[str, typer.Option(metavar="CONFIG", help="A file, or FLAGS#CONFIG/VARIATION.")],
    baseline_config: Annotated[str | None, typer.Option(metavar="CONFIG", help="What is served today.")] = None,
    baseline_ref: Annotated[
        str | None,
        typer.Option(metavar="REF", help="Without --baseline-config: take the candidate's file at this commit."),
    ] = None,
    traces: shared.Traces = None,
    candidate_traces: shared.CandidateTraces = None,
    policy: shared.Policy = None,
    out: Annotated[str | None, typer.Option(metavar="FILE", help="Write the JSON report here.")] = None,
    pr_comment: Annotated[str | None, typer.Option(metavar="FILE", help="Write the Markdown comment here.")] = None,
    fail_on: Annotated[
        Literal["none", "reject", "probe", "wait", "hold", "stop"],
        typer.Option(
            help="Exit 1 on reject (also hold, stop); on any affected trace (probe); or unless promoted (wait)."
        ),
    ] = "reject",
    backend: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="recorded (default: no model is called), live, a provider or module:function."
        ),
    ] = None,
    handler: shared.Handler = None,
    base_url: shared.BaseUrl = None,
    axis: shared.Axis = None,
    judge: shared.Judge = None,
    max_cost: shared.MaxCost = None,
    max_traces: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Use a sample. Replays default to 200.")
    ] = None,
    changed_files: Annotated[list[str] | None, typer.Option(metavar="FILE", help="Prompt files to point at.")] = None,
    concurrency: shared.Concurrency = 8,
    timeout: shared.Timeout = 120,
    resume: shared.Resume = True,
    _resamples: Annotated[int, typer.Option("--n-bootstrap", hidden=True)] = 0,
    flags: shared.Flags = None,
    pricing: shared.Pricing = None,
    db: Database = None,
    as_json: AsJson = False,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", hidden=True)] = False,
) -> None:
    """Write a pull request comment and a JSON report: the verdict, its cause, and a revert that was seen to work."""
    with shared.running(backend, handler, base_url, concurrency, timeout, max_cost, pricing, flags, resume) as options:
        found = diagnose(
            baseline_config,
            candidate_config,
            traces,
            candidate_traces=candidate_traces,
            max_traces=max_traces,
            baseline_ref=baseline_ref,
            changed_files=changed_files or (),
            **Inquiry(**options, policy=policy, axis=axis, judge=judge, store=db),
        )
    write_files(found, out, pr_comment)
    if not as_json:
        print(render(found, paint_for(sys.stdout)))
    if as_json or verbose:
        shared.print_json(found.to_json())
    shared.leave(found.spend, found.fails(fail_on))


gate_pr = diagnose_pr
