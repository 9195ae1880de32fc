"""Tells the objects that hold locks or threads that they are now in a forked child."""

import os
import weakref
from typing import Protocol


class Forkable(Protocol):
    def after_fork(self) -> None:
        """Replace locks and queues. The parent's threads are gone, and its work stays the parent's."""


_forkable: weakref.WeakSet[Forkable] = weakref.WeakSet()


def on_fork(target: Forkable) -> None:
    _forkable.add(target)


def _after_fork() -> None:
    for target in list(_forkable):
        target.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
