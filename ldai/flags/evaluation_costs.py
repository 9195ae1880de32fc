"""Lowers what an evaluation costs inside an ldclient that is ours. What it evaluates to stays the same.

Each one takes three of ldclient's reader-writer locks, which are written in Python and cost as much as all the rest.
"""

import threading
from contextlib import AbstractContextManager, nullcontext

import ldclient
from ldclient.feature_store import InMemoryFeatureStore

_HOOKS_LOCK = "_LDClient__hooks_lock"


class _PlainLock:
    """Readers take turns, which costs them nothing where each only looks up a key."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def read(self) -> AbstractContextManager[object]:
        return self._lock

    write = read


class _NoLock:
    read = write = nullcontext


def lighter_store() -> InMemoryFeatureStore:
    store = InMemoryFeatureStore()
    store._lock = _PlainLock()  # type: ignore[assignment]
    return store


def unlock_hooks(client: ldclient.LDClient) -> None:
    """The lock guards a list that is only appended to and copied, and Python does each of those in one step."""
    if hasattr(client, _HOOKS_LOCK):
        setattr(client, _HOOKS_LOCK, _NoLock)
