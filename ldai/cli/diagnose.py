"""`ldai diagnose-pr`, which is also `ldai gate-pr`."""

import sys
from typing import Annotated, Literal

from ldai.cli import experiment as shared
from ldai.cli.options import AsJson
from ldai.cli.signatures import Option
from ldai.experiments.diagnose import diagnose
from ldai.experiments.options import Options
from ldai.reports.bisect import render
from ldai.reports.colours import paint_for
from ldai.reports.diagnosis import write_files


@shared.with_options
def diagnose_pr(
    candidate_config: Annotated[str, Option(metavar="CONFIG", help="A file, or FLAGS#CONFIG/VARIATION.")],
    baseline_config: Annotated[str | None, Option(metavar="CONFIG", help="What is served today.")] = None,
    baseline_ref: Annotated[
        str | None,
        Option(metavar="REF", help="Without --baseline-config: take the candidate's file at this commit."),
    ] = None,
    traces: shared.Traces = None,
    candidate_traces: shared.CandidateTraces = None,
    out: Annotated[str | None, Option(metavar="FILE", help="Write the JSON report here.")] = None,
    pr_comment: Annotated[str | None, Option(metavar="FILE", help="Write the Markdown comment here.")] = None,
    fail_on: Annotated[
        Literal["none", "reject", "probe", "wait", "hold", "stop"],
        Option(help="Exit 1 on reject (also hold, stop); on any affected trace (probe); or unless promoted (wait)."),
    ] = "reject",
    config: shared.TaskType = None,
    axis: shared.Axis = None,
    max_traces: Annotated[int | None, Option(metavar="N", min=1, help="Use a sample. Replays default to 200.")] = None,
    changed_files: Annotated[list[str] | None, Option(metavar="FILE", help="Prompt files to point at.")] = None,
    as_json: AsJson = False,
    _resamples: Annotated[int, Option("--n-bootstrap", hidden=True)] = 0,
    verbose: Annotated[bool, Option("--verbose", "-v", hidden=True)] = False,
    *,
    options: Options,
) -> None:
    """Write a pull request comment and a JSON report: the verdict, its cause, and a revert that was seen to work.

    Without a back end it compares --candidate-traces, lists the changes as suspects, and calls no model.
    """
    with shared.running(options | {"axis": axis}, out, pr_comment) as live:
        found = diagnose(
            baseline_config,
            candidate_config,
            traces,
            candidate_traces=candidate_traces,
            max_traces=max_traces,
            baseline_ref=baseline_ref,
            changed_files=changed_files or (),
            task_type=config,
            **live,
        )
    write_files(found, out, pr_comment)
    if not as_json:
        print(render(found, paint_for(sys.stdout)))
    if as_json or verbose:
        shared.print_json(found.to_json())
    shared.leave(found.spend, found.fails(fail_on))


gate_pr = diagnose_pr
