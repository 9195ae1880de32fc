"""A variation, parsed and compiled, and the input that it is rendered with."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from ldai.core.errors import InputError
from ldai.core.ids import fingerprint
from ldai.core.messages import SYSTEM_ROLES, Content, Message, Request, Tool, read_content, read_message
from ldai.core.schema import Schema
from ldai.core.template import Template
from ldai.core.values import EMPTY, FrozenDict, Json, JsonObject, freeze

ShadowTools = Literal["stripped", "replay"]

# Building a named tuple from all of its fields this way skips a Python-level call on the request path.
_new = tuple.__new__
_BEHAVIOUR = ("model", "provider", "messages", "instructions", "tools", "outputFormat")


class Input(NamedTuple):
    """A snapshot of what the caller gave."""

    content: Content = ""
    variables: JsonObject = EMPTY
    history: tuple[Message, ...] = ()


def read_input(content: Any, variables: Mapping[str, Any] | None, history: Iterable[Any] | None) -> Input:
    """Take the snapshot. The history loses its system turns, since the variation owns the prompt."""
    turns = []
    for turn in history or ():
        if (
            type(turn) is dict
            and len(turn) == 2
            and type(text := turn.get("content")) is str
            and type(role := turn.get("role")) is str
        ):
            if role not in SYSTEM_ROLES:
                turns.append(_new(Message, (role, text, (), "", "", False, None)))
        elif (message := read_message(turn, "each turn of history")).role not in SYSTEM_ROLES:
            turns.append(message)
    values = freeze(variables) if variables else EMPTY
    if type(values) is not FrozenDict:
        raise InputError(f"variables must be a mapping, not {type(variables).__name__}.")
    return _new(Input, (content if type(content) is str else read_content(content, "The input"), values, tuple(turns)))


class Judge(NamedTuple):
    """A judge config attached to a variation, and the share of runs that it scores."""

    key: str
    rate: float


@dataclass(frozen=True, eq=False)
class Variation:
    """One value of an AI Config. `source` is its JSON without shadows, from which `parse_variation` makes it again.

    `parameters` holds no function tools: those are in `tools`, wherever the source had them.
    """

    source: JsonObject
    config_key: str
    key: str
    version: int
    mode: str
    provider: str
    model: str
    region: str
    model_key: str | None
    model_version: int | None
    parameters: JsonObject
    custom: JsonObject
    prompt: tuple[tuple[str, Template | Content], ...]
    tools: tuple[Tool, ...]
    output_schema: JsonObject | None
    judges: tuple[Judge, ...]
    metric_key: str | None

    @cached_property
    def fingerprint(self) -> str:
        """Equal for variations that send the same requests, whatever their keys, versions, judges and shadows."""
        return fingerprint({name: value for name in _BEHAVIOUR if (value := self.source.get(name))})

    @cached_property
    def tool_schemas(self) -> Mapping[str, Schema]:
        return {tool.name: Schema(tool.parameters) for tool in self.tools}

    @cached_property
    def output_check(self) -> Schema | None:
        return None if self.output_schema is None else Schema(self.output_schema)

    def render(self, given: Input, context: JsonObject = EMPTY) -> tuple[Message, ...]:
        """The prompt, the history, then the input. Only the prompt is a template."""
        content, variables, history = given
        data = {**variables, "ldctx": context, "ldContext": context}
        messages = []
        for role, prompt in self.prompt:
            text = prompt.render(data) if type(prompt) is Template else prompt
            messages.append(_new(Message, (role, text, (), "", "", False, None)))
        messages += history
        if content:
            messages.append(_new(Message, ("user", content, (), "", "", False, None)))
        return tuple(messages)

    def request(
        self, messages: tuple[Message, ...], is_shadow: bool = False, stream: bool = False, timeout: float | None = None
    ) -> Request:
        return _new(
            Request,
            (
                self.model,
                messages,
                self.parameters,
                self.tools,
                self.provider,
                self.output_schema,
                self.custom,
                self.region,
                self.mode,
                self.config_key,
                self.key,
                is_shadow,
                stream,
                timeout,
            ),
        )

    def __repr__(self) -> str:
        return f"<Variation {self.config_key}/{self.key} v{self.version} {self.provider}:{self.model}>"


def overlay(base: JsonObject, changes: JsonObject) -> dict[str, Json]:
    """`base` with some fields changed, as a JSON merge patch: mappings merge, null removes, the rest replaces."""
    merged = dict(base)
    for name, value in changes.items():
        if value is None:
            merged.pop(name, None)
        elif isinstance(value, Mapping):
            merged[name] = overlay(old if isinstance(old := merged.get(name), Mapping) else {}, value)
        else:
            merged[name] = value
    return merged
