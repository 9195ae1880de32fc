"""Reads LaunchDarkly's JSON for a variation."""

from collections.abc import Mapping
from typing import Any, Literal, Required, TypedDict

from ldai.core.errors import InputError
from ldai.core.messages import Content, Tool, read_content
from ldai.core.schema import Schema
from ldai.core.template import Template
from ldai.core.validation import InvalidDataError, Location, validate
from ldai.core.values import EMPTY, Json, JsonObject, freeze
from ldai.core.variation import Judge, Variation


class _Meta(TypedDict, total=False):
    variationKey: str | None
    version: int | None
    mode: str | None


class _Model(TypedDict, total=False):
    name: Required[str]
    parameters: dict[str, Any] | None
    custom: dict[str, Any] | None
    region: str | None


class _Provider(TypedDict):
    name: str


class _Message(TypedDict):
    role: Literal["system", "developer", "user", "assistant"]
    content: Any


class _Variation(TypedDict, total=False):
    _ldMeta: _Meta | None
    model: Required[_Model]
    provider: Required[_Provider]
    messages: list[_Message] | None
    instructions: str | None
    tools: dict[str, dict[str, Any]] | list[dict[str, Any]] | None
    outputFormat: dict[str, Any] | None
    evaluationMetricKey: str | None
    evaluationMetricKeys: list[str] | None


def is_enabled(value: Json) -> bool:
    meta = value.get("_ldMeta") if isinstance(value, Mapping) else None
    return isinstance(meta, Mapping) and meta.get("enabled") is True


def is_number(value: Json) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and value == value


def parse_variation(value: Json, config_key: str = "", *, needs_prompt: bool = True) -> Variation:
    """Parse and compile a variation, enabled or not. Raises InvalidDataError.

    A variation made from a recorded call may have no prompt of its own: `needs_prompt=False` allows that.
    """
    if not isinstance(value, Mapping):
        raise InvalidDataError([((), f"a variation is a JSON object, not {type(value).__name__}")])
    source = freeze({name: field for name, field in value.items() if name != "shadowConfiguration"})
    fields = validate(_Variation, source)
    meta, model = fields.get("_ldMeta") or {}, fields["model"]
    problems: list[tuple[Location, str]] = [
        ((name, "name"), "is empty") for name in ("model", "provider") if not source[name]["name"]
    ]
    key = meta.get("variationKey") or ""
    prompt = _prompt(fields, f'Variation "{key}" of "{config_key}"', problems)
    if needs_prompt and not (fields.get("instructions") or fields.get("messages")):
        problems.append(((), 'a variation needs "instructions" or at least one of "messages"'))
    tools, parameters = _tools(source, problems)
    if output_schema := source.get("outputFormat") or None:
        _check_schema(output_schema, ("outputFormat",), problems)
    if problems:
        raise InvalidDataError(problems)
    raw_meta = source.get("_ldMeta") or {}
    return Variation(
        source=source,
        config_key=config_key,
        key=key,
        version=1 if (version := meta.get("version")) is None else version,
        mode=mode if (mode := meta.get("mode")) in ("agent", "judge") and mode else "completion",
        provider=fields["provider"]["name"],
        model=model["name"],
        region=model.get("region") or "",
        model_key=name if isinstance(name := raw_meta.get("modelKey"), str) and name else None,
        model_version=number if type(number := raw_meta.get("modelVersion")) is int else None,
        parameters=parameters,
        custom=source["model"].get("custom") or EMPTY,
        prompt=prompt,
        tools=tools,
        output_schema=output_schema,
        judges=_judges(source.get("judgeConfiguration")),
        metric_key=fields.get("evaluationMetricKey") or next(iter(fields.get("evaluationMetricKeys") or ()), None),
    )


def _prompt(
    fields: _Variation, place: str, problems: list[tuple[Location, str]]
) -> tuple[tuple[str, Template | Content], ...]:
    turns: list[tuple[Location, str, Any]] = [
        (("messages", index, "content"), message["role"], message["content"])
        for index, message in enumerate(fields.get("messages") or ())
    ]
    if instructions := fields.get("instructions"):
        turns.insert(0, (("instructions",), "system", instructions))
    prompt: list[tuple[str, Template | Content]] = []
    for at, role, content in turns:
        try:
            if isinstance(content, str):
                template = Template(content, place)
                prompt.append((role, template.render(EMPTY) if template.is_static else template))
            else:
                prompt.append((role, read_content(content, "it")))
        except InputError as error:
            problems.append((at, str(error)))
    return tuple(prompt)


def is_function(entry: Json) -> bool:
    """Whether the application runs this tool. The provider runs the others, such as web search."""
    return isinstance(entry, Mapping) and entry.get("type", "function") in ("function", "custom")


def _tools(source: JsonObject, problems: list[tuple[Location, str]]) -> tuple[tuple[Tool, ...], JsonObject]:
    parameters = dict(source["model"].get("parameters") or ())
    older = _entries(parameters.pop("tools", None), ("model", "parameters", "tools"))
    newer = _entries(source.get("tools"), ("tools",))
    if hosted := [entry for _, entry in (*newer, *older) if not is_function(entry)]:
        parameters["tools"] = hosted
    tools = []
    for at, entry in older if source.get("tools") is None else newer:
        if not is_function(entry):
            continue
        spec = entry["function"] if isinstance(entry.get("function"), Mapping) else entry
        name = spec.get("name") or at[-1]
        schema = spec.get("parameters") or spec.get("input_schema") or freeze({"type": "object", "properties": {}})
        if not isinstance(name, str):
            problems.append((at, 'a tool needs a "name"'))
            continue
        _check_schema(schema, (*at, "parameters"), problems)
        tools.append(Tool(name, str(spec.get("description") or ""), schema, entry.get("customParameters") or EMPTY))
    return tuple(tools), freeze(parameters)


def _entries(tools: Json, at: Location) -> list[tuple[Location, Json]]:
    pairs = tools.items() if isinstance(tools, Mapping) else enumerate(tools if isinstance(tools, list) else ())
    return [((*at, key), entry) for key, entry in pairs]


def _check_schema(schema: JsonObject, at: Location, problems: list[tuple[Location, str]]) -> None:
    try:
        Schema(schema)
    except InputError as error:
        problems.append((at, str(error)))


def _judges(configuration: Json) -> tuple[Judge, ...]:
    # A malformed judge is skipped: it must not cost the request that it would only have scored.
    entries = configuration.get("judges") if isinstance(configuration, Mapping) else None
    return tuple(
        Judge(entry["key"], entry["samplingRate"])
        for entry in (entries if isinstance(entries, list) else ())
        if isinstance(entry, Mapping) and isinstance(entry.get("key"), str) and is_number(entry.get("samplingRate"))
    )
