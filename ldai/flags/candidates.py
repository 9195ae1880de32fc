"""Turns hand-written variations and shadows into LaunchDarkly's, inline candidates included."""

from collections.abc import Iterable, Iterator

from ldai.core.messages import SYSTEM_ROLES
from ldai.core.validation import InvalidDataError, Location
from ldai.core.values import Json, JsonObject
from ldai.core.variation import overlay
from ldai.core.variation_format import parse_variation
from ldai.flags.entries import Entry, default_id, read_end
from ldai.flags.export_format import variation_key
from ldai.flags.mistakes import Mistakes, mapping, numbered

_OF_THE_MODEL = {"model": "name", "parameters": "parameters", "custom": "custom", "region": "region"}
_AS_WRITTEN = ("instructions", "messages", "outputFormat", "evaluationMetricKey")
_ANY_MODEL = {"model": {"name": "any"}, "provider": {"name": "any"}}


def long_variation(name: str, short: JsonObject) -> dict[str, Json]:
    meta = {"enabled": True, "variationKey": name, "version": short.get("version", 1)}
    value = {"_ldMeta": {**meta, "mode": short.get("mode") or "completion"}, **_long_fields(short)}
    if judges := numbered(short.get("judges")):
        attached = [{"key": judge.get("key"), "samplingRate": judge.get("rate", 1)} for _, judge in judges]
        value["judgeConfiguration"] = {"judges": attached}
    return value


def _long_fields(short: JsonObject) -> dict[str, Json]:
    fields: dict[str, Json] = {}
    if model := {long: short[name] for name, long in _OF_THE_MODEL.items() if name in short}:
        fields["model"] = model
    if "provider" in short:
        fields["provider"] = {"name": short["provider"]}
    if "tools" in short:
        fields["tools"] = {
            name: {"name": name, "type": "function", **tool} if tool.get("type", "function") == "function" else tool
            for name, tool in mapping(short["tools"]).items()
        }
    return fields | {name: short[name] for name in _AS_WRITTEN if name in short}


def changed(served: JsonObject, name: str, changes: JsonObject) -> dict[str, Json]:
    """The served variation with short-form `changes`. Parameters merge; a prompt, tools or a schema replace."""
    patch = _long_fields(changes)
    whole = {field: patch.pop(field) for field in ("tools", "outputFormat") if field in patch}
    patch |= {"shadowConfiguration": None, "_ldMeta": {"enabled": True, "variationKey": name}}
    if "model" in changes or "provider" in changes:
        # These price the run at LaunchDarkly, and belong to the served model.
        patch["_ldMeta"] |= {"modelKey": None, "modelVersion": None}
    if "messages" in changes:
        patch.setdefault("instructions", None)
    elif "instructions" in changes:
        turns = [turn for _, turn in numbered(served.get("messages"))]
        patch["messages"] = [turn for turn in turns if turn.get("role") not in SYSTEM_ROLES] or None
    return overlay(served, patch) | whole


def check_short(short: JsonObject, at: Location, mistakes: Mistakes) -> None:
    """Add the mistakes in the templates and schemas of a short variation or of changes."""
    # What has the wrong shape is reported already, and is None here.
    fields = {name: value for name, value in _long_fields(short).items() if name not in _ANY_MODEL}
    try:
        parse_variation(_ANY_MODEL | fields, needs_prompt=False)
    except InvalidDataError as error:
        # The roles of messages belong to the shape, so only their content is news.
        found = [(where, cause) for where, cause in error.problems if where[0] != "messages" or where[-1] == "content"]
        mistakes += [((*at, *where), cause) for where, cause in found]


def read_entries(config: str, rule: str | None, shadows: Json, at: Location, mistakes: Mistakes) -> Iterator[Entry]:
    """The entries of one hand-written list of shadows."""
    seen = set()
    for index, shadow in numbered(shadows):
        name = shadow.get("variation") or ""
        entry = Entry(
            config,
            shadow.get("rule") or rule,
            shadow.get("id") or default_id(config, name),
            name,
            shadow.get("rate"),
            read_end(shadow.get("until")),
            shadow.get("tools"),
            shadow.get("primary"),
            shadow.get("changes"),
            shadow.get("owner"),
            (*at, index),
        )
        if name and (listing := (name, entry.id, entry.rule, entry.primary)) in seen:
            mistakes.append((entry.at, f'shadow "{entry.id}" is listed twice; remove one, or give it another "id"'))
        elif name:
            seen.add(listing)
        if entry.changes:
            check_short(entry.changes, (*entry.at, "changes"), mistakes)
        yield entry


def configuration(
    entries: Iterable[Entry], served: JsonObject, variations: JsonObject, slot: str | None = None
) -> dict[str, Json] | None:
    """The `shadowConfiguration` that the entries give one served variation. `slot` stands in for an absent rule."""
    slots: dict[str | None, list[Json]] = {}
    candidates = {}
    for entry in entries:
        if entry.primary in (None, variation_key(served)):
            slots.setdefault(entry.rule or slot, []).append(entry.as_launchdarkly())
            candidates[entry.variation] = (
                variations.get(entry.variation)
                if entry.changes is None
                else changed(served, entry.variation, entry.changes)
            )
    return {"shadows": slots, "variations": candidates} if slots else None


def check_names(entries: Iterable[Entry], mistakes: Mistakes) -> None:
    """Within one config, a candidate's name must mean one thing, since reports group runs by it."""
    meanings: dict[str, Json] = {}
    for entry in entries:
        if entry.variation and meanings.setdefault(entry.variation, entry.changes) != entry.changes:
            cause = f'another shadow gives "{entry.variation}" other changes; pick another name'
            mistakes.append(((*entry.at, "variation"), cause))
