"""Tells code that a handler calls whether it is running inside a shadow."""

from contextvars import ContextVar

IN_SHADOW: ContextVar[bool] = ContextVar("ldai_in_shadow", default=False)
"""True inside the handler of a shadow or a replay, where nothing may have a side effect."""
