"""Finds and reads a flags file, without loading ldclient."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ldai.core.documents import Document, read_document
from ldai.core.errors import InputError
from ldai.core.files import FilePath
from ldai.core.values import Json, JsonObject
from ldai.core.variation_format import is_enabled
from ldai.flags.export_format import variation_key
from ldai.flags.mistakes import Mistakes, mapping, numbered, unknown
from ldai.flags.short_form import plain, try_expanding

FLAGS_NAMES = ("flags.yaml", "flags.yml", "flags.json")
SHADOWS_NAMES = ("shadows.yaml", "shadows.yml", "shadows.json")


def find_flags(given: FilePath | None = None, names: Iterable[str] = FLAGS_NAMES) -> Path:
    """The given path, or else LDAI_FLAGS, or else the first of `names` in the current folder."""
    if found := given or os.environ.get("LDAI_FLAGS") or next(filter(os.path.exists, names), None):
        return Path(found)
    raise InputError("No flags file here. Name one with --flags or LDAI_FLAGS, or run `ldai init` to write one.")


def find_any(*given: Path | None) -> Path:
    """The one given file, or else the flags file, or else the shadows file in the current folder."""
    named = list(dict.fromkeys(filter(None, given)))
    if len(named) > 1:
        raise InputError(f"This command works on one file at a time, not on {' and '.join(map(str, named))}.")
    return find_flags(named[0] if named else None, FLAGS_NAMES + SHADOWS_NAMES)


def split_file(words: Sequence[str], usage: str) -> tuple[Path | None, list[str]]:
    """The file among a command's arguments, and one word for each name in `usage`; an absent `[NAME]` is empty."""
    file = next((word for word in words if word.lower().endswith((".json", ".yaml", ".yml"))), None)
    rest, names = [word for word in words if word is not file], usage.split()
    if not sum(name[0] != "[" for name in names) <= len(rest) <= len(names):
        raise InputError(f"Expected {usage}, and at most one .yaml or .json file. See --help.")
    return Path(file) if file else None, rest + [""] * (len(names) - len(rest))


def refuse(document: Document, mistakes: Mistakes) -> None:
    """Raise an InputError with the place of each mistake, if there is any."""
    if mistakes:
        raise document.errors(mistakes)


def flags_of(document: Document) -> dict[str, Json]:
    export, _, mistakes = try_expanding(plain(document.data))
    refuse(document, mistakes)
    return export


def read_flags(path: FilePath) -> dict[str, Json]:
    """A flags file of either form as LaunchDarkly's `flags` and `segments`. Raises InputError."""
    return flags_of(read_document(path))


def flag_named(export: JsonObject, config_key: str, path: FilePath) -> dict[str, Json]:
    if config_key not in export["flags"]:
        raise InputError(f"{path}: {unknown('config', config_key, export['flags'])}.")
    return dict(export["flags"][config_key])


def variations_of(flag: JsonObject) -> dict[str, Json]:
    """A flag's variations by name, and after them the candidates that only its shadows hold."""
    values = [value for _, value in numbered(flag.get("variations"))]
    found = {key: value for value in reversed(values) if (key := variation_key(value))}
    found = dict(reversed(found.items()))
    for value in values:
        for key, candidate in mapping(mapping(value.get("shadowConfiguration")).get("variations")).items():
            if is_enabled(candidate):
                found.setdefault(key, {**candidate, "_ldMeta": {**candidate["_ldMeta"], "variationKey": key}})
    return found
