"""The environment variables that join several processes into one trace."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

TRACE_ID = "SHADOW_TRACE_ID"
PARENT_SPAN_ID = "SHADOW_PARENT_SPAN_ID"
TRACEPARENT = "TRACEPARENT"

_TRACEPARENT = re.compile(r"00-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-[0-9a-f]{2}")


class TraceContext(NamedTuple):
    trace_id: str | None
    parent_span_id: str | None


def inherited_trace(environment: Mapping[str, str] = os.environ) -> TraceContext:
    """The trace that this process was started in. W3C's `traceparent` is the fallback."""
    trace_id, span_id = environment.get(TRACE_ID), environment.get(PARENT_SPAN_ID)
    found = _TRACEPARENT.fullmatch((environment.get(TRACEPARENT) or environment.get("traceparent", "")).strip())
    if found and (trace_id or found[1]) == found[1]:
        return TraceContext(found[1], span_id or found[2])
    return TraceContext(trace_id or None, span_id or None)


def child_environment(trace_id: str, span_id: str) -> dict[str, str]:
    return {TRACE_ID: trace_id, PARENT_SPAN_ID: span_id, TRACEPARENT: f"00-{trace_id}-{span_id}-01"}
