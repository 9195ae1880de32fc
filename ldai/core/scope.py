"""Tells code that a handler calls what it is running inside."""

from collections.abc import Callable
from contextvars import ContextVar

IN_SHADOW: ContextVar[bool] = ContextVar("ldai_in_shadow", default=False)
"""True inside the handler of a shadow or a replay, where nothing may have a side effect."""

SERVING: ContextVar[object | None] = ContextVar("ldai_serving", default=None)
"""Inside a handler, the recorder that already keeps this call, so that a wrapped SDK does not store it twice."""

ON_SEND: ContextVar[Callable[[], None] | None] = ContextVar("ldai_on_send", default=None)
"""Inside a built-in handler, what it calls as its request leaves. The step's clock starts again there."""
