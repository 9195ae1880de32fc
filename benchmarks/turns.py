"""Runs commands in turns, so that a swing in the machine's speed hits each alike."""

import time
from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path

from benchmarks.harness import Row, Timed, timed

Command = Sequence[object]


def in_turns(
    *commands: Command,
    rounds: int = 3,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    exits: Container[int] = (0,),
    before_each: Callable[[], object] = lambda: None,
) -> list[Timed]:
    """For each command, the run that took the least CPU time."""

    def run(command: Command) -> Timed:
        before_each()
        ran = timed([*map(str, command)], env, cwd)
        if ran.code not in exits:
            raise RuntimeError(f"{command} exited {ran.code}")
        return ran

    runs = [[run(command) for command in commands] for _ in range(rounds)]
    return [min(side, key=lambda ran: ran.cpu_s) for side in zip(*runs, strict=True)]


def least_ms(
    *actions: Callable[[], object], rounds: int = 7, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """For each action, the time of its fastest run."""

    def took(action: Callable[[], object]) -> float:
        start = clock()
        action()
        return (clock() - start) * 1000

    return [min(side) for side in zip(*([*map(took, actions)] for _ in range(rounds)), strict=True)]


def beside(name: str, size: int | None, ours: Timed, against: str, theirs: Timed) -> Row:
    return Row(name, ours.cpu_s * 1000, "ms CPU", size, against, theirs.cpu_s * 1000, ours.memory_mb)
