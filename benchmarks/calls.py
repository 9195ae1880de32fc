"""Times functions in turns within one process, and loads shadow-diff into it for that."""

import gc
import importlib
import os
import site
import time
import tracemalloc
from collections.abc import Callable
from typing import Any

from benchmarks.harness import QUIET_PEERS, Row, peer_python

Call = Callable[[], object]
_MOST_ROUNDS, _ENOUGH_S = 25, 2.0


def shadow_diff(module: str) -> Any:
    """A module of the peer. Its environment has the same interpreter, and goes last on the path."""
    os.environ.update(QUIET_PEERS)
    site.addsitedir(str(next(peer_python("shadow-diff").parents[1].glob("lib/*/site-packages"))))
    return importlib.import_module(module)


def calls_beside(name: str, size: int, ours: Call, against: str, theirs: Call | None) -> Row:
    """Each side's least CPU time, and the most memory that our call allocates."""
    # What the benchmark itself holds is no part of either side's collections.
    gc.collect()
    gc.freeze()
    sides = [ours, theirs] if theirs else [ours]
    rounds: list[list[float]] = []
    while len(rounds) < _MOST_ROUNDS and sum(map(sum, rounds)) < _ENOUGH_S * (3 if len(rounds) < 3 else 1):
        rounds.append(list(map(_cpu_s, sides)))
    our_ms, *their_ms = (min(side) * 1000 for side in zip(*rounds, strict=True))
    tracemalloc.start()
    ours()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    gc.unfreeze()
    return Row(name, our_ms, "ms CPU", size, against, their_ms[0] if their_ms else None, peak / 2**20)


def _cpu_s(call: Call) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start
