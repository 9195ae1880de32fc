"""Finds every mistake in a flags or shadows file, also those that do not keep it from loading."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

from ldai.core.documents import read_document
from ldai.core.errors import InputError
from ldai.core.files import FilePath
from ldai.core.shadow import why_malformed
from ldai.core.validation import InvalidDataError, Location, dotted
from ldai.core.values import Json, JsonObject
from ldai.core.variation_format import is_enabled, is_number, parse_variation
from ldai.flags.conditions import clause_mistake
from ldai.flags.entries import FALLTHROUGH, Entry, read_end, read_rate, written_end
from ldai.flags.export_format import exported_entries, exported_values
from ldai.flags.mistakes import Mistakes, mapping, numbered, unknown
from ldai.flags.shadows_format import is_shadows_file, local_entries
from ldai.flags.short_form import SECTIONS, plain, try_expanding

_Found = Iterator[tuple[Location, str]]
# Finding a line searches the file, so past this many mistakes only the path is given.
_MAX_PLACED = 1000
_AI_FIELDS = frozenset({"_ldMeta", "shadowConfiguration"})


class Problem(NamedTuple):
    line: int | None
    path: str
    message: str

    def described(self, file: str) -> str:
        return f"{file}{f':{self.line}' if self.line else ''}: {self.path}: {self.message}"


class Checked(NamedTuple):
    """`loads` says whether a client would take the file, whatever its `problems`."""

    file: str
    loads: bool
    configs: int
    shadows: int
    problems: list[Problem]
    providers: list[str]


def check_file(path: FilePath) -> Checked:
    """Raises InputError only for a file that cannot be read as JSON or YAML, or that holds no flags at all."""
    document = read_document(path)
    data = plain(document.data)
    mistakes: Mistakes = []
    sections: tuple[str, ...]
    if is_shadows_file(data):
        entries, flags = local_entries(data, mistakes), {}
        configs, sections = len(mapping(data["shadows"])), ("shadows",)
    else:
        export, entries, mistakes = try_expanding(data)
        if mistakes and not mistakes[0][0]:
            raise document.error(*mistakes[0])
        flags = export["flags"]
        configs, sections = len(flags), SECTIONS
    loads = not mistakes
    mistakes += [
        ((name,), f"is not a known section; those are {', '.join(sections)}")
        for name in data
        if name not in (*sections, "version") and not name.startswith(("$", "x-"))
    ]
    mistakes += [((*entry.at, "until"), cause) for entry in entries if (cause := _past(entry.ends_at))]
    if flags:
        mistakes += _exported(data, flags, export["segments"])
        entries += exported_entries(data)
    problems = [
        Problem(document.line(at) if number < _MAX_PLACED else None, dotted(at), cause)
        for number, (at, cause) in enumerate(mistakes)
    ]
    problems.sort(key=lambda problem: problem.line or math.inf)
    shadows = len({(entry.config, entry.id) for entry in entries})
    return Checked(str(path), loads, configs, shadows, problems, _providers(flags, entries))


def _providers(flags: JsonObject, entries: list[Entry]) -> list[str]:
    values = [value for flag in flags.values() for _, value in numbered(flag.get("variations"))]
    values += [candidate for value in values for candidate in _candidates(value).values()]
    names = [mapping(value.get("provider")).get("name") for value in values if is_enabled(value)]
    names += [entry.changes.get("provider") for entry in entries if entry.changes]
    return sorted({name for name in names if name and isinstance(name, str)})


def _candidates(value: JsonObject) -> JsonObject:
    return mapping(mapping(value.get("shadowConfiguration")).get("variations"))


def _past(ends_at: float | None) -> str | None:
    if ends_at is None or ends_at > time.time() * 1000:
        return None
    return f"the end time {written_end(ends_at)} is past, so the shadow does not run; move it, or remove the shadow"


def _exported(data: JsonObject, flags: JsonObject, segments: JsonObject) -> _Found:
    for name, flag in mapping(data.get("flags")).items():
        if isinstance(flag, dict) and not flag.get("deleted"):
            yield from _targeting(flag, ("flags", name), flags, segments)
    for key, at, value in exported_values(data):
        # Other flags may share the file, with values of any shape.
        if value.keys() & _AI_FIELDS or {"model", "provider"} <= value.keys():
            yield from _value(value, at, flags)
            yield from _shadows(value, (*at, "shadowConfiguration"), flags.get(key, {}), flags)


def _targeting(flag: JsonObject, at: Location, flags: JsonObject, segments: JsonObject) -> _Found:
    values = flag["variations"] if isinstance(flag.get("variations"), list) else []
    if any(mapping(value).keys() & _AI_FIELDS for value in values):
        others = (index for index, value in enumerate(values) if not isinstance(value, dict))
        yield from (((*at, "variations", index), "a variation must be a JSON object") for index in others)
    if flag.get("on") is None:
        yield (*at, "on"), "is missing, so the flag is off; set it to true or false"
    choices: list[tuple[Location, JsonObject]] = [((*at, "fallthrough"), mapping(flag.get("fallthrough")))]
    for section in ("rules", "targets", "contextTargets"):
        choices += [((*at, section, index), choice) for index, choice in numbered(flag.get(section))]
    indexes = [((*at, "offVariation"), flag.get("offVariation"))]
    for here, choice in choices:
        shares = numbered(mapping(choice.get("rollout")).get("variations"))
        if choice.get("variation") is None and not shares:
            yield here, 'needs a "variation" or a "rollout"'
        indexes.append(((*here, "variation"), choice.get("variation")))
        indexes += [((*here, "rollout", "variations", n, "variation"), share.get("variation")) for n, share in shares]
        total = sum(share["weight"] for _, share in shares if is_number(share.get("weight")))
        if shares and total != 100_000:
            yield (*here, "rollout"), f"the weights add up to {total}, not 100000"
        for index, clause in numbered(choice.get("clauses")):
            is_whole = isinstance(clause.get("op"), str) and isinstance(clause.get("values"), list)
            if is_whole and (cause := clause_mistake(clause, segments)):
                yield (*here, "clauses", index), cause
    for here, chosen in indexes:
        if type(chosen) is int and not 0 <= chosen < len(values):
            yield here, f"variation {chosen} does not exist (there are {len(values)}, counted from 0)"
    for index, needed in numbered(flag.get("prerequisites")):
        if str(needed.get("key")) not in flags:
            yield (*at, "prerequisites", index, "key"), unknown("flag", needed.get("key"), flags)


def _value(value: Json, at: Location, flags: JsonObject) -> _Found:
    if not is_enabled(value):
        if mapping(mapping(value).get("_ldMeta")).get("enabled") is not False and mapping(value).keys() - {"_ldMeta"}:
            yield (*at, "_ldMeta", "enabled"), "is neither true nor false, so the variation is off"
        return
    if "root" in value and "model" not in value:
        nodes = [((*at, "root"), value["root"])]
        for source, edges in mapping(value.get("edges")).items():
            nodes += [((*at, "edges", source, index, "key"), edge.get("key")) for index, edge in numbered(edges)]
        yield from ((here, unknown("config", node, flags)) for here, node in nodes if str(node) not in flags)
        return
    try:
        parse_variation(value)
    except InvalidDataError as error:
        yield from (((*at, *where), cause) for where, cause in error.problems)
    for index, judge in numbered(mapping(value.get("judgeConfiguration")).get("judges")):
        here = (*at, "judgeConfiguration", "judges", index)
        if str(judge.get("key")) not in flags:
            yield (*here, "key"), unknown("config", judge.get("key"), flags)
        yield from _rate(judge.get("samplingRate"), here)


def _rate(rate: Json, at: Location) -> _Found:
    try:
        read_rate(rate if is_number(rate) else None)
    except InputError as error:
        yield (*at, "samplingRate"), str(error)


def _shadows(value: JsonObject, at: Location, flag: JsonObject, flags: JsonObject) -> _Found:
    if (configuration := value.get("shadowConfiguration")) is None:
        return
    if not isinstance(configuration, dict) or not isinstance(configuration.get("shadows") or {}, dict):
        yield at, 'must be an object whose "shadows" maps "fallthrough" and rule ids to lists'
        return
    candidates = _candidates(value)
    for name, candidate in candidates.items():
        yield from _value(candidate, (*at, "variations", name), flags)
    slots = dict.fromkeys([FALLTHROUGH, *(str(rule["id"]) for _, rule in numbered(flag.get("rules")) if "id" in rule)])
    for slot, entries in mapping(configuration.get("shadows")).items():
        here = (*at, "shadows", slot)
        if entries and slot not in slots:
            yield here, unknown("rule", slot, slots)
        if not isinstance(entries or [], list):
            yield here, "must be a list"
            continue
        seen = set()
        for index, entry in enumerate(entries or ()):
            if cause := why_malformed(entry):
                yield (*here, index), f"{cause}, so the entry is skipped"
            elif (listing := (entry["id"], entry["variationKey"])) in seen:
                yield (*here, index), f'shadow "{entry["id"]}" is listed twice'
            else:
                seen.add(listing)
            yield from _entry(mapping(entry), (*here, index), candidates)


def _entry(entry: JsonObject, at: Location, candidates: JsonObject) -> _Found:
    if (name := entry.get("variationKey")) and isinstance(name, str):
        if name not in candidates:
            yield (*at, "variationKey"), f"{unknown('variation', name, candidates)} in this shadowConfiguration"
        elif not is_enabled(candidates[name]):
            yield (*at, "variationKey"), f'variation "{name}" is disabled, so the shadow does not run'
    if is_number(entry.get("samplingRate")):
        yield from _rate(entry["samplingRate"], at)
    if is_number(entry.get("endsAt")):
        try:
            cause = _past(read_end(entry["endsAt"]))
        except InputError as error:
            cause = str(error)
        if cause:
            yield (*at, "endsAt"), cause
