"""Knows where a run holds text, and redacts each piece once."""

from collections.abc import Sequence
from contextvars import ContextVar
from copy import deepcopy
from operator import attrgetter
from typing import Protocol

from ldai.core.context import Context
from ldai.core.errors import InputError
from ldai.core.messages import Content, Message, Request, Response, Tool, ToolCall
from ldai.core.run import ModelStep, Run, Step, ToolStep
from ldai.core.values import EMPTY, FrozenDict, FrozenList, Json, JsonObject
from ldai.core.variation import Input, Variation
from ldai.core.variation_format import parse_variation

# The store's writer redacts thousands of runs a second, and this skips a Python-level call for each tuple.
_new = tuple.__new__
_PLAIN = Message("", "")[2:]
_SETTINGS = attrgetter("parameters", "tools", "output_schema", "custom")
_REMEMBERED_SETTINGS = 8

Settings = tuple[Json, ...]
"""The parameters, tools, output schema and custom data of a request or a variation."""

PRIVATE_CONTEXT: ContextVar[Context | None] = ContextVar("ldai_private_context", default=None)
"""Inside a served call, its context if that may have private values, which a recording of the call must lose too."""


class Cleaner(Protocol):
    def text(self, text: str, private: Sequence[str] = ()) -> str: ...

    def value(self, value: Json, private: Sequence[str] = ()) -> Json: ...


def may_have_private(context: Context) -> bool:
    attributes = context.attributes
    return any(context.privacy) or "_meta" in attributes or attributes.get("kind") == "multi"


def private_values(run: Run) -> tuple[str, ...]:
    """The text of every private attribute of the run's context."""
    if run.context and may_have_private(run.context):
        return (*run.private, *run.context.split()[1])
    return run.private


def rebuild_variation(source: Json, config_key: str, fingerprint: str) -> Variation | None:
    """A variation from redacted JSON, with the fingerprint that it had before. None if redaction broke its syntax."""
    try:
        variation = parse_variation(source, config_key, needs_prompt=False)
    except InputError:
        return None
    vars(variation)["fingerprint"] = fingerprint
    return variation


def redact_variation(variation: Variation, cleaner: Cleaner) -> Variation | None:
    source = cleaner.value(variation.source)
    if source is variation.source:
        return variation
    return rebuild_variation(source, variation.config_key, variation.fingerprint)


def without_prompts(run: Run) -> Run:
    """The run without anything that was sent to the model. An error's text goes too, since it may quote the prompt."""
    error = run.error_type or "error"
    steps: list[Step] = []
    for step in run.steps:
        if isinstance(step, ToolStep):
            steps.append(step._replace(result=step.result and ""))
            continue
        numbers = _numbers(step.request.parameters)
        tools = tuple(Tool(tool.name) for tool in step.request.tools)
        request = step.request._replace(messages=(), parameters=numbers, tools=tools, output_schema=None, custom=EMPTY)
        steps.append(step._replace(request=request, error=step.error and error))
    return run._replace(steps=tuple(steps), error=run.error and error, input=None, variation=None, shadows=())


class RunRedaction:
    """The redaction of one run. An agent sends the same messages at every step, so results are remembered.

    `harmless` lists the latest settings in which nothing was found, and is added to.
    """

    __slots__ = ("_changed", "_cleaner", "_harmless", "_messages", "_private", "_settings", "_texts")

    def __init__(self, cleaner: Cleaner, private: Sequence[str], harmless: list[Settings]) -> None:
        self._cleaner, self._private, self._harmless = cleaner, private, harmless
        self._texts: dict[str, str] = {}
        self._messages: dict[int, Message] = {}
        self._settings: tuple[Settings, Settings] = ((), ())
        self._changed = False

    def run(self, run: Run, variation: Variation | None) -> Run:
        """`variation` is the run's own, already redacted."""
        if run.variation and variation:
            self._settings = (_SETTINGS(run.variation), _SETTINGS(variation))
        steps = tuple(map(self._step, run.steps))
        if given := run.input:
            content, variables, history = given
            history = history and tuple(map(self._message, history))
            given = _new(Input, (self._content(content), variables and self._value(variables), history))
        error, tags = run.error and self._text(run.error), run.tags and self._value(FrozenDict(run.tags))
        # fmt: off
        return _new(Run, (
            run.id, run.kind, run.task_type, run.status, run.started_at, run.duration_ms, steps, error, run.error_type,
            variation, given, None, run.conversation_id, run.graph_key, run.parent_id, run.shadow, (), (), run.trace_id,
            tags, run.fingerprints, run.redacted or self._changed, run.captured,
        ))
        # fmt: on

    def _text(self, text: str) -> str:
        if (cleaned := self._texts.get(text)) is None:
            cleaned = self._texts[text] = self._cleaner.text(text, self._private)
            if cleaned is not text:
                self._changed = True
        return cleaned

    def _value(self, value: Json) -> Json:
        if not value:
            return value
        cleaned = self._cleaner.value(value, self._private)
        if cleaned is not value:
            self._changed = True
        return cleaned

    def _content(self, content: Content) -> Content:
        if isinstance(content, str):
            return self._text(content)
        return FrozenList(FrozenDict({name: self._field(name, part[name]) for name in part}) for part in content)

    def _field(self, name: str, value: Json) -> Json:
        return value if name == "type" else self._text(value) if isinstance(value, str) else self._value(value)

    def _calls(self, calls: Sequence[ToolCall]) -> tuple[ToolCall, ...]:
        return tuple([ToolCall(call.name, self._value(call.arguments), call.id) for call in calls]) if calls else ()

    def _message(self, message: Message) -> Message:
        if type(text := message.content) is str and message[2:] == _PLAIN:
            return message if (text := self._text(text)) == message.content else Message(message.role, text)
        cleaned = self._messages.get(id(message))
        if cleaned is None:
            role, content, calls, call_id, name, is_error, _ = message
            fields = (role, self._content(content), self._calls(calls), call_id, name and self._text(name), is_error)
            cleaned = self._messages[id(message)] = _new(Message, (*fields, None))
        return cleaned

    def _request(self, request: Request) -> Request:
        messages = tuple(map(self._message, request.messages))
        settings = cleaned = _SETTINGS(request)
        if settings == self._settings[0]:
            cleaned = self._settings[1]
        elif settings not in self._harmless:
            self._settings = (settings, cleaned := self._cleaned(settings))
            if cleaned == settings:
                # The caller may go on to change what it gave.
                self._harmless[:] = [deepcopy(cleaned), *self._harmless[:_REMEMBERED_SETTINGS]]
        if messages == request.messages and cleaned == settings:
            return request
        parameters, tools, schema, custom = cleaned
        return _new(
            Request, (request.model, messages, parameters, tools, request.provider, schema, custom, *request[7:])
        )

    def _cleaned(self, settings: Settings) -> Settings:
        parameters, tools, schema, custom = settings
        # A private number must not take the place of a limit that happens to equal it.
        numbers = _numbers(parameters)
        rest = self._value({name: value for name, value in parameters.items() if name not in numbers})
        tools = tuple(Tool(tool.name, *map(self._value, tool[1:])) for tool in tools)
        return FrozenDict({**numbers, **rest}), tools, self._value(schema), self._value(custom)

    def _step(self, step: Step) -> Step:
        if isinstance(step, ToolStep):
            return step._replace(call=self._calls([step.call])[0], result=step.result and self._text(step.result))
        request, response, started_at, duration_ms, error, first_token_ms, cost = step
        if response:
            text, usage, calls, stop_reason, model, thinking, _ = response
            text, thinking = text and self._text(text), thinking and self._text(thinking)
            calls = self._calls(calls) if calls else ()
            response = _new(Response, (text, usage, calls, stop_reason, model, thinking, None))
        error = error and self._text(error)
        return _new(ModelStep, (self._request(request), response, started_at, duration_ms, error, first_token_ms, cost))


def _numbers(parameters: JsonObject) -> dict[str, Json]:
    return {name: value for name, value in parameters.items() if isinstance(value, int | float)}
