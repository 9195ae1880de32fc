"""Paths into a turn's request and response, and the conditions of `when` and `trigger`."""

import difflib
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ldai.core.values import Json
from ldai.rules import fields
from ldai.rules.trace import Turn
from ldai.store.agentlog import request_payload, response_payload

Reader = Callable[[Turn], Json]
Test = Callable[[Turn], bool]

# The longest start that fits is used. The short cuts spare building a whole payload to read one field of it.
_STARTS: dict[tuple[str, ...], Reader] = {
    ("request", "params"): lambda turn: turn.parameters,
    ("request",): lambda turn: request_payload(turn.model_step),
    ("response", "text"): lambda turn: turn.response.text,
    ("response",): lambda turn: response_payload(turn.model_step),
    ("model",): lambda turn: turn.requested_model or turn.response.model or None,
    ("stop_reason",): lambda turn: turn.response.stop_reason or None,
}
# A payload may have fields of its recorder's own, so only a near miss of one of these can be called a mistake.
_USUAL_FIELDS: dict[tuple[str, ...], tuple[str, ...]] = {
    ("request",): ("model", "messages", "params", "tools"),
    ("response",): ("model", "content", "context", "text", "stop_reason", "latency_ms", "usage"),
    ("response", "usage"): ("input_tokens", "output_tokens", "thinking_tokens"),
}


class Path(NamedTuple):
    """A dotted path. `read` gives None where a turn has no such value."""

    text: str
    read: Reader


def _path(text: str) -> Path:
    names = tuple(text.split("."))
    start = next((start for start in _STARTS if names[: len(start)] == start), None)
    if start is None:
        raise ValueError(fields.unknown(names[0], [start[0] for start in _STARTS if len(start) == 1]))
    if "" in names or "[" in text:
        raise ValueError("write names and list positions between single dots, as in request.messages.0.content")
    _refuse_near_misses(names)
    root = _STARTS[start]
    rest = [(name, int(name) if name.isdecimal() else None) for name in names[len(start) :]]

    def read(turn: Turn) -> Json:
        value = root(turn)
        for name, position in rest:
            if isinstance(value, dict):
                value = value.get(name)
            elif position is not None and isinstance(value, list | tuple) and position < len(value):
                value = value[position]
            else:
                return None
        return value

    if start == ("request", "params") and len(rest) == 1:
        parameter = names[-1]
        return Path(text, lambda turn: turn.parameters.get(parameter))
    return Path(text, read if rest else root)


def _refuse_near_misses(names: tuple[str, ...]) -> None:
    for depth, name in enumerate(names):
        usual = _USUAL_FIELDS.get(names[:depth], ())
        if name not in usual and difflib.get_close_matches(name.lower(), usual, 1, 0.8):
            raise ValueError(fields.unknown(name, usual))
    if names[:2] == ("request", "parameters"):
        raise ValueError('"parameters" is not known here. Did you mean "params"?')


def _contains(found: Json, value: Json) -> bool:
    if isinstance(found, str):
        return isinstance(value, str) and value in found
    return isinstance(found, list | tuple) and value in found


_ORDERINGS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}
_OPERATORS: dict[str, Callable[[Json, Json], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    **_ORDERINGS,
    "in": lambda found, value: found in value,
    "not_in": lambda found, value: found not in value,
    "contains": _contains,
    "not_contains": lambda found, value: not _contains(found, value),
}


def _condition(condition: Mapping[str, Json]) -> Test:
    name, value = condition["op"], condition["value"]
    # A condition that can never hold would turn its rule off in silence.
    if name in _ORDERINGS and not isinstance(value, int | float):
        raise ValueError(f'the value of "{name}" must be a number, without quotes')
    if name in ("in", "not_in") and not isinstance(value, list | tuple):
        raise ValueError(f'the value of "{name}" must be a list')
    read, holds = condition["path"].read, _OPERATORS[name]
    if name in _ORDERINGS:
        return lambda turn: isinstance(found := read(turn), (int, float)) and holds(found, value)
    return lambda turn: holds(read(turn), value)


def _all(tests: Sequence[Test]) -> Test | None:
    if len(tests) < 2:
        return tests[0] if tests else None
    return lambda turn: all(test(turn) for test in tests)


PATH = fields.then(fields.TEXT, _path)
_CONDITION = fields.then(fields.mapping(path=PATH, op=fields.one_of(_OPERATORS), value=fields.ANYTHING), _condition)
CONDITIONS = fields.optional(fields.then(fields.one_or_many(_CONDITION), _all))
"""One condition or a list, compiled to a Test; None where there are none."""
