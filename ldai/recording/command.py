"""Runs a program that records its model calls, and stands in for it towards the shell."""

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ldai.core.errors import InputError
from ldai.recording import environment
from ldai.recording.node import is_node_command, node_environment
from ldai.recording.session import Session
from ldai.store.agentlog.reader import count_records

_STARTUP = str(Path(__file__).with_name("startup"))
_FORWARDED = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")
_FROM_KEYBOARD = ("SIGINT", "SIGQUIT")


class Recorded(NamedTuple):
    """`status` is the program's, or 128 plus the signal that ended it. `calls` is None if the output is not a file."""

    status: int
    calls: int | None
    by_node: bool


def record_command(command: Sequence[str], output: Path, tags: str = "", instrument: bool = True) -> Recorded:
    if not shutil.which(command[0]):
        hint = f" To run a script, name its interpreter: python {command[0]}" if command[0].endswith(".py") else ""
        raise InputError(f"{command[0]}: no such command.{hint}")
    variables = {**os.environ, environment.TAGS: tags, environment.INSTRUMENT: str(int(instrument))}
    if by_node := is_node_command(command[0]):
        variables |= node_environment(command[0], variables)
    else:
        variables["PYTHONPATH"] = os.pathsep.join(filter(None, [_STARTUP, variables.get("PYTHONPATH")]))
    # Starting the file here makes it private, and finds a path that cannot be written before the program runs.
    with Session(output, environment.read_tags(tags), auto_instrument=False) as session:
        variables |= environment.shared_environment(session)
    status = _run(command, variables)
    path = session.output_path
    return Recorded(status, count_records(path, "chat_request") if path.is_file() else None, by_node)


def _run(command: Sequence[str], variables: Mapping[str, str]) -> int:
    child: subprocess.Popen[bytes] | None = None
    early: list[int] = []

    def forward(number: int, _frame: object) -> None:
        if not child:
            early.append(number)
        # A terminal sends Ctrl-C to the child as well, and a second one would cut its clean-up short.
        elif not (signal.Signals(number).name in _FROM_KEYBOARD and _has_keyboard()):
            child.send_signal(number)

    numbers = [getattr(signal, name) for name in _FORWARDED if hasattr(signal, name)]
    # A signal that is ignored, as under nohup, stays ignored for the child.
    before = {n: signal.signal(n, forward) for n in numbers if signal.getsignal(n) is not signal.SIG_IGN}
    try:
        child = subprocess.Popen(command, env=variables, close_fds=False)
        for number in early:
            child.send_signal(number)
        status = child.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    return status if status >= 0 else 128 - status


def _has_keyboard() -> bool:
    """Whether this process is in its terminal's foreground."""
    if not hasattr(os, "tcgetpgrp"):
        return True
    with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
