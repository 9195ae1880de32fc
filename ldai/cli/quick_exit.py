"""Spares a short command the time that Python takes to collect every loaded object as it exits."""

import atexit
import gc


def skip_last_collection() -> None:
    """Not for a process that runs a user's code, whose open files may be flushed only by that collection."""
    atexit.register(gc.freeze)
