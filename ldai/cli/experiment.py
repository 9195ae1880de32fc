"""The options that replay, bisect and diagnose-pr share, and the progress and signals of a running one."""

import contextlib
import json
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from ldai.core.values import Json
from ldai.experiments.options import Options, Progress
from ldai.experiments.spend import Spend
from ldai.reports.progress import ProgressLine

Handler = Annotated[str | None, typer.Option(metavar="MODULE:FUNCTION", help="Answer replays with your own handler.")]
BaseUrl = Annotated[str | None, typer.Option(metavar="URL", help="Answer replays from this OpenAI-compatible server.")]
Concurrency = Annotated[int, typer.Option(metavar="N", help="Replays under way at once.")]
Timeout = Annotated[
    float, typer.Option(metavar="SECONDS", min=0.001, max=86_400, help="The time that one replay may take.")
]
MaxCost = Annotated[float | None, typer.Option(metavar="USD", help="Start no replay that would go past this.")]
Pricing = Annotated[str | None, typer.Option(metavar="FILE", help="Your own prices, by model.")]
Flags = Annotated[str | None, typer.Option(metavar="FILE", help="The flags file of a CONFIG/VARIATION.")]
Resume = Annotated[bool, typer.Option("--resume/--no-resume", help="Keep progress, and go on from an earlier try.")]
Policy = Annotated[str | None, typer.Option(metavar="FILE", help="Rules that the candidate must keep.")]
Axis = Annotated[str | None, typer.Option(metavar="AXIS", help="Search on this axis alone.")]
Judge = Annotated[str | None, typer.Option(metavar="MODEL", help="Also have a model judge the answers.")]
Traces = Annotated[
    list[str] | None,
    typer.Option(metavar="PATH", help="The baseline's .agentlog files or folders. Default: the store."),
]
CandidateTraces = Annotated[
    list[str] | None, typer.Option(metavar="PATH", help="The candidate's own recordings. Files pair by name.")
]


@contextlib.contextmanager
def running(
    backend: str | None,
    handler: str | None,
    base_url: str | None,
    concurrency: int,
    timeout: float,
    max_cost: float | None,
    pricing: str | None,
    flags: str | None,
    resume: bool,
) -> Iterator[Options]:
    """The first Ctrl-C or SIGTERM waits for the replays that are paid for already, and the second does not."""
    stop, progress = threading.Event(), ProgressLine(sys.stderr)

    def interrupt(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {}

    def report(state: Progress) -> None:
        # Until a replay starts there is nothing to wait for, and a signal ends the command at once.
        before.update({number: signal.signal(number, interrupt) for number in signals if number not in before})
        progress(state)

    try:
        yield Options(
            backend=backend,
            handler=handler,
            base_url=base_url,
            concurrency=concurrency,
            timeout_ms=timeout * 1000,
            max_cost=max_cost,
            prices=pricing,
            flags=flags,
            resume=Path.home() / ".ldai/replays" if resume else None,
            progress=report,
            stop=stop,
        )
    finally:
        progress.close()
        for number, handling in before.items():
            signal.signal(number, handling)


def print_json(data: Json) -> None:
    print(json.dumps(data, indent=2))


def leave(spend: Spend, failed: bool) -> NoReturn:
    raise typer.Exit(130 if spend.stopped == "interrupted" else int(failed))
