"""A run as versioned JSON. Each message is written once, however many steps send it.

The context, the private values and the list of sampled shadows are not written.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

from ldai.core.errors import InputError
from ldai.core.messages import Content, Message, Request, Response, Tool, ToolCall, Usage, message_data, read_message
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


def load_run(written: str | bytes | JsonObject) -> Run:
    """The run that `dump_run` wrote, as text or parsed. Raises InputError."""
    try:
        return read_run(from_json(written) if isinstance(written, (str, bytes)) else written)
    except InputError:
        raise
    except ValueError, LookupError, TypeError, AttributeError:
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
    return _changed(NO_BASE, to_json(data))._replace(messages=tuple(map(read_message, data["messages"])))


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
            call, result, started_at, duration_ms, is_error = step
            at = (started_at, duration_ms)
            steps.append({"tool": _call_data(call), "result": result, "at": at, "is_error": is_error})
            continue
        request, response, started_at, duration_ms, error, first_token_ms, cost = step
        entry: dict[str, Json] = {"at": (started_at, duration_ms), "cost": cost}
        entry["messages"] = messages.ranges(request.messages)
        if request[2:] != previous[2:] or request.model != previous.model:
            entry["request"], previous = _changes(request, previous), request
        if response is not None:
            # The encoder is several times slower on a named tuple than on a plain one.
            text, usage, calls, stop_reason, model, thinking, _ = response
            called = list(map(_call_data, calls)) if calls else ()
            entry["response"] = (text, usage and tuple(usage), called, stop_reason, model, thinking)
        if error is not None:
            entry["error"] = error
        if first_token_ms is not None:
            entry["first_token_ms"] = first_token_ms
        steps.append(entry)
    data = {"version": VERSION, "run": run[:6], "steps": steps, "messages": messages.data}
    if given := run.input:
        content, variables, history = given
        data["input"] = (
            messages.number(_plain("user", content)),
            variables or {},
            history and messages.ranges(history),
        )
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
    messages = base.messages
    if listed := data["messages"]:
        messages += tuple([read_message(item) if type(item) is dict else _plain(*item) for item in listed])
    steps: list[Step] = []
    settings = base
    for entry in data["steps"]:
        started_at, duration_ms = entry["at"]
        if "tool" in entry:
            step = (_call(entry["tool"]), entry["result"], started_at, duration_ms, entry["is_error"])
            steps.append(_new(ToolStep, step))
            continue
        if "request" in entry:
            settings = _changed(settings, to_json(entry["request"]))
        request = _new(Request, (settings.model, _pick(messages, entry["messages"]), *settings[2:]))
        if response := entry.get("response"):
            text, usage, calls, stop_reason, model, thinking = response
            calls = tuple(map(_call, calls)) if calls else ()
            response = _new(Response, (text, usage and Usage(*usage), calls, stop_reason, model, thinking, None))
        error, first_token_ms, cost = entry.get("error"), entry.get("first_token_ms"), entry["cost"]
        steps.append(_new(ModelStep, (request, response, started_at, duration_ms, error, first_token_ms, cost)))
    get = data.get
    if given := get("input"):
        content, variables, history = given
        variables = freeze(variables) if variables else EMPTY
        given = _new(Input, (messages[content].content, variables, _pick(messages, history)))
    run_id, kind, task_type, status, started_at, duration_ms = data["run"]
    if "variation" in data:
        variation = read_variation(data["variation"])
    link, hashes = get("shadow"), get("fingerprints")
    # fmt: off
    return _new(Run, (
        run_id, kind, task_type, status, started_at, duration_ms, tuple(steps), get("error"), get("error_type"),
        variation, given, None, get("conversation_id"), get("graph_key"), get("parent_id"), link and ShadowLink(*link),
        (), (), get("trace_id"), get("tags", EMPTY), hashes and Fingerprints(*hashes), get("redacted", False),
        get("captured", True),
    ))
    # fmt: on


def _plain(role: str, content: Content) -> Message:
    return _new(Message, (role, content, (), "", "", False, None))


def _changes(request: Request, previous: Request) -> dict[str, Json]:
    return {name: request[index] for name, index in _SETTINGS if request[index] != previous[index]}


def _changed(previous: Request, changes: str) -> Request:
    fields = list(previous)
    for index, value in _read_changes(changes):
        fields[index] = value
    return _new(Request, fields)


@lru_cache(maxsize=64)
def _read_changes(text: str) -> list[tuple[int, Json]]:
    """Runs without a variation each name their tools and parameters, which are seldom new."""
    changes = dict(freeze(from_json(text)))
    if "tools" in changes:
        changes["tools"] = tuple(Tool(*tool) for tool in changes["tools"])
    return [(index, changes[name]) for name, index in _SETTINGS if name in changes]


def _pick(messages: tuple[Message, ...], bounds: list[int]) -> tuple[Message, ...]:
    if len(bounds) <= 2:
        return messages[bounds[0] : bounds[1]] if bounds else ()
    return tuple(chain.from_iterable(messages[bounds[at] : bounds[at + 1]] for at in range(0, len(bounds), 2)))


def _call_data(call: ToolCall) -> Json:
    return call.name, freeze(call.arguments), call.id


def _call(data: list[Json]) -> ToolCall:
    return _new(ToolCall, (data[0], freeze(data[1]), data[2]))
