"""Turns the `when` of a hand-written rule into LaunchDarkly's clauses."""

import re
from collections.abc import Collection, Iterator

from ldai.core.validation import Location
from ldai.core.values import Json, JsonObject
from ldai.core.variation_format import is_number
from ldai.flags.entries import read_end
from ldai.flags.export_format import OPERATORS
from ldai.flags.mistakes import Mistakes, unknown

_KIND = re.compile(r"([\w.-]+):(.+)")


def clauses(when: JsonObject, at: Location, mistakes: Mistakes, segments: Collection[str]) -> list[dict[str, Json]]:
    """One clause for each test of each attribute. `org:plan` is the attribute `plan` of the context kind `org`."""
    made = []
    for name, test in when.items():
        kind, attribute = found.groups() if (found := _KIND.fullmatch(name)) else ("user", name)
        for operator, values, negate in _tests(test, False):
            operator = name if name == "segmentMatch" else operator
            values = [_timed(value) for value in values] if operator in ("before", "after") else values
            clause = {"contextKind": kind, "attribute": attribute, "op": operator, "values": values, "negate": negate}
            if cause := clause_mistake(clause, segments):
                mistakes.append(((*at, name), cause))
            made.append(clause)
    return made


def _tests(test: Json, negate: bool) -> Iterator[tuple[str, list[Json], bool]]:
    if not isinstance(test, dict) or not test:
        yield "in", test if isinstance(test, list) else [test], negate
    elif negate and len(test) > 1:
        # Clauses are joined by "and", so the opposite of two tests cannot be written as clauses.
        yield "not", [], negate
    else:
        for operator, operand in test.items():
            if operator == "not":
                yield from _tests(operand, not negate)
            else:
                yield operator, operand if isinstance(operand, list) else [operand], negate


def _timed(value: Json) -> Json:
    """ldclient reads only whole RFC 3339 times, and a bare date would never match."""
    try:
        return read_end(f"{value}T00:00" if isinstance(value, str) and len(value) == 10 else value or "")
    except ValueError:
        return None


def clause_mistake(clause: JsonObject, segments: Collection[str]) -> str | None:
    """Why a clause can never match, if so."""
    operator, values = clause["op"], clause["values"]
    if operator == "not":
        return '"not" takes one test'
    if operator == "segmentMatch":
        return next((unknown("segment", key, segments) for key in values if str(key) not in segments), None)
    if operator not in OPERATORS:
        return f'"{operator}" is not an operator; use one of {", ".join(OPERATORS)}'
    if not values or any(value is None or isinstance(value, dict | list) for value in values):
        return "needs a date or time" if operator in ("before", "after") else "needs a value, or a list of values"
    if operator.startswith(("less", "greater")):
        return None if all(map(is_number, values)) else f"{operator} needs a number"
    needs_text = operator not in ("in", "before", "after") or clause.get("attribute") == "key"
    if needs_text and not all(isinstance(value, str) for value in values):
        return "needs text; put the value in quotes"
    try:
        for pattern in values if operator == "matches" else ():
            re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        return f"not a valid regular expression: {error}"
    return None
