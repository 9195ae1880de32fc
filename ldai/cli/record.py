"""`ldai record`."""

import sys
from pathlib import Path
from typing import Annotated

from ldai.cli.signatures import Argument, Option
from ldai.recording.command import record_command
from ldai.reports.recording import recorded_text


def record(
    command: Annotated[list[str], Argument(metavar="-- COMMAND...", help="The program and its arguments.")],
    output: Annotated[Path, Option("--output", "-o", help="The file to write.")] = Path("trace.agentlog"),
    tags: Annotated[str, Option(metavar="K=V,...", envvar="SHADOW_SESSION_TAGS", help="Tags for the trace.")] = "",
    auto_instrument: Annotated[bool, Option(help="Capture the calls of the OpenAI and Anthropic SDKs.")] = True,
) -> None:
    """Record the model calls of a program and of its child processes, with no change to it.

    Example: ldai record -o trace.agentlog -- python agent.py

    Signals are passed on, and the exit status is the program's.
    """
    recorded = record_command(command, output, tags, auto_instrument)
    print(recorded_text(recorded, output), file=sys.stderr)
    raise SystemExit(recorded.status)


# Options after the program's name are the program's, even without "--".
record.context_settings = {"allow_interspersed_args": False}  # type: ignore[attr-defined]
