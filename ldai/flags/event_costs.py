"""Lowers what each event costs inside ldclient. What it sends stays the same."""

from collections.abc import Callable
from queue import Full, Queue, SimpleQueue
from typing import Any

_BATCH = 200


def remember_last(format_context: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A run's events follow one another, and ldclient would redact their one context anew for each."""
    last = (None, None)

    def remembered(context: Any) -> Any:
        nonlocal last
        # Several threads send batches, so the pair is read and replaced whole.
        known = last
        if known[0] is not context:
            known = last = (context, format_context(context))
        return known[1]

    return remembered


def batch_wakeups(inbox: Queue[Any]) -> None:
    """Wake the queue's one reader for a batch of events or for any other message, such as a flush.

    As it comes, each event takes a lock and wakes a thread. Events leave only at a flush, so this delays none.
    """
    messages, wakeups = inbox.queue, SimpleQueue[None]()
    capacity = inbox.maxsize
    batch = min(_BATCH, capacity // 4)
    is_awake = False

    def put(message: Any, block: bool = True, timeout: float | None = None) -> None:
        nonlocal is_awake
        if not block and 0 < capacity <= len(messages):
            raise Full
        messages.append(message)
        if not is_awake and (len(messages) >= batch or getattr(message, "type", None) != "event"):
            is_awake = True
            wakeups.put(None)

    def get(block: bool = True, timeout: float | None = None) -> Any:
        nonlocal is_awake
        while not messages:
            is_awake = False
            if not messages:
                wakeups.get(block, timeout)
        return messages.popleft()

    inbox.put, inbox.get = put, get  # type: ignore[method-assign, assignment]
