"""Expands the short, hand-written form of a flags file into LaunchDarkly's export format."""

from collections.abc import Collection
from typing import NamedTuple

from ldai.core.validation import InvalidDataError, Location
from ldai.core.values import Json, JsonObject, freeze, thaw
from ldai.flags.candidates import check_names, check_short, configuration, long_variation, read_entries
from ldai.flags.conditions import clauses
from ldai.flags.entries import FALLTHROUGH, Entry
from ldai.flags.export_format import constant_flag, read_export
from ldai.flags.mistakes import Mistakes, mapping, numbered, salvage, unknown
from ldai.flags.short_shapes import FIELDS, ShortFlags

SECTIONS = ("configs", "graphs", "flags", "flagValues", "segments")

_WHOLE = 100_000


class Expansion(NamedTuple):
    """`export` is usable only if there are no `mistakes`. `entries` are the shadows that the short form lists."""

    export: dict[str, dict[str, Json]]
    entries: list[Entry]
    mistakes: Mistakes


def expand(data: Json) -> dict[str, Json]:
    """LaunchDarkly's `flags` and `segments` for the data of a flags file in either form. Raises InputError."""
    export, _, mistakes = try_expanding(plain(data))
    if mistakes:
        raise InvalidDataError(mistakes)
    return export


def plain(data: Json) -> Json:
    """The data with only what JSON can hold: YAML's dates and keys become text, and its aliases copies."""
    return thaw(freeze(data))


def try_expanding(data: Json) -> Expansion:
    mistakes: Mistakes = []
    if not mapping(data).keys() & {*SECTIONS}:
        what = "is empty" if not data else "is a shadows file" if "shadows" in mapping(data) else "holds no flags"
        mistakes.append(((), f'{what}; a flags file starts with "configs", or LaunchDarkly\'s "flags" or "flagValues"'))
        return Expansion({"flags": {}, "segments": {}}, [], mistakes)
    expansion = Expansion(read_export(data, mistakes), [], mistakes)
    if "configs" not in data and "graphs" not in data:
        return expansion
    short, flags = salvage(ShortFlags, data, mistakes, FIELDS), expansion.export["flags"]
    keys = dict.fromkeys([*flags, *mapping(short.get("configs"))])
    for section, build in (("configs", _config), ("graphs", _graph)):
        for key, fields in mapping(short.get(section)).items():
            if key in flags:
                mistakes.append(((section, key), f'the key "{key}" is used twice'))
            if fields is not None:
                flag = build(key, fields, keys, expansion)
                off = {"on": not fields.get("off"), "offVariation": len(flag["variations"])}
                flags[key] = flag | off | {"variations": [*flag["variations"], {"_ldMeta": {"enabled": False}}]}
    return expansion


def rule_id(index: int, rule: JsonObject) -> str:
    return str(rule.get("id") or f"rule-{index + 1}")


def _config(key: str, config: JsonObject, keys: Collection[str], expansion: Expansion) -> dict[str, Json]:
    at, mistakes = ("configs", key), expansion.mistakes
    variations = {
        name: _variation(name, short, (*at, "variations", name), keys, mistakes)
        for name, short in mapping(config.get("variations")).items()
    }
    names = {name: index for index, name in enumerate(variations)}
    if "serve" not in config and len(names) > 1:
        mistakes.append(((*at, "serve"), "is missing; name the variation to serve"))
    fallthrough = _choice(config.get("serve"), (*at, "serve"), names, mistakes, config.get("by"))
    targets = [
        {**_choice(name, (*at, "targets", name), names, mistakes), "values": users}
        for name, users in mapping(config.get("targets")).items()
    ]
    entries = list(read_entries(key, FALLTHROUGH, config.get("shadows"), (*at, "shadows"), mistakes))
    rules: dict[str, Json] = {}
    for index, rule in numbered(config.get("rules")):
        here, name = (*at, "rules", index), rule_id(index, rule)
        if name in rules or name == FALLTHROUGH:
            mistakes.append(((*here, "id"), f'the rule id "{name}" is taken'))
        tests = clauses(mapping(rule.get("when")), (*here, "when"), mistakes, expansion.export["segments"])
        # ldclient gives the first variation to every context that lacks the kind of a rollout.
        kinds = {test["contextKind"] for test in tests}
        by = rule.get("by") or config.get("by") or (kinds.pop() if len(kinds) == 1 else None)
        rules[name] = {
            "id": name,
            "clauses": tests,
            **_choice(rule.get("serve"), (*here, "serve"), names, mistakes, by),
        }
        entries += read_entries(key, name, rule.get("shadows"), (*here, "shadows"), mistakes)
    _check_candidates(entries, names, mistakes)
    expansion.entries.extend(entries)
    values = [
        value | {"shadowConfiguration": shadows}
        if not mistakes and (shadows := configuration(entries, value, variations))
        else value
        for value in variations.values()
    ]
    targeting = {"salt": key, "targets": targets, "rules": list(rules.values()), "fallthrough": fallthrough}
    return {"key": key, "version": 1, **targeting, "variations": values}


def _variation(name: str, short: Json, at: Location, keys: Collection[str], mistakes: Mistakes) -> dict[str, Json]:
    if short is None:
        return {}
    if not any(field in short and short[field] not in ("", []) for field in ("instructions", "messages")):
        mistakes.append((at, 'needs "instructions" or "messages"'))
    check_short(short, at, mistakes)
    for index, judge in numbered(short.get("judges")):
        if judge.get("key") and judge["key"] not in keys:
            mistakes.append(((*at, "judges", index, "key"), unknown("config", judge["key"], keys)))
    return long_variation(name, short)


def _choice(
    serve: Json, at: Location, names: dict[str, int], mistakes: Mistakes, by: str | None = None
) -> dict[str, Json]:
    """A variation or a rollout."""
    shares = serve if isinstance(serve, dict) else {} if serve is None else {serve: 100}
    mistakes += [(at, unknown("variation", name, names)) for name in shares if names and name not in names]
    if not isinstance(serve, dict):
        return {"variation": names.get(serve, 0)}
    weights: list[Json] = [
        {"variation": names.get(name), "weight": round(share * _WHOLE / 100)} for name, share in shares.items()
    ]
    # Without the rest of a rounding, ldclient would give those buckets to the last variation, even one at 0%.
    max(weights, key=lambda share: share["weight"])["weight"] += _WHOLE - sum(share["weight"] for share in weights)
    return {"rollout": {"contextKind": by or "user", "variations": weights}}


def _check_candidates(entries: list[Entry], names: Collection[str], mistakes: Mistakes) -> None:
    check_names(entries, mistakes)
    for entry in entries if names else ():
        if entry.changes is None and entry.variation and entry.variation not in names:
            mistakes.append(((*entry.at, "variation"), unknown("variation", entry.variation, names)))
        if entry.changes is not None and entry.variation in names:
            cause = f'"{entry.variation}" is a variation already; a candidate with "changes" needs a name of its own'
            mistakes.append(((*entry.at, "variation"), cause))
        if entry.primary and entry.primary not in names:
            mistakes.append(((*entry.at, "primary"), unknown("variation", entry.primary, names)))


def _graph(key: str, graph: JsonObject, keys: Collection[str], expansion: Expansion) -> dict[str, Json]:
    at = ("graphs", key)
    nodes: list[tuple[Location, Json]] = [((*at, "root"), graph.get("root"))]
    edges: dict[str, list[Json]] = {}
    for source, targets in mapping(graph.get("edges")).items():
        nodes.append(((*at, "edges", source), source))
        edges[source] = []
        for index, target in enumerate(targets or ()):
            edge = target if isinstance(target, dict) else {"key": target}
            nodes.append(((*at, "edges", source, index), edge["key"]))
            handoff = {"description": edge["description"]} if edge.get("description") else {}
            edges[source].append({"key": edge["key"], "handoff": handoff})
    expansion.mistakes.extend(
        (where, unknown("config", node, keys)) for where, node in nodes if node and node not in keys
    )
    meta = {"enabled": True, "variationKey": key, "version": 1}
    return constant_flag(key, {"_ldMeta": meta, "root": graph.get("root"), "edges": edges})
