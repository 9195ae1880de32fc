"""Collects the mistakes in a flags or shadows file, so that one of them does not hide the next."""

import contextlib
import importlib
from collections.abc import Collection
from itertools import islice
from typing import Any

from ldai.core.validation import InvalidDataError, Location, validate
from ldai.core.values import Json, thaw

Mistakes = list[tuple[Location, str]]

_MAX_NAMED = 10
_WORDING = {
    "Input should be a valid string": "must be text; put a number or a date in quotes",
    "Input should be a valid dictionary": "must be a mapping of names to values",
    "Input should be a valid list": "must be a list",
}


def salvage(shape: Any, data: Json, mistakes: Mistakes, fields: Collection[str] = ()) -> Json:
    """`data` as `shape`. If it does not fit, a copy with None for each wrong value, which is fit only for checking.

    An unknown field that is close to one of `fields` gets that as a suggestion.
    """
    try:
        return validate(shape, data)
    except InvalidDataError as error:
        problems = error.problems
    data = thaw(data)
    for number, (at, cause) in enumerate(problems):
        if cause == "is not a known field" and number < 100:
            others = [name for name in fields if name != at[-1]]
            close = importlib.import_module("difflib").get_close_matches(str(at[-1]), others, 1, 0.7)
            cause += f'; did you mean "{close[0]}"?' if close else ""
        mistakes.append((at, _WORDING.get(cause) or cause.replace("Input should", "must")))
        with contextlib.suppress(LookupError, TypeError):
            value_at(data, at[:-1])[at[-1]] = None
    return data


def value_at(data: Json, at: Location) -> Json:
    """The value at a location. Raises LookupError or TypeError if there is none."""
    for step in at:
        data = data[step]
    return data


def mapping(value: Json) -> dict[str, Json]:
    """The value, or an empty mapping in place of anything else."""
    return value if isinstance(value, dict) else {}


def numbered(value: Json) -> list[tuple[int, dict[str, Json]]]:
    """The mappings in a list, each with its index."""
    items = value if isinstance(value, list) else ()
    return [(index, item) for index, item in enumerate(items) if isinstance(item, dict)]


def unknown(kind: str, name: object, known: Collection[str]) -> str:
    """The cause for a name that is not among the known ones."""
    found = ", ".join(f'"{each}"' for each in islice(known, _MAX_NAMED)) + (", ..." if len(known) > _MAX_NAMED else "")
    return f'{kind} "{name}" does not exist (found: {found or "none"})'
