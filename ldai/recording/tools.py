"""`ldai.tool`: records a function's calls as tool steps, and keeps it from running inside a shadow."""

import dataclasses
import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from datetime import date, time, timedelta
from enum import Enum
from functools import partial, wraps
from numbers import Number
from pathlib import PurePath
from time import perf_counter, time as now
from typing import Any, NamedTuple, Self, overload
from uuid import UUID

from ldai.core.errors import ShadowToolError
from ldai.core.messages import ToolCall
from ldai.core.run import ToolStep
from ldai.core.scope import IN_SHADOW
from ldai.core.values import Json, as_text
from ldai.recording.blocks import current_run
from ldai.recording.calls import ToolRun
from ldai.recording.listeners import listening

_MAX_VALUES = 100_000
_MAX_DEPTH = 20
_ATOMS = frozenset({str, int, float, bool, type(None)})
_AS_TEXT = (str, Number, date, time, timedelta, UUID, PurePath)
_LISTS = (list, tuple, set, frozenset)


@overload
def tool[F: Callable[..., Any]](function: F, /, *, name: str | None = None) -> F: ...
@overload
def tool[F: Callable[..., Any]](function: str | None = None, /, *, name: str | None = None) -> Callable[[F], F]: ...
def tool(function: Any = None, /, *, name: str | None = None) -> Any:
    """Decorate a sync or async function, as `@ldai.tool` or `@ldai.tool(name="lookup")`.

    Inside a shadow or a replay it raises ShadowToolError, and the function does not run.
    """
    if not callable(function):
        return partial(tool, name=name or function)
    label = name or getattr(function, "__name__", type(function).__name__)
    recording = partial(_Recording, label, _Parameters.of(function))

    def recorded(*args: Any, **kwargs: Any) -> Any:
        with recording(args, kwargs) as ran:
            ran.result = function(*args, **kwargs)
        return ran.result

    async def recorded_async(*args: Any, **kwargs: Any) -> Any:
        with recording(args, kwargs) as ran:
            ran.result = await function(*args, **kwargs)
        return ran.result

    return wraps(function)(recorded_async if inspect.iscoroutinefunction(function) else recorded)


class _Parameters(NamedTuple):
    """The names of a function's positional parameters, and of the one that takes the rest."""

    names: list[str]
    rest: str

    @classmethod
    def of(cls, function: Callable[..., Any]) -> Self:
        listed = inspect.signature(function, annotation_format=Format.FORWARDREF).parameters.values()
        names = [each.name for each in listed if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
        return cls(names, next((each.name for each in listed if each.kind is each.VAR_POSITIONAL), "args"))

    def by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        named = dict(zip(self.names, args, strict=False))
        named.pop("self", None)
        named.pop("cls", None)
        if len(args) > len(self.names):
            named[self.rest] = args[len(self.names) :]
        return named | kwargs


class _Recording:
    """One call of a tool, as a context manager. The call's value goes in `result`."""

    __slots__ = ("_block", "_call", "_sessions", "_start", "_started_at", "result")
    result: Any

    def __init__(self, name: str, parameters: _Parameters, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if IN_SHADOW.get():
            raise ShadowToolError(
                f'The tool "{name}" was called inside a shadow, which must have no side effects. Have the handler '
                'return its tool calls, and set shadow_tools="replay" to answer them from the primary\'s results.'
            )
        self._block, self._sessions = current_run(), listening()
        is_heard = self._block or self._sessions
        self._call = ToolCall(name, _snapshot(parameters.by_name(args, kwargs))) if is_heard else None
        self._started_at, self._start = now(), perf_counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: object) -> None:
        if self._call is None:
            return
        duration_ms = (perf_counter() - self._start) * 1000
        result = f"{kind.__name__}: {error}" if kind else as_text(_snapshot(self.result))
        step = ToolStep(self._call, result, self._started_at, duration_ms, bool(kind))
        ran = self._block.add_tool(step, self._sessions) if self._block else ToolRun(step)
        for session in self._sessions:
            session.add_tool(ran)


def _snapshot(value: object) -> Json:
    """A JSON copy. Unlike `freeze`, it reads no iterator or file, which would take the data from its owner."""
    try:
        return _copy(value, 0, [_MAX_VALUES])
    except Exception:
        return f"<{type(value).__name__}>"


def _copy(value: Any, depth: int, room: list[int]) -> Json:
    if (kind := type(value)) in _ATOMS:
        return value
    if kind is not dict:
        if isinstance(value, Enum):
            return _copy(value.value, depth, room)
        if isinstance(value, _AS_TEXT):
            return str(value)
    parts = value if kind is dict or isinstance(value, _LISTS) else _fields_of(value)
    if parts is None or depth >= _MAX_DEPTH:
        return f"<{kind.__name__}>"
    room[0] -= len(parts)
    if room[0] < 0:
        raise OverflowError
    if isinstance(parts, _LISTS):
        return [_copy(item, depth + 1, room) for item in parts]
    return {str(name): item if type(item) in _ATOMS else _copy(item, depth + 1, room) for name, item in parts.items()}


def _fields_of(value: Any) -> Mapping[Any, Any] | None:
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    if hasattr(type(value), "__pydantic_fields__"):
        return dict(value)
    return value if isinstance(value, Mapping) else None
