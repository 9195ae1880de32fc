"""How far apart two sequences of tool calls are, and how two calls' arguments differ."""

import importlib
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Literal, TypedDict

from ldai.core.errors import InputError
from ldai.core.values import MAX_DEPTH, Json

_ABSENT = object()


class ArgumentDelta(TypedDict):
    path: str
    kind: Literal["added", "removed", "changed", "type_changed"]
    old: Json
    new: Json


def trajectory_distance(a: Sequence[str], b: Sequence[str]) -> float:
    """The edit distance between two lists of tool names over the longer length: 0 if equal, 1 if nothing lines up."""
    if a == b:
        return 0.0
    if set(a).isdisjoint(b):
        return float(bool(a or b))
    # The library compares items by hash, so each name becomes its own small number. It loads late, being slow to load.
    codes: dict[str, int] = {}
    left, right = ([codes.setdefault(name, len(codes)) for name in names] for names in (a, b))
    return float(importlib.import_module("rapidfuzz.distance.Levenshtein").normalized_distance(left, right))


def tool_arg_delta(a: Json, b: Json, prefix: str = "") -> list[ArgumentDelta]:
    """The differences between two JSON values: depth first, keys sorted, lists by index, paths as JSON Pointers."""
    found: list[ArgumentDelta] = []
    _add_deltas(found, a, b, prefix, 0)
    return found


def _add_deltas(found: list[ArgumentDelta], old: Json, new: Json, path: str, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"Tool arguments are nested more than {MAX_DEPTH} levels deep.")
    if old is new:
        return
    at, shape = path or "/", _shape(old)
    if old is _ABSENT or (old is None and new is not _ABSENT):
        found.append({"path": at, "kind": "added", "old": None, "new": new})
    elif new is _ABSENT or new is None:
        found.append({"path": at, "kind": "removed", "old": old, "new": None})
    elif shape is not _shape(new):
        found.append({"path": at, "kind": "type_changed", "old": old, "new": new})
    elif shape is dict:
        for key in sorted({*old, *new}, key=str):
            step = str(key).replace("~", "~0").replace("/", "~1")
            _add_deltas(found, old.get(key, _ABSENT), new.get(key, _ABSENT), f"{path}/{step}", depth + 1)
    elif shape is list:
        for index, (left, right) in enumerate(zip_longest(old, new, fillvalue=_ABSENT)):
            if type(left) is not str or type(right) is not str or depth == MAX_DEPTH:
                _add_deltas(found, left, right, f"{path}/{index}", depth + 1)
            elif left != right:
                found.append({"path": f"{path}/{index}", "kind": "changed", "old": left, "new": right})
    elif old != new:
        found.append({"path": at, "kind": "changed", "old": old, "new": new})


def _shape(value: Json) -> type:
    if isinstance(value, str):
        return str
    if type(value) in (int, float):
        return float
    return list if isinstance(value, (list, tuple)) else dict if isinstance(value, Mapping) else type(value)
