"""The options that replay, bisect and diagnose-pr share, and the progress and signals of a running one."""

import contextlib
import json
import os
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, NoReturn, cast

from ldai.cli.comparison_options import Command, comparison_options, gathers, with_progress
from ldai.cli.options import Database
from ldai.cli.signatures import Option
from ldai.compare import options as comparison
from ldai.core.errors import InputError
from ldai.core.values import Json
from ldai.experiments.options import Options, Progress
from ldai.experiments.spend import Spend
from ldai.reports.progress import progress_text
from ldai.reports.status_line import StatusLine

Axis = Annotated[str | None, Option("--axis", metavar="AXIS", help="Search on this axis alone.")]
TaskType = Annotated[
    str | None, Option("--config", "--task-type", metavar="KEY", help="The config whose stored runs to use.")
]
Traces = Annotated[
    list[str] | None,
    Option(metavar="PATH", help="The baseline's .agentlog files or folders. Default: the store."),
]
CandidateTraces = Annotated[
    list[str] | None, Option(metavar="PATH", help="The candidate's own recordings. Files pair by name.")
]

_STOPPING = b"\nWaiting for the replays under way. Press Ctrl-C again to leave now.\n"


def _options(
    comparing: comparison.Options,
    backend: Annotated[
        str | None,
        Option(metavar="NAME", help="live (each config's own provider), one provider for all, or none."),
    ] = None,
    handler: Annotated[
        str | None, Option(metavar="MODULE:FUNCTION", help="Answer replays with your own handler.")
    ] = None,
    base_url: Annotated[
        str | None, Option(metavar="URL", help="Answer replays from this OpenAI-compatible server.")
    ] = None,
    max_cost: Annotated[float | None, Option(metavar="USD", help="Start no replay that would go past this.")] = None,
    concurrency: Annotated[int, Option(metavar="N", help="Replays under way at once.")] = 8,
    timeout: Annotated[
        float, Option(metavar="SECONDS", min=0.001, max=86_400, help="The time that one replay may take.")
    ] = 120,
    resume: Annotated[
        bool, Option("--resume/--no-resume", help="Keep progress, and go on from an earlier try.")
    ] = True,
    db: Database = None,
) -> Options:
    return cast(Options, comparing) | Options(
        backend=backend,
        handler=handler,
        base_url=base_url,
        max_cost=max_cost,
        concurrency=concurrency,
        timeout_ms=timeout * 1000,
        resume=Path.home() / ".ldai/replays" if resume else None,
        store=db,
    )


def with_options(command: Command) -> Command:
    """Give a command the options of an experiment and of its comparisons, in place of its parameter `options`."""
    return gathers("comparing", comparison_options)(gathers("options", _options)(command))


@contextlib.contextmanager
def running(options: Options, *outputs: str | None) -> Iterator[Options]:
    """The first Ctrl-C or SIGTERM waits for the replays that are paid for already, and the second does not."""
    for path in map(Path, filter(None, outputs)):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError(f"{path}: cannot be written. Name a file in a folder that you can write to.")
    stop, line = threading.Event(), StatusLine(sys.stderr)

    def interrupt(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()
        # The signal may have come in the middle of a write to sys.stderr.
        os.write(2, _STOPPING)

    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before, started = {}, False

    def report(state: Progress) -> None:
        nonlocal started
        if not started:
            started = True
            # Until a replay starts there is nothing to wait for, and a signal ends the command at once.
            before.update({number: signal.signal(number, interrupt) for number in signals})
            if state.total and not sys.stderr.isatty():
                # A log gets no progress, but says once what is about to be spent.
                print(progress_text(state), file=sys.stderr)
        line.show(progress_text(state))

    try:
        # A handler's own prints must not end up in the JSON.
        with line, with_progress({}) as comparing, contextlib.redirect_stdout(sys.stderr):
            yield options | {"on_replay": report, "progress": comparing["progress"], "stop": stop}
    finally:
        for number, handling in before.items():
            signal.signal(number, handling)


def print_json(data: Json) -> None:
    print(json.dumps(data, indent=2))


def leave(spend: Spend, failed: bool) -> NoReturn:
    raise SystemExit(130 if spend.stopped == "interrupted" else int(failed))
