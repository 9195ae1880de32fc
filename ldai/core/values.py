"""JSON values: read-only snapshots of them, and their text form."""

import json
import math
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, NoReturn

import pydantic_core

from ldai.core.errors import InputError

Json = Any
JsonObject = Mapping[str, Any]

MAX_DEPTH = 100
_MAX_PARSED_DEPTH = 200  # The limit of pydantic's parser.

_ATOMS = frozenset({str, int, bool, type(None)})


def _refuse(*_args: Any, **_kwargs: Any) -> NoReturn:
    raise TypeError("This value is shared between requests and is read-only. Change a copy.deepcopy() of it.")


class FrozenDict(dict[str, Any]):
    """A dict that cannot be changed. It is a real dict so that JSON encoders and SDKs accept it."""

    __slots__ = ()
    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class FrozenList(list[Any]):
    """A list that cannot be changed."""

    __slots__ = ()
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


EMPTY: JsonObject = FrozenDict()


def freeze(value: Any, depth: int = 0) -> Json:
    """A deep, read-only snapshot of `value` that holds only what JSON can. Other objects become data or text."""
    kind = type(value)
    if kind in _ATOMS or kind is FrozenDict or kind is FrozenList:
        return value
    if depth > MAX_DEPTH:
        raise InputError(f"A value is nested more than {MAX_DEPTH} levels deep, or contains itself.")
    if kind is dict:
        for key, item in value.items():
            if type(item) not in _ATOMS or type(key) is not str:
                break
        else:
            return FrozenDict(value)
    if kind is dict or (kind is not list and kind is not float and isinstance(value, Mapping)):
        return FrozenDict({str(key): freeze(item, depth + 1) for key, item in value.items()})
    if isinstance(value, (list, tuple)):
        return FrozenList([freeze(item, depth + 1) for item in value])
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    return freeze(pydantic_core.to_jsonable_python(value, fallback=str, bytes_mode="base64"), depth + 1)


def thaw(value: Any) -> Json:
    """A deep copy of a JSON value, made of plain dicts and lists."""
    if isinstance(value, dict):
        return {key: item if type(item) in _ATOMS else thaw(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [item if type(item) in _ATOMS else thaw(item) for item in value]
    return value


def to_json(value: Any) -> str:
    """Compact JSON that always encodes as UTF-8."""
    try:
        return pydantic_core.to_json(value, inf_nan_mode="strings", fallback=str, bytes_mode="base64").decode()
    except pydantic_core.PydanticSerializationError, UnicodeEncodeError:
        # Only the standard library can write a lone surrogate.
        return json.dumps(freeze(value), separators=(",", ":"))


def from_json(text: str | bytes) -> Json:
    """Parse JSON, or raise ValueError."""
    try:
        return pydantic_core.from_json(text)
    except ValueError, TypeError:
        # Only the standard library can read a lone surrogate. It nests as deep as its stack allows, and the native code
        # that gets the value may need more.
        with suppress(RecursionError):
            if not _nests_too_deep(value := json.loads(text)):
                return value
        raise ValueError("the JSON is nested too deeply") from None


def _nests_too_deep(value: Json) -> bool:
    level = [value]
    for _ in range(_MAX_PARSED_DEPTH):
        inner = (each.values() if type(each) is dict else each for each in level if type(each) in (dict, list))
        if not (level := list(chain.from_iterable(inner))):
            return False
    return True


def canonical(value: Json) -> str:
    """Text that is equal exactly when two JSON values are: key order and 1 against 1.0 make no difference."""
    return json.dumps(_whole(value), sort_keys=True, separators=(",", ":"), default=str)


def _whole(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: item if type(item) in _ATOMS else _whole(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_whole(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def as_text(value: Any) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else to_json(value)
