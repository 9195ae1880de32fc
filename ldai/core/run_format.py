"""A run as versioned JSON. Each message is written once, however many steps send it.

The context, the private values and the list of sampled shadows are not written.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from ldai.core.errors import InputError
from ldai.core.messages import Message, Request, Response, Tool, ToolCall, Usage, message_data, read_message
from ldai.core.run import Fingerprints, ModelStep, Run, Step, ToolStep
from ldai.core.run_redaction import rebuild_variation
from ldai.core.shadow import ShadowLink
from ldai.core.values import EMPTY, Json, JsonObject, freeze, from_json, to_json
from ldai.core.variation import Input, Variation

VERSION = 1

NO_BASE = Request("")

_OPTIONAL = ("error", "error_type", "conversation_id", "graph_key", "parent_id", "trace_id", "redacted")
_OPTIONAL_AT = tuple((name, Run._fields.index(name)) for name in _OPTIONAL)
_SETTINGS = tuple((name, index) for index, name in enumerate(Request._fields) if name != "messages")
_NO_DETAILS = ((), "", "", False)
_new = tuple.__new__


def dump_run(run: Run) -> str:
    """The run as one line of JSON."""
    return to_json(run_data(run))


def load_run(text: str | bytes) -> Run:
    """The run that `dump_run` wrote. Raises InputError."""
    try:
        return read_run(from_json(text))
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError("This is not a run as ldai writes it.") from None


def variation_data(variation: Variation) -> dict[str, Json]:
    return {"source": variation.source, "config_key": variation.config_key, "fingerprint": variation.fingerprint}


def read_variation(data: JsonObject) -> Variation | None:
    return _parsed_variation(to_json((data["source"], data["config_key"], data["fingerprint"])))


@lru_cache(maxsize=64)
def _parsed_variation(text: str) -> Variation | None:
    return rebuild_variation(*from_json(text))


def base_of(variation: Variation) -> Request:
    """What all requests of a variation share: its settings, and its prompts that are not templates."""
    return variation.request(tuple(Message(role, text) for role, text in variation.prompt if isinstance(text, str)))


def base_data(base: Request) -> dict[str, Json]:
    return {**_changes(base, NO_BASE), "messages": [message_data(message) for message in base.messages]}


def read_base(data: JsonObject) -> Request:
    return _changed(NO_BASE, data, tuple(map(read_message, data["messages"])))


class _Messages:
    """The distinct messages of one run. A list of them is written as ranges of their numbers."""

    __slots__ = ("_numbers", "_seen", "data")

    def __init__(self, known: Sequence[Message]) -> None:
        self._numbers: dict[object, int] = {}
        for number, message in enumerate(known):
            self._numbers[message[:2] if message[:2] not in self._numbers else number] = number
        self._seen: dict[int, int] = {}
        self.data: list[Json] = []

    def ranges(self, messages: Sequence[Message]) -> list[int]:
        bounds: list[int] = []
        for message in messages:
            number = self._seen.get(id(message))
            if number is None:
                number = self._seen[id(message)] = self.number(message)
            if bounds and bounds[-1] == number:
                bounds[-1] += 1
            else:
                bounds += (number, number + 1)
        return bounds

    def number(self, message: Message) -> int:
        is_plain = type(message.content) is str and message[2:6] == _NO_DETAILS
        data = message[:2] if is_plain else message_data(message)
        count = len(self._numbers)
        number = self._numbers.setdefault(data if is_plain else to_json(data), count)
        if number == count:
            self.data.append(data)
        return number


def run_data(run: Run, base: Request = NO_BASE) -> dict[str, Json]:
    """The run, for `to_json`. With a `base`, what that holds is left out, and so is the variation."""
    messages = _Messages(base.messages)
    steps: list[dict[str, Json]] = []
    previous = base
    for step in run.steps:
        if isinstance(step, ToolStep):
            steps.append({"tool": step.call, "result": step.result, "at": step[2:4], "is_error": step.is_error})
            continue
        request, response, started_at, duration_ms, error, first_token_ms, cost = step
        entry: dict[str, Json] = {"at": (started_at, duration_ms), "cost": cost}
        entry["messages"] = messages.ranges(request.messages)
        if request[2:] != previous[2:] or request.model != previous.model:
            entry["request"], previous = _changes(request, previous), request
        if response is not None:
            # The encoder is several times slower on a named tuple than on a plain one.
            entry["response"] = (response.text, response.usage and tuple(response.usage), *response[2:6])
        if error is not None:
            entry["error"] = error
        if first_token_ms is not None:
            entry["first_token_ms"] = first_token_ms
        steps.append(entry)
    data = {"version": VERSION, "run": run[:6], "steps": steps, "messages": messages.data}
    if given := run.input:
        content = messages.number(_new(Message, ("user", given.content, (), "", "", False, None)))
        data["input"] = (content, given.variables or {}, messages.ranges(given.history))
    for name, index in _OPTIONAL_AT:
        if run[index]:
            data[name] = run[index]
    if run.variation and base is NO_BASE:
        data["variation"] = variation_data(run.variation)
    if run.shadow:
        data["shadow"] = tuple(run.shadow)
    if run.tags:
        data["tags"] = dict(run.tags)
    if run.fingerprints:
        data["fingerprints"] = tuple(run.fingerprints)
    if not run.captured:
        data["captured"] = False
    return data


def read_run(data: JsonObject, base: Request = NO_BASE, variation: Variation | None = None) -> Run:
    """The run that `run_data` wrote, given the same `base`."""
    if data["version"] > VERSION:
        raise InputError(f"A run is in format {data['version']}, and this ldai reads up to {VERSION}. Upgrade ldai.")
    messages = [*base.messages]
    for item in data["messages"]:
        messages.append(read_message(item) if isinstance(item, dict) else _new(Message, (*item, *_NO_DETAILS, None)))
    steps: list[Step] = []
    request = base
    for entry in data["steps"]:
        started_at, duration_ms = entry["at"]
        if "tool" in entry:
            steps.append(ToolStep(_call(entry["tool"]), entry["result"], started_at, duration_ms, entry["is_error"]))
            continue
        request = _changed(request, entry.get("request"), _pick(messages, entry["messages"]))
        if response := entry.get("response"):
            text, usage, calls, *rest = response
            response = _new(Response, (text, usage and Usage(*usage), tuple(map(_call, calls)), *rest, None))
        details = (entry.get("error"), entry.get("first_token_ms"), entry["cost"])
        steps.append(_new(ModelStep, (request, response, started_at, duration_ms, *details)))
    if given := data.get("input"):
        given = Input(messages[given[0]].content, freeze(given[1]), _pick(messages, given[2]))
    link, hashes = data.get("shadow"), data.get("fingerprints")
    return Run(  # type: ignore[misc]
        *data["run"],
        steps=tuple(steps),
        variation=read_variation(data["variation"]) if "variation" in data else variation,
        input=given,
        shadow=link and ShadowLink(*link),
        tags=data.get("tags", EMPTY),
        fingerprints=hashes and Fingerprints(*hashes),
        captured=data.get("captured", True),
        **{name: data[name] for name in _OPTIONAL if name in data},
    )


def _changes(request: Request, previous: Request) -> dict[str, Json]:
    return {name: request[index] for name, index in _SETTINGS if request[index] != previous[index]}


def _changed(previous: Request, changes: JsonObject | None, messages: tuple[Message, ...]) -> Request:
    fields: list[Any] = [previous.model, messages, *previous[2:]]
    for name, index in _SETTINGS if changes else ():
        if changes and name in changes:
            value = freeze(changes[name])
            fields[index] = tuple(Tool(*tool) for tool in value) if name == "tools" else value
    return _new(Request, fields)


def _pick(messages: list[Message], bounds: list[int]) -> tuple[Message, ...]:
    picked: list[Message] = []
    for at in range(0, len(bounds), 2):
        picked += messages[bounds[at] : bounds[at + 1]]
    return tuple(picked)


def _call(data: list[Json]) -> ToolCall:
    return ToolCall(data[0], freeze(data[1]), data[2])
