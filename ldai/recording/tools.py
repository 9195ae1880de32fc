"""`ldai.tool`: records a function's calls as tool steps, and keeps it from running inside a shadow."""

import dataclasses
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date, time, timedelta
from enum import Enum
from functools import partial, wraps
from numbers import Number
from pathlib import PurePath
from time import perf_counter, time as now
from typing import Any, TypeVar, overload
from uuid import UUID

from ldai.core.errors import ShadowToolError
from ldai.core.messages import ToolCall
from ldai.core.run import ToolStep
from ldai.core.scope import IN_SHADOW
from ldai.core.values import Json, as_text
from ldai.recording.blocks import current_run
from ldai.recording.calls import ToolRun
from ldai.recording.listeners import listening

F = TypeVar("F", bound=Callable[..., Any])

_MAX_VALUES = 100_000
_MAX_DEPTH = 20


@overload
def tool(function: F, /, *, name: str | None = None) -> F: ...
@overload
def tool(function: str | None = None, /, *, name: str | None = None) -> Callable[[F], F]: ...
def tool(function: Any = None, /, *, name: str | None = None) -> Any:
    """Decorate a sync or async function, as `@ldai.tool` or `@ldai.tool(name="lookup")`.

    Inside a shadow or a replay it raises ShadowToolError, and the function does not run.
    """
    if not callable(function):
        return partial(tool, name=name or function)
    label = name or getattr(function, "__name__", type(function).__name__)
    recording = partial(_recording, label, inspect.signature(function))

    def recorded(*args: Any, **kwargs: Any) -> Any:
        with recording(args, kwargs) as outcome:
            outcome.append(function(*args, **kwargs))
        return outcome[0]

    async def recorded_async(*args: Any, **kwargs: Any) -> Any:
        with recording(args, kwargs) as outcome:
            outcome.append(await function(*args, **kwargs))
        return outcome[0]

    return wraps(function)(recorded_async if inspect.iscoroutinefunction(function) else recorded)


@contextmanager
def _recording(
    name: str, signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Iterator[list[Any]]:
    if IN_SHADOW.get():
        raise ShadowToolError(
            f'The tool "{name}" was called inside a shadow, which must have no side effects. Have the handler return '
            'its tool calls, and set shadow_tools="replay" to answer them from the primary\'s results.'
        )
    outcome: list[Any] = []
    block, sessions = current_run(), listening()
    if not block and not sessions:
        yield outcome
        return
    call = ToolCall(name, _snapshot(_by_name(signature, args, kwargs)))
    started_at, start = now(), perf_counter()
    try:
        yield outcome
    finally:
        duration_ms = (perf_counter() - start) * 1000
        error = None if outcome else sys.exception()
        result = as_text(_snapshot(outcome[0])) if outcome else f"{type(error).__name__}: {error}"
        ran = ToolRun(ToolStep(call, result, started_at, duration_ms, not outcome))
        ran = block.add_tool(ran, sessions) if block else ran
        for session in sessions:
            session.add_tool(ran)


def _by_name(signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    try:
        positional = signature.bind_partial(*args).arguments if args else {}
    except TypeError:  # The function raises its own error.
        positional = {"args": args}
    return {name: value for name, value in positional.items() if name not in ("self", "cls")} | kwargs


def _snapshot(whole: object) -> Json:
    """A JSON copy. Unlike `freeze`, it reads no iterator or file, which would take the data from its owner."""
    left = _MAX_VALUES

    def copy(value: Any, depth: int) -> Json:
        nonlocal left
        if (left := left - 1) < 0:
            raise OverflowError
        if value is None or type(value) in (str, int, float, bool):
            return value
        if isinstance(value, Enum):
            return copy(value.value, depth)
        if isinstance(value, str | Number | date | time | timedelta | UUID | PurePath):
            return str(value)
        if depth < _MAX_DEPTH:
            if isinstance(value, list | tuple | set | frozenset):
                return [copy(item, depth + 1) for item in value]
            if (fields := _fields_of(value)) is not None:
                return {str(name): copy(item, depth + 1) for name, item in fields.items()}
        return f"<{type(value).__name__}>"

    try:
        return copy(whole, 0)
    except Exception:
        return f"<{type(whole).__name__}>"


def _fields_of(value: Any) -> Mapping[Any, Any] | None:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    if hasattr(type(value), "__pydantic_fields__"):
        return dict(value)
    return value if isinstance(value, Mapping) else None
