"""`ldai replay`."""

import importlib
import re
import sys
from typing import Annotated, Literal

import click

from ldai.cli import experiment as shared
from ldai.cli.options import AsJson
from ldai.cli.signatures import Argument, Option
from ldai.experiments.options import Options
from ldai.experiments.replay import replay as replay_traffic
from ldai.experiments.rerun import Walk
from ldai.reports.colours import paint_for
from ldai.reports.replay import render

_RUN_ID = re.compile(r"[0-9a-f]{8}[0-9a-f-]*")


@shared.with_options
def replay(
    target: Annotated[str, Argument(metavar="CONFIG|RUN", help="A config file or FLAGS#CONFIG/VARIATION; or a run.")],
    baseline: Annotated[
        list[str] | None,
        Option("--baseline", "--traces", metavar="PATH", help=".agentlog files or folders. Default: the store."),
    ] = None,
    output: Annotated[str | None, Option("--output", "-o", metavar="FILE", help="Write the replays here.")] = None,
    swap_step: Annotated[int | None, Option(metavar="N", help="Run only this step of RUN, counted from 1.")] = None,
    with_input: Annotated[str | None, Option(metavar="TEXT", help="That step's last user message.")] = None,
    with_model: Annotated[str | None, Option(metavar="MODEL", help="That step's model.")] = None,
    rerun_baseline: Annotated[bool, Option("--rerun-baseline", help="Run both sides, in mixed order.")] = False,
    max_traces: Annotated[int | None, Option(metavar="N", min=1, help="Replay a sample of this many.")] = None,
    fail_on: Annotated[
        Literal["none", "reject"] | None,
        Option(help="Exit 1 on this verdict. Default: reject, or none with --output."),
    ] = None,
    lock_step: Annotated[
        bool, Option("--lock-step", help="Send every recorded request, whatever the answers.")
    ] = False,
    agent_loop: Annotated[bool, Option("--agent-loop", help="Go on past calls that the recording lacks.")] = False,
    tool_backend: Annotated[Literal["replay", "stub"], Option(help="What answers tool calls.")] = "replay",
    novel_tool_policy: Annotated[
        Literal["strict", "stub", "fuzzy"] | None,
        Option(help="For a call that the recording lacks. Default: strict, or stub with --agent-loop."),
    ] = None,
    max_turns: Annotated[int, Option(metavar="N", min=1, help="Model calls in one tool loop.")] = 32,
    branch_at: Annotated[int, Option(metavar="N", min=0, help="Keep each file's first N turns as recorded.")] = 0,
    _partial: Annotated[bool, Option("--partial", hidden=True)] = False,
    reference: Annotated[str | None, Option(metavar="FILE", help="The answers for --backend positional.")] = None,
    config: shared.TaskType = None,
    as_json: AsJson = False,
    *,
    options: Options,
) -> None:
    """Run recorded traffic through a candidate, or one step of a run again. Tools are answered from the recording.

    It calls the config's own provider unless given another back end.
    """
    paint, stub_all = paint_for(sys.stdout), tool_backend == "stub"
    if swap_step is not None:
        swap = importlib.import_module("ldai.experiments.swap").swap_step
        report = importlib.import_module("ldai.reports.swap")
        with shared.running(options) as live:
            live["on_replay"] = None
            swapped = swap(target, swap_step, with_input=with_input, with_model=with_model, **live)
        shared.print_json(report.swap_json(swapped)) if as_json else print(report.render_swap(swapped, paint))
        return
    if with_input is not None or with_model:
        raise click.BadParameter("--with-input and --with-model need --swap-step N.")
    if _RUN_ID.fullmatch(target) and not baseline:
        raise click.BadParameter(f'a run needs --swap-step N. "ldai inspect {target}" lists its steps.')
    novel = "stub" if stub_all else novel_tool_policy or ("stub" if agent_loop else "strict")
    with shared.running(options, output) as live:
        done = replay_traffic(
            target,
            baseline,
            output=output,
            rerun_baseline=rerun_baseline,
            max_traces=max_traces,
            walk=Walk(lock_step, novel, stub_all, max_turns),
            branch_at=branch_at,
            reference=reference,
            task_type=config,
            **live,
        )
    shared.print_json(done.to_json()) if as_json else print(render(done, output, paint))
    # A script that writes the replays goes on to compare them, and must not end here.
    failing = fail_on or ("none" if output else "reject")
    shared.leave(done.spend, done.comparison is not None and done.comparison.verdict == failing)
