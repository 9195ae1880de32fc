"""What ldai keeps in a record's `meta`, so that a run comes back whole. In a payload it would change the id."""

import importlib
from collections.abc import Iterable
from functools import cache
from types import ModuleType, NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from ldai.core.errors import InputError
from ldai.core.messages import Request, Response, Usage
from ldai.core.run import ModelStep, Run, Score, ToolStep
from ldai.core.values import EMPTY, Json, JsonObject, freeze, from_json, to_json
from ldai.store.agentlog.payloads import KEPT, amount, field, read_response
from ldai.store.agentlog.records import OWN_VERSION

_REQUEST_FIELDS = {
    name: default
    for name, default in Request._field_defaults.items()
    if name not in ("messages", "parameters", "tools")
}
_REQUEST_TYPES = {name: type(default) for name, default in _REQUEST_FIELDS.items()} | {
    "output_schema": dict,
    "custom": dict,
    "timeout": int | float,
}


def _run_format() -> ModuleType:
    # It loads the template and schema libraries, which a file from another recorder does not need.
    return importlib.import_module("ldai.core.run_format")


def run_data(run: Run, scores: Iterable[Score] = ()) -> dict[str, Json]:
    """A run without its steps."""
    data = {"run": from_json(_run_format().dump_run(run._replace(steps=()))), "steps": len(run.steps)}
    return {**data, "scores": listed} if (listed := [score._asdict() for score in scores]) else data


def read_run(data: JsonObject) -> Run | None:
    if data.get("version", OWN_VERSION) != OWN_VERSION:
        raise InputError("it was written by a newer release of ldai. Upgrade ldai to read it.")
    if "run" not in data:
        return None
    run: Run = _run_format().load_run(to_json(data["run"]))
    for value in (run, run.shadow, run.fingerprints):
        _check(value)
    if run.steps or not all(isinstance(tag, str) for tag in run.tags.values()):
        raise TypeError
    return run


def _check(value: Any) -> None:
    """Refuse a named tuple with a text, number or flag that is not what its class declares."""
    shape: type = type(value)
    for name, allowed in _simple_fields(shape) if value else ():
        item = getattr(value, name)
        is_number = type(item) in (int, float) and 0 <= item < 2**53
        kind = float if is_number else object if type(item) is float else type(item)
        if kind not in allowed and not (kind is str and item in allowed):
            raise InputError(f'ldai\'s own "{name}" in "meta" has a wrong value.')


@cache
def _simple_fields(shape: type) -> list[tuple[str, frozenset[object]]]:
    """The fields that hold one plain value, each with the types and the words that it may have."""

    def options(hint: object) -> set[object]:
        return set().union(*map(options, get_args(hint))) if get_origin(hint) in (Literal, Union, UnionType) else {hint}

    fields = ((name, frozenset(options(hint))) for name, hint in get_type_hints(shape).items())
    plain = (str, float, bool, NoneType)
    return [(name, allowed) for name, allowed in fields if all(o in plain or isinstance(o, str) for o in allowed)]


def read_scores(data: JsonObject) -> list[Score]:
    scores = [Score(**score) for score in data.get("scores", ())]
    for score in scores:
        _check(score._replace(value=abs(score.value)))
    return scores


def request_data(step: ModelStep) -> dict[str, Json]:
    request = step.request._replace(custom={k: v for k, v in step.request.custom.items() if k != KEPT})
    data = {name: value for name, default in _REQUEST_FIELDS.items() if (value := getattr(request, name)) != default}
    if any(tool.custom for tool in request.tools):
        data["tool_custom"] = [tool.custom for tool in request.tools]
    known = {"first_token_ms": step.first_token_ms, "cost": step.cost}
    return {"at": step.started_at, "ms": step.duration_ms, **data} | {k: v for k, v in known.items() if v is not None}


def restore_request(step: ModelStep, data: JsonObject) -> ModelStep:
    request = step.request
    fields = {name: data[name] for name in data.keys() & _REQUEST_TYPES.keys()}
    if not all(isinstance(value, _REQUEST_TYPES[name]) for name, value in fields.items()):
        raise TypeError
    if "custom" in fields:
        fields["custom"] = {**fields["custom"], **request.custom}
    if request.tools and "tool_custom" in data:
        customs = zip(request.tools, data["tool_custom"], strict=True)
        fields["tools"] = tuple(tool._replace(custom=freeze(dict(custom))) for tool, custom in customs)
    first_token_ms, cost = (amount(data, name) if name in data else None for name in ("first_token_ms", "cost"))
    request = request._replace(**{name: _frozen(value) for name, value in fields.items()}) if fields else request
    return ModelStep(request, None, amount(data, "at"), amount(data, "ms"), None, first_token_ms, cost)


def _frozen(value: Json) -> Json:
    return freeze(value) if isinstance(value, dict) else value


def response_data(response: Response, payload: JsonObject) -> dict[str, Json]:
    """The fields that would not be read from the payload as they are."""
    read = read_response(payload)[0]
    names = ("usage", "stop_reason", "model")
    return {name: value for name in names if (value := getattr(response, name)) != getattr(read, name)}


def _usage(listed: Json) -> Usage | None:
    counts = dict(zip(Usage._fields, listed, strict=True)) if listed else None
    return Usage(*(int(amount(counts, name)) for name in counts)) if counts else None


def restore_response(response: Response, data: JsonObject) -> Response:
    if not data:
        return response
    return response._replace(
        usage=_usage(data["usage"]) if "usage" in data else response.usage,
        stop_reason=field(data, "stop_reason", str, response.stop_reason),
        model=field(data, "model", str, response.model),
    )


def tool_data(step: ToolStep) -> JsonObject:
    return {"at": step.started_at, "ms": step.duration_ms, **({"is_error": True} if step.is_error else EMPTY)}


def restore_tool(step: ToolStep, data: JsonObject) -> ToolStep:
    if "at" not in data:
        return step
    return ToolStep(step.call, None, amount(data, "at"), amount(data, "ms"), bool(data.get("is_error")))
