"""Lists, adds and stops the shadows of a flags file of either form, or of a shadows file."""

import contextlib
import re
import time
from collections.abc import Iterable
from pathlib import Path

from ldai.core.documents import Document, parse_document, read_document, read_text
from ldai.core.errors import InputError
from ldai.core.values import Json, JsonObject
from ldai.core.variation_format import is_enabled
from ldai.flags import splicing
from ldai.flags.candidates import changed, check_short
from ldai.flags.entries import FALLTHROUGH, Entry, default_id, read_end, read_rate, typed_value, written_end
from ldai.flags.export_format import exported_entries, exported_values, variation_key
from ldai.flags.mistakes import Mistakes, mapping, numbered, salvage, unknown, value_at
from ldai.flags.reading import flag_named, flags_of, refuse, variations_of
from ldai.flags.rewriting import rewrite
from ldai.flags.shadows_format import is_shadows_file, local_entries
from ldai.flags.short_form import plain, rule_id, try_expanding
from ldai.flags.short_shapes import Changes

_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?([smhdw])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def listed(data: Json, mistakes: Mistakes) -> list[Entry]:
    """Every entry of a file's plain data, and the mistakes that keep the file from loading."""
    if is_shadows_file(data):
        return local_entries(data, mistakes)
    expansion = try_expanding(data)
    mistakes += expansion.mistakes
    return expansion.entries + list(exported_entries(mapping(data)))


def list_shadows(path: Path, config: str | None = None) -> list[Entry]:
    document = read_document(path)
    entries = _loadable(document)
    if config is not None and not is_shadows_file(document.data):
        flag_named(flags_of(document), config, path)
    return _merged(entry for entry in entries if config in (None, entry.config))


def typed_changes(
    provider: str | None, model: str | None, instructions: str | None, parameters: Iterable[str]
) -> dict[str, Json]:
    """An inline candidate from options. `instructions` may be @FILE, and each parameter is name=value."""
    pairs = [parameter.partition("=") for parameter in parameters]
    if not all(name and equals for name, equals, _ in pairs):
        raise InputError("--param takes name=value, as in --param temperature=0.2.")
    if instructions and instructions.startswith("@"):
        instructions = read_text(instructions[1:]).replace("\r\n", "\n")
    values = {name: typed_value(value) for name, _, value in pairs} or None
    changes = {"provider": provider, "model": model, "parameters": values, "instructions": instructions}
    return {name: value for name, value in changes.items() if value is not None}


def new_entry(
    config: str,
    variation: str | None,
    rate: str,
    changes: JsonObject | None = None,
    *,
    until: str | None = None,
    name: str | None = None,
    rule: str | None = None,
    primary: str | None = None,
    tools: str | None = None,
    owner: str | None = None,
) -> Entry:
    """An entry from what a user typed. `until` may also be a duration from now, such as 7d."""
    variation = variation or (changes.get("model", "candidate") if changes else None)
    if not variation:
        raise InputError("Name the candidate: a variation of the config, or what to change, such as --model NAME.")
    if changes:
        mistakes: Mistakes = []
        check_short(salvage(Changes, changes, mistakes), (), mistakes)
        refuse(Document("The candidate", "", None), mistakes)
    if until and (span := _DURATION.fullmatch(until)):
        ends_at = read_end((time.time() + float(span[1]) * _SECONDS[span[2]]) // 1 * 1000)
    else:
        ends_at = read_end(float(until) if until and until.isdecimal() else until)
    if ends_at <= time.time() * 1000:
        raise InputError(f"the end time {written_end(ends_at)} is past; give a later one, or a duration such as 7d")
    name = name or default_id(config, variation)
    return Entry(config, rule, name, variation, read_rate(rate), ends_at, tools, primary, changes or None, owner)


def add_shadow(path: Path, entry: Entry, *, create: bool = False) -> Entry:
    """Write the entry, and return it as it is listed. With `create`, a missing file becomes a shadows file."""
    added = []

    def edit(document: Document) -> Document:
        entries, data = _loadable(document), plain(document.data)
        new = entry if is_shadows_file(data) else entry._replace(rule=entry.rule or FALLTHROUGH)
        if any(_overlap(new, old) for old in entries):
            raise InputError(
                f'{path}: "{new.config}" has the shadow "{new.id}" already. '
                f"Run `ldai shadow stop {new.id}` first, or give this one another --id."
            )
        if is_shadows_file(data):
            document = _add_local(document, new)
        elif new.config in mapping(data.get("configs")):
            document = _add_short(document, data["configs"][new.config], new)
        else:
            document = _add_exported(document, data, new, entries)
        _loadable(document)
        added.append(new)
        return document

    if create and not path.exists():
        text = (
            '{\n  "version": 1,\n  "shadows": {}\n}\n' if path.suffix.lower() == ".json" else "version: 1\nshadows:\n"
        )
        # A mistake in the entry must not leave an empty file behind.
        edit(parse_document(text, str(path)))
        with contextlib.suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
            file.write(text)
    rewrite(path, edit)
    return added[-1]


def stop_shadows(path: Path, name: str, which: str | None = None, rule: str | None = None) -> list[Entry]:
    """Remove the shadow with the id `name`; or those of the config `name`, all or with the id or variation `which`."""
    stopped: list[Entry] = []

    def edit(document: Document) -> Document:
        # A file that does not load may be mended by this very removal.
        entries = listed(plain(document.data), [])
        here = [entry for entry in entries if rule in (None, entry.rule)]
        stopped[:] = [entry for entry in here if which is None and entry.id == name] or [
            entry for entry in here if entry.config == name and which in (None, entry.id, entry.variation)
        ]
        if not stopped:
            _loadable(document)
            raise InputError(f"{path}: {unknown('shadow', which or name, dict.fromkeys(each.id for each in here))}.")
        for entry in reversed(stopped):
            document = splicing.remove(document, entry.at)
            if not value_at(plain(document.data), entry.at[:-1]):
                with contextlib.suppress(InputError):
                    document = splicing.remove(document, entry.at[:-1])
        _loadable(document)
        return document

    rewrite(path, edit)
    return _merged(stopped)


def _loadable(document: Document) -> list[Entry]:
    mistakes: Mistakes = []
    entries = listed(plain(document.data), mistakes)
    refuse(document, mistakes)
    return entries


def _merged(entries: Iterable[Entry]) -> list[Entry]:
    """LaunchDarkly's format repeats an entry in each variation that it runs beside."""
    groups: dict[object, list[Entry]] = {}
    for entry in entries:
        groups.setdefault(entry[:7], []).append(entry)
    return [
        group[0]._replace(primary=", ".join(entry.primary for entry in group if entry.primary) or None)
        for group in groups.values()
    ]


def _overlap(new: Entry, old: Entry) -> bool:
    limits = ((new.rule, old.rule), (new.primary, old.primary))
    return (new.config, new.id) == (old.config, old.id) and all(a is None or b is None or a == b for a, b in limits)


def _written(entry: Entry) -> dict[str, Json]:
    fields = {
        "variation": entry.variation,
        "rate": entry.rate,
        "until": written_end(entry.ends_at),
        "id": None if entry.id == default_id(entry.config, entry.variation) else entry.id,
        "rule": entry.rule,
        "primary": entry.primary,
        "tools": entry.tools,
        "owner": entry.owner,
        "changes": entry.changes,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _add_local(document: Document, entry: Entry) -> Document:
    if entry.changes is None:
        raise InputError(
            f"{document.name}: a shadows file cannot see a flag's other variations. "
            "Say what the candidate changes, with --model, --provider, --instructions or --param."
        )
    return splicing.append(document, ("shadows", entry.config), _written(entry))


def _add_short(document: Document, config: JsonObject, entry: Entry) -> Document:
    slots = {FALLTHROUGH: ()} | {
        rule_id(index, rule): ("rules", index) for index, rule in numbered(config.get("rules"))
    }
    _need(document, entry, "rule", entry.rule, slots)
    if entry.changes is None:
        _need(document, entry, "variation", entry.variation, config["variations"])
    at = ("configs", entry.config, *slots[entry.rule or FALLTHROUGH], "shadows")
    return splicing.append(document, at, _written(entry._replace(rule=None)))


def _add_exported(document: Document, data: JsonObject, entry: Entry, entries: list[Entry]) -> Document:
    flag = flag_named(flags_of(document), entry.config, document.name)
    slots = {FALLTHROUGH: flag.get("fallthrough")} | {r["id"]: r for _, r in numbered(flag.get("rules")) if r.get("id")}
    _need(document, entry, "rule", entry.rule, slots)
    variations = variations_of(flag)
    if entry.changes is None:
        _need(document, entry, "variation", entry.variation, variations)
    elif any(variation_key(value) == entry.variation for value in flag.get("variations") or ()):
        raise InputError(f'{document.name}: "{entry.variation}" is a variation already. Give the candidate a new name.')
    choice = mapping(slots[entry.rule or FALLTHROUGH])
    shares = [share for share in mapping(choice.get("rollout")).get("variations", ()) if share["weight"]]
    indexes = {each.get("variation") for each in (choice, *shares)}
    served = [
        (at, value)
        for config, at, value in exported_values(data)
        if config == entry.config and (at[0] == "flagValues" or at[-1] in indexes)
        if is_enabled(value) and entry.primary in (None, variation_key(value))
    ]
    if not served:
        what = f'"{entry.primary}"' if entry.primary else "an enabled variation"
        raise InputError(f'{document.name}: "{entry.rule}" of "{entry.config}" does not serve {what}.')
    for at, value in served:
        candidate = changed(value, entry.variation, entry.changes) if entry.changes else variations[entry.variation]
        candidate = {name: field for name, field in candidate.items() if name != "shadowConfiguration"}
        is_used = any(old.variation == entry.variation and old.at[: len(at)] == at for old in entries)
        document = _embed(document, (*at, "shadowConfiguration"), value, entry, candidate, is_used)
    return document


def _embed(
    document: Document, at: tuple[str | int, ...], served: JsonObject, entry: Entry, candidate: Json, is_used: bool
) -> Document:
    """LaunchDarkly's format holds a copy of the candidate inside the served variation."""
    copies, copy_at = mapping(served.get("shadowConfiguration")).get("variations"), (*at, "variations", entry.variation)
    slots = {entry.rule: [entry.as_launchdarkly()]}
    if "shadowConfiguration" not in served:
        return splicing.put(document, at, {"shadows": slots, "variations": {entry.variation: candidate}})
    if mapping(copies).get(entry.variation) != candidate:
        if is_used:
            raise document.error(copy_at, "a running shadow uses another candidate of this name; stop that one first")
        if entry.variation in mapping(copies):
            document = splicing.remove(document, copy_at)
        document = splicing.put(document, copy_at, candidate)
    return splicing.append(document, (*at, "shadows", entry.rule or FALLTHROUGH), entry.as_launchdarkly())


def _need(document: Document, entry: Entry, kind: str, name: str | None, known: JsonObject) -> None:
    if name not in known:
        raise InputError(f'{document.name}: in "{entry.config}", {unknown(kind, name, known)}.')
