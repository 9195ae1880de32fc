"""The sessions that are open, and which of them hear a call."""

from contextvars import ContextVar

from ldai.recording.calls import Sink

# Lists that are changed in single steps need no lock, which a fork could leave held.
OPEN: list[Sink] = []
_process_wide: list[Sink] = []
_opened_here: ContextVar[tuple[Sink, ...]] = ContextVar("ldai_sessions", default=())


def listening() -> list[Sink]:
    """The sessions that this task or thread opened or inherited. Code that has none is heard by all that are open."""
    if len(OPEN) < 2:
        return OPEN.copy()
    own = [sink for sink in _opened_here.get() if sink in OPEN]
    return own + _process_wide if own else OPEN.copy()


def add(sink: Sink, process_wide: bool) -> None:
    OPEN.append(sink)
    if process_wide:
        _process_wide.append(sink)
    else:
        _opened_here.set((*(other for other in _opened_here.get() if other in OPEN), sink))


def remove(sink: Sink) -> None:
    for sinks in (OPEN, _process_wide):
        if sink in sinks:
            sinks.remove(sink)
