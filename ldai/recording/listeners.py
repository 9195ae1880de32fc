"""The sessions that are open, and which of them hear a call."""

from collections.abc import Sequence
from contextvars import ContextVar

from ldai.recording.calls import Sink

# Lists that are changed in single steps need no lock, which a fork could leave held.
_open: list[Sink] = []
_process_wide: list[Sink] = []
_opened_here: ContextVar[tuple[Sink, ...]] = ContextVar("ldai_sessions", default=())


def listening() -> Sequence[Sink]:
    """The sessions that this task or thread opened or inherited. Code that has none is heard by all that are open."""
    if not _open:
        return ()
    own = [sink for sink in _opened_here.get() if sink in _open]
    return own + _process_wide if own else _open.copy()


def add(sink: Sink, process_wide: bool) -> None:
    _open.append(sink)
    if process_wide:
        _process_wide.append(sink)
    else:
        _opened_here.set((*(other for other in _opened_here.get() if other in _open), sink))


def remove(sink: Sink) -> None:
    for sinks in (_open, _process_wide):
        if sink in sinks:
            sinks.remove(sink)
