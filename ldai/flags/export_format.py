"""The frame of LaunchDarkly's export format: all that ldclient needs to evaluate a flag, but not the flag's values."""

from collections.abc import Iterator
from typing import Annotated, Any, Required, TypedDict

from ldai.core.shapes import checked_by, configured
from ldai.core.values import Json, JsonObject
from ldai.core.variation_format import is_number
from ldai.flags.entries import Entry
from ldai.flags.mistakes import Mistakes, mapping, numbered, salvage

OPERATORS = (
    *("in", "startsWith", "endsWith", "contains", "matches", "before", "after"),
    *("lessThan", "lessThanOrEqual", "greaterThan", "greaterThanOrEqual"),
    *("semVerEqual", "semVerLessThan", "semVerGreaterThan"),
)

_strict = configured({"strict": True, "extra_fields_behavior": "allow"})


@_strict
class Clause(TypedDict, total=False):
    contextKind: str | None
    attribute: Required[str]
    op: Required[str]
    values: Required[list[Any]]
    negate: bool | None


def _naming_segments(clause: Clause) -> Clause:
    # ldclient decodes any value here, and then fails while it loads the flags.
    if clause["op"] == "segmentMatch" and not all(isinstance(key, str) for key in clause["values"]):
        raise ValueError("the values of segmentMatch are the keys of segments, in quotes")
    return clause


_Clauses = list[Annotated[Clause, checked_by(_naming_segments)]]


@_strict
class Share(TypedDict):
    variation: int
    weight: int


@_strict
class Rollout(TypedDict, total=False):
    variations: Required[list[Share]]
    contextKind: str | None
    bucketBy: str | None
    seed: int | None


@_strict
class Choice(TypedDict, total=False):
    variation: int | None
    rollout: Rollout | None


@_strict
class FlagRule(Choice, total=False):
    id: str | None
    clauses: Required[_Clauses]


@_strict
class Target(TypedDict, total=False):
    contextKind: str | None
    variation: Required[int]
    values: Required[list[str]]


@_strict
class Prerequisite(TypedDict):
    key: str
    variation: int


@_strict
class _Item(TypedDict, total=False):
    key: str | None
    version: int | None
    salt: str | None
    deleted: bool | None


@_strict
class Flag(_Item, total=False):
    on: bool | None
    variations: list[Any] | None
    offVariation: int | None
    fallthrough: Choice | None
    rules: list[FlagRule] | None
    targets: list[Target] | None
    contextTargets: list[Target] | None
    prerequisites: list[Prerequisite] | None


@_strict
class SegmentRule(TypedDict, total=False):
    clauses: Required[_Clauses]
    weight: int | None


@_strict
class Segment(_Item, total=False):
    included: list[str] | None
    excluded: list[str] | None
    rules: list[SegmentRule] | None


class ExportedFlags(TypedDict, total=False):
    flags: dict[str, Flag]
    flagValues: dict[str, Any]
    segments: dict[str, Segment] | None


def read_export(data: JsonObject, mistakes: Mistakes) -> dict[str, dict[str, Json]]:
    """The `flags` and `segments` of a file, each with a key and a version, and its `flagValues` as flags."""
    export: dict[str, dict[str, Json]] = {"flags": {}, "segments": {}}
    if not data.keys() & ExportedFlags.__annotations__.keys():
        return export
    found = salvage(ExportedFlags, data, mistakes)
    for section, items in export.items():
        for name, item in mapping(found.get(section)).items():
            if isinstance(item, dict):
                key = item.get("key") or name
                if key in items:
                    mistakes.append(((section, name), f'the key "{key}" is used twice'))
                items[key] = {**item, "key": key, "version": 1 if item.get("version") is None else item["version"]}
    for key, value in mapping(found.get("flagValues")).items():
        if key in export["flags"]:
            mistakes.append((("flagValues", key), f'the key "{key}" is used twice'))
        export["flags"][key] = constant_flag(key, value)
    return export


def constant_flag(key: str, value: Json) -> dict[str, Json]:
    return {"key": key, "version": 1, "on": True, "fallthrough": {"variation": 0}, "variations": [value]}


def variation_key(value: Json) -> str:
    key = mapping(mapping(value).get("_ldMeta")).get("variationKey")
    return key if isinstance(key, str) else ""


def exported_values(data: JsonObject) -> Iterator[tuple[str, tuple[str | int, ...], dict[str, Json]]]:
    """The flag key, the location and the value of each variation that is a mapping."""
    for name, flag in mapping(data.get("flags")).items():
        key = mapping(flag).get("key")
        for index, value in numbered(mapping(flag).get("variations")):
            yield key if key and isinstance(key, str) else name, ("flags", name, "variations", index), value
    for name, value in mapping(data.get("flagValues")).items():
        if isinstance(value, dict):
            yield name, ("flagValues", name), value


def exported_entries(data: JsonObject) -> Iterator[Entry]:
    """The entries of every `shadowConfiguration`, malformed ones too."""
    for config, at, value in exported_values(data):
        for slot, entries in mapping(mapping(value.get("shadowConfiguration")).get("shadows")).items():
            for index, entry in numbered(entries):
                yield Entry(
                    config,
                    slot,
                    str(entry.get("id") or ""),
                    str(entry.get("variationKey") or ""),
                    rate if is_number(rate := entry.get("samplingRate")) else None,
                    end if is_number(end := entry.get("endsAt")) else None,
                    str(entry.get("shadowTools") or "") or None,
                    variation_key(value) or None,
                    owner=str(entry.get("ownerId") or "") or None,
                    at=(*at, "shadowConfiguration", "shadows", slot, index),
                )
