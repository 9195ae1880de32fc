"""Pauses the garbage collector for work that keeps many small objects and makes no cycles."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_pausing: list[None] = []
"""One item for each piece of work that turned the collector off."""


@contextmanager
def collector_paused() -> Iterator[None]:
    """Searching such objects for a cycle, again and again as they pile up, takes a third of the time."""
    # Only work that will turn it on again turns it off, however threads interleave.
    if not gc.isenabled():
        yield
        return
    _pausing.append(None)
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
        del _pausing[-1:]


def _after_fork() -> None:
    if _pausing:
        _pausing.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
