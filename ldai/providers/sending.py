"""Tells the engine when a request leaves, so that a step's latency is the model's alone.

Loading an SDK takes up to a second, and opening a connection a few round trips. Sampled shadows are sparse and meet
both far more often than served calls do, so counting them would tilt a verdict.
"""

from typing import Any

from ldai.core.scope import ON_SEND


def sending() -> None:
    if tell := ON_SEND.get():
        tell()


def watched(http_client: Any) -> Any:
    """An httpx client of our own, made to call `sending` once a request has its connection."""
    hooks, watch = http_client.event_hooks["request"], _watch_async if hasattr(http_client, "aclose") else _watch
    if watch not in hooks:
        hooks.append(watch)
    return http_client


def _watch(request: Any) -> None:
    request.extensions["trace"] = _trace


def _trace(event: str, details: dict[str, Any]) -> None:
    if event.endswith("send_request_headers.started"):
        sending()


async def _watch_async(request: Any) -> None:
    request.extensions["trace"] = _trace_async


async def _trace_async(event: str, details: dict[str, Any]) -> None:
    _trace(event, details)
