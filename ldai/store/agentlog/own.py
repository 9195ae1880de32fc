"""What ldai keeps in a record's `meta`, so that a run comes back whole. In a payload it would change the id."""

import importlib
from collections.abc import Iterable
from functools import cache
from types import ModuleType, NoneType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from ldai.core.errors import InputError
from ldai.core.messages import Request, Response, Usage, read_content
from ldai.core.run import ModelStep, Run, Score, ToolStep
from ldai.core.values import EMPTY, Json, JsonObject, freeze, from_json
from ldai.store.agentlog.payloads import KEPT, amount, field, read_usage
from ldai.store.agentlog.records import OWN_VERSION
from ldai.store.encoding import encode

_REQUEST_FIELDS = {name: Request._field_defaults[name] for name in Request._fields[4:]}
"""The fields of a request that its payload does not hold, with their defaults."""
_PLACES = {name: index for index, name in enumerate(Request._fields)}
_REQUEST_TYPES = {name: type(default) for name, default in _REQUEST_FIELDS.items()} | {
    "output_schema": dict,
    "custom": dict,
    "timeout": int | float,
}


@cache
def _run_format() -> ModuleType:
    # It loads the template and schema libraries, which a file from another recorder does not need.
    return importlib.import_module("ldai.core.run_format")


def run_data(run: Run, scores: Iterable[Score] = ()) -> dict[str, Json]:
    """A run without its steps."""
    data = {"run": from_json(encode(_run_format().run_data(run._replace(steps=())))), "steps": len(run.steps)}
    return {**data, "scores": listed} if (listed := [score._asdict() for score in scores]) else data


def read_run(data: JsonObject) -> Run | None:
    if data.get("version", OWN_VERSION) != OWN_VERSION:
        raise InputError("it was written by a newer release of ldai. Upgrade ldai to read it.")
    if "run" not in data:
        return None
    run: Run = _run_format().load_run(data["run"])
    for value in (run, run.shadow, run.fingerprints):
        _check(value)
    if run.steps or not all(isinstance(tag, str) for tag in run.tags.values()):
        raise TypeError
    if given := run.input:
        contents = (given.content, *(message.content for message in given.history))
        if not isinstance(given.variables, dict) or any(read_content(each, "input") != each for each in contents):
            raise TypeError
    return run


def _check(value: Any) -> None:
    """Refuse a named tuple with a text, number or flag that is not what its class declares."""
    shape: type = type(value)
    for index, allowed in _simple_fields(shape) if value else ():
        kind = type(item := value[index])
        if kind is float or kind is int:
            kind = float if 0 <= item < 2**53 else object
        if kind not in allowed and not (kind is str and item in allowed):
            raise InputError(f'ldai\'s own "{value._fields[index]}" in "meta" has a wrong value.')


@cache
def _simple_fields(shape: type) -> list[tuple[int, frozenset[object]]]:
    """The places of the fields that hold one plain value, each with the types and the words that it may have."""

    def options(hint: object) -> set[object]:
        return set().union(*map(options, get_args(hint))) if get_origin(hint) in (Literal, Union) else {hint}

    fields = enumerate(frozenset(options(hint)) for hint in get_type_hints(shape).values())
    plain = (str, float, bool, NoneType)
    return [(index, allowed) for index, allowed in fields if all(o in plain or isinstance(o, str) for o in allowed)]


def read_scores(data: JsonObject) -> list[Score]:
    scores = [Score(**score) for score in data.get("scores", ())]
    for score in scores:
        _check(score._replace(value=abs(score.value)))
    return scores


def request_data(step: ModelStep) -> dict[str, Json]:
    request = step.request
    if KEPT in request.custom:
        request = request._replace(custom={name: value for name, value in request.custom.items() if name != KEPT})
    data: dict[str, Json] = {"at": step.started_at, "ms": step.duration_ms}
    for (name, default), value in zip(_REQUEST_FIELDS.items(), request[4:], strict=True):
        if value != default:
            data[name] = value
    if request.tools and any(tool.custom for tool in request.tools):
        data["tool_custom"] = [tool.custom for tool in request.tools]
    if step.first_token_ms is not None:
        data["first_token_ms"] = step.first_token_ms
    if step.cost is not None:
        data["cost"] = step.cost
    return data


def restore_request(request: Request, data: JsonObject) -> ModelStep:
    """The step that `request_data` describes, before its answer."""
    fields = list(request)
    for name, value in data.items():
        if name in _REQUEST_TYPES:
            if not isinstance(value, _REQUEST_TYPES[name]):
                raise TypeError
            if isinstance(value, dict):
                value = freeze({**value, **request.custom} if name == "custom" else value)
            fields[_PLACES[name]] = value
    if request.tools and "tool_custom" in data:
        customs = zip(request.tools, data["tool_custom"], strict=True)
        fields[_PLACES["tools"]] = tuple(tool._replace(custom=freeze(dict(custom))) for tool, custom in customs)
    first_token_ms = amount(data, "first_token_ms") if "first_token_ms" in data else None
    cost = amount(data, "cost") if "cost" in data else None
    return ModelStep(Request._make(fields), None, amount(data, "at"), amount(data, "ms"), None, first_token_ms, cost)


def response_data(response: Response, payload: JsonObject) -> dict[str, Json]:
    """The fields that would not be read from the payload as they are."""
    data: dict[str, Json] = {}
    if response.usage != read_usage(payload.get("usage", EMPTY), payload["model"]):
        data["usage"] = response.usage
    if response.stop_reason != payload["stop_reason"]:
        data["stop_reason"] = response.stop_reason
    if response.model != payload["model"]:
        data["model"] = response.model
    return data


def _usage(listed: Json) -> Usage | None:
    counts = dict(zip(Usage._fields, listed, strict=True)) if listed else None
    return Usage(*(int(amount(counts, name)) for name in counts)) if counts else None


def restore_response(response: Response, data: JsonObject) -> Response:
    if not data:
        return response
    text, usage, calls, stop_reason, model, thinking, _ = response
    usage = _usage(data["usage"]) if "usage" in data else usage
    stop_reason, model = field(data, "stop_reason", str, stop_reason), field(data, "model", str, model)
    return Response(text, usage, calls, stop_reason, model, thinking)


def tool_data(step: ToolStep) -> JsonObject:
    return {"at": step.started_at, "ms": step.duration_ms, **({"is_error": True} if step.is_error else EMPTY)}


def restore_tool(step: ToolStep, data: JsonObject) -> ToolStep:
    if "at" not in data:
        return step
    return ToolStep(step.call, None, amount(data, "at"), amount(data, "ms"), bool(data.get("is_error")))
