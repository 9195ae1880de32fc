"""A task as plain JSON, for a queue or another process."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal, TypedDict

from ldai.core.context import Context, texts_in
from ldai.core.errors import InputError, TaskFormatError
from ldai.core.messages import Message, message_data, read_message, read_tool_call, tool_call_data
from ldai.core.run import ToolStep
from ldai.core.shadow import ShadowLink
from ldai.core.stripping import strip, without_settings
from ldai.core.task import Task
from ldai.core.validation import validate
from ldai.core.values import Json, freeze, from_json, thaw, to_json
from ldai.core.variation import ShadowTools, Variation
from ldai.core.variation_format import parse_variation

VERSION = 1

_MAX_PRIVATE = 1_000
_CREDENTIALS = frozenset(
    {
        *("apikey", "xapikey", "xgoogapikey", "ocpapimsubscriptionkey", "sdkkey", "password", "secret", "clientsecret"),
        *("authorization", "proxyauthorization", "cookie", "accesstoken", "authtoken", "azureadtoken"),
        *("awsaccesskeyid", "awssecretaccesskey", "awssessiontoken"),
    }
)


class _ToolResult(TypedDict):
    call: dict[str, Any]
    result: str | None
    is_error: bool


class _Task(TypedDict):
    id: str
    kind: Literal["shadow", "judge"]
    config_key: str
    variation: dict[str, Any]
    messages: list[dict[str, Any]]
    context: dict[str, Any]
    context_key: str
    private: list[tuple[int, int, int]]
    conversation_id: str | None
    graph_key: str | None
    parent_id: str
    shadow: ShadowLink | None
    tool_results: list[_ToolResult]
    judged: dict[str, Any] | None
    max_steps: int
    traceparent: str | None


def task_data(task: Task) -> dict[str, Json]:
    """The task without variables, credentials or private attributes.

    Where a message or a tool's result holds a private value, `private` gives its place, so that a worker can redact it.
    """
    public, private = task.context.split() if task.context else ({}, [])
    source = task.variation.source
    texts = _texts(task.messages, task.tool_results) if private else []
    return {
        "version": VERSION,
        "id": task.id,
        "kind": task.kind,
        "config_key": task.variation.config_key,
        "variation": thaw({**source, "model": without_settings(source["model"], _CREDENTIALS)}),
        "messages": [message_data(message) for message in task.messages],
        "context": public,
        "context_key": task.context.key if task.context else "",
        "private": [place for value in private if (place := _place_of(value, texts))],
        "conversation_id": task.conversation_id,
        "graph_key": task.graph_key,
        "parent_id": task.parent_id,
        "shadow": task.shadow._asdict() if task.shadow else None,
        "tool_results": [
            {"call": tool_call_data(step.call), "result": step.result, "is_error": step.is_error}
            for step in task.tool_results
        ],
        "judged": thaw(task.judged),
        "max_steps": task.max_steps,
        "traceparent": task.traceparent,
    }


def read_task(data: object) -> Task:
    """The task that `task_data` wrote, from a mapping or from JSON text. Raises TaskFormatError."""
    try:
        data = from_json(data) if isinstance(data, str | bytes) else data
        if not isinstance(data, Mapping) or type(data.get("version")) is not int:
            raise InputError('it is not a mapping with a "version"')
        if data["version"] <= VERSION:
            return _task(validate(_Task, data))
    except ValueError as error:
        raise TaskFormatError(f"This is not an ldai task: {str(error).rstrip('.')}.") from None
    raise TaskFormatError(
        f"The task has format version {data['version']}, and this ldai reads up to {VERSION}. Upgrade the worker."
    )


def _task(fields: _Task) -> Task:
    link = fields["shadow"]
    if (link is None) == (fields["kind"] == "shadow") or (link and not link.timeout_ms > 0):
        raise InputError('a shadow, and only a shadow, has a "shadow" with a positive "timeout_ms"')
    if len(places := dict.fromkeys(fields["private"])) > _MAX_PRIVATE:
        raise InputError(f'"private" has more than {_MAX_PRIVATE:,} places')
    messages = tuple(read_message(message) for message in fields["messages"])
    tool_results = tuple(
        ToolStep(read_tool_call(step["call"]), step["result"], 0.0, is_error=step["is_error"])
        for step in fields["tool_results"]
    )
    texts = _texts(messages, tool_results) if places else []
    return Task(
        fields["id"],
        fields["kind"],
        _variation(to_json(fields["variation"]), fields["config_key"], link.tools if link else "stripped"),
        messages,
        context=Context(fields["context_key"], freeze(fields["context"])),
        conversation_id=fields["conversation_id"],
        graph_key=fields["graph_key"],
        parent_id=fields["parent_id"],
        shadow=link,
        private=tuple(texts[at][start:end] for at, start, end in places if 0 <= at < len(texts)),
        tool_results=tool_results,
        judged=freeze(fields["judged"]),
        max_steps=fields["max_steps"],
        traceparent=fields["traceparent"],
    )


@lru_cache(maxsize=256)
def _variation(source: str, config_key: str, tools: ShadowTools) -> Variation:
    # Stripping again means that no task, however it was edited on the way, can give a shadow tools that act.
    return strip(parse_variation(from_json(source), config_key), tools)


def _texts(messages: tuple[Message, ...], tool_results: tuple[ToolStep, ...]) -> list[str]:
    """What a place counts in: the messages, the tools' results, and then every string of every call's arguments."""
    calls = [call for message in messages for call in message.tool_calls] + [step.call for step in tool_results]
    # Sorted, since a broker may reorder a mapping's keys.
    arguments = sorted(texts_in([call.arguments for call in calls]))
    return [message.text for message in messages] + [step.result or "" for step in tool_results] + arguments


def _place_of(value: str, texts: list[str]) -> list[int] | None:
    for index, text in enumerate(texts):
        if (start := text.find(value)) >= 0:
            return [index, start, start + len(value)]
    return None
