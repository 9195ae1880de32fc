"""Tells code that a handler calls what it is running inside."""

from contextvars import ContextVar

IN_SHADOW: ContextVar[bool] = ContextVar("ldai_in_shadow", default=False)
"""True inside the handler of a shadow or a replay, where nothing may have a side effect."""

SERVING: ContextVar[object | None] = ContextVar("ldai_serving", default=None)
"""Inside a handler, the recorder that already keeps this call, so that a wrapped SDK does not store it twice."""
