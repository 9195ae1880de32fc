"""Removes keys, tokens and personal data from text, JSON values and runs."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from operator import is_
from os import PathLike
from typing import Any

from ldai.core.documents import read_document
from ldai.core.errors import InputError
from ldai.core.run import Run
from ldai.core.run_redaction import RunRedaction, Settings, private_values, redact_variation, without_prompts
from ldai.core.secret_patterns import SecretPattern, field_secret, may_name_secret
from ldai.core.secret_search import MARKER, Search, marker
from ldai.core.values import FrozenDict, FrozenList, Json

Patterns = Mapping[str, str | re.Pattern[str]] | Iterable[Any]

_FLAGS = {re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s"}
_SCALARS = frozenset({int, float, bool, type(None)})
_REMEMBERED_BYTES = 2**20
_BYTES_OF_AN_ENTRY = 100


class Redactor:
    """Replaces each secret with `[REDACTED:<name>]`, in time linear in the text.

    `patterns` adds to the built-in ones: a mapping of names to regular expressions, or a list of expressions.
    The values of JSON fields named in `allowlist_keys` are left as they are.
    """

    def __init__(self, patterns: Patterns | None = None, allowlist_keys: Iterable[str] | None = None) -> None:
        self._allowed = frozenset([allowlist_keys] if isinstance(allowlist_keys, str) else allowlist_keys or ())
        if own := _read_patterns(patterns or ()):
            self._search = Search(own)
        # Field names, prompts, tools and a conversation's earlier turns come again in run after run.
        self._harmless: set[str] = set()
        self._room = _REMEMBERED_BYTES
        self._ordinary_names: set[str] = set()
        self._harmless_settings: list[Settings] = []
        self._variation = lru_cache(maxsize=256)(lambda variation: redact_variation(variation, self))

    @cached_property
    def _search(self) -> Search:
        return _built_in()

    def text(self, text: str, private: Sequence[str] = ()) -> str:
        """The text without secrets, and without any of the `private` values."""
        if private:
            return self._search.clean(text, private)
        if text in self._harmless:
            return text
        if (cleaned := self._search.clean(text)) is text:
            self._harmless.add(text)
            self._room -= len(text) + _BYTES_OF_AN_ENTRY
            if self._room < 0:
                self._harmless, self._ordinary_names, self._room = set(), set(), _REMEMBERED_BYTES
        return cleaned

    def value(self, value: Json, private: Sequence[str] = ()) -> Json:
        """A JSON value with every string redacted: the very same object if nothing in it changes."""
        if isinstance(value, dict):
            return self._fields(value, private)
        if isinstance(value, str):
            return self.text(value, private)
        if isinstance(value, (list, tuple)):
            items = [self.value(item, private) for item in value]
            if all(map(is_, items, value, strict=True)):
                return value
            return FrozenList(items) if type(value) is FrozenList else items
        return marker("private") if private and type(value) in (int, float) and str(value) in private else value

    def run(self, run: Run) -> Run:
        """The run as it may be kept: redacted, without its context, and without prompts unless they are captured."""
        private = private_values(run)
        if not run.captured:
            run = without_prompts(run)
        variation = self._variation(run.variation) if run.variation else None
        return RunRedaction(self, private, [] if private else self._harmless_settings).run(run, variation)

    def _fields(self, fields: dict[Any, Json], private: Sequence[str]) -> Json:
        changes: dict[Any, tuple[Any, Json]] = {}
        ordinary, harmless = () if private else self._ordinary_names, self._harmless
        for key, old in fields.items():
            if key not in ordinary:
                name, new = self._field(fields, key, private)
            elif type(old) in _SCALARS or (type(old) is str and old in harmless):
                continue
            else:
                name, new = key, self.value(old)
            if new is not old or name is not key:
                changes[key] = (name, new)
        if not changes:
            return fields
        cleaned: dict[Any, Json] = {}
        for field in fields.items():
            name, new = changes.get(field[0], field)
            cleaned[f"{name}{len(cleaned)}" if name in cleaned else name] = new
        return FrozenDict(cleaned) if type(fields) is FrozenDict else cleaned

    def _field(self, fields: dict[Any, Json], key: Any, private: Sequence[str]) -> tuple[Any, Json]:
        """A field whose name may matter. A name that turns out not to is remembered as ordinary."""
        if key in self._allowed or _is_media(fields, key):
            return key, fields[key]
        new = self.value(fields[key], private)
        if not isinstance(key, str):
            return key, new
        name = self.text(key, private)
        if may_name_secret(key):
            if isinstance(new, str) and (kind := field_secret(key, new)) and not MARKER.fullmatch(new):
                new = marker(kind)
        elif key in self._harmless and key not in ("url", "data"):
            self._ordinary_names.add(key)
        return name, new


def _is_media(fields: Mapping[Any, Json], key: object) -> bool:
    """Base64 can look like a key by chance, and a marker would ruin the picture."""
    if key == "url":
        return isinstance(url := fields[key], str) and bool(re.match(r"data:(image|audio)/[\w.+-]+;base64,\S*\Z", url))
    return key == "data" and fields.get("type") == "base64"


def _read_patterns(patterns: Patterns) -> list[SecretPattern]:
    entries = [patterns] if isinstance(patterns, str | re.Pattern) else patterns
    own = []
    for entry in entries.items() if isinstance(entries, Mapping) else entries:
        name, regex = entry[:2] if isinstance(entry, tuple) else ("custom", entry)
        name, regex = str(getattr(regex, "name", name)), getattr(regex, "regex", regex)  # shadow-diff's Pattern
        if isinstance(regex, re.Pattern):
            regex = "".join(f"(?{letter})" for flag, letter in _FLAGS.items() if regex.flags & flag) + regex.pattern
        if not isinstance(regex, str) or not MARKER.fullmatch(marker(name)):
            raise InputError(
                f'The redaction pattern "{name}" needs a name of letters, digits and "_", and a regular expression.'
            )
        if "\b" in regex:
            raise InputError(f'The redaction pattern "{name}" holds a backspace. In double quotes, write \\b as \\\\b.')
        # An editor may save an accent as a character of its own, or paste a no-break space. Most text has neither.
        usual = unicodedata.normalize("NFC", regex).replace("\xa0", " ")
        own += [SecretPattern(name, form) for form in dict.fromkeys((regex, usual))]
    return own


@cache
def _built_in() -> Search:
    return Search()


def read_redactor(path: str | PathLike[str]) -> Redactor:
    """A redactor with the patterns of a JSON or YAML file, which maps names to regular expressions."""
    document = read_document(path)
    if not isinstance(document.data, dict):
        raise document.error(
            (), 'patterns are a mapping of names to regular expressions, such as {"ticket": "T-[0-9]+"}'
        )
    patterns = document.parse(dict[str, str])
    try:
        return Redactor(patterns)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


@cache
def _from_environment(path: str) -> Redactor:
    return read_redactor(path) if path else Redactor()


_chosen: Redactor | None = None


def set_redactor(redactor: Redactor | None) -> None:
    """Use this redactor for all that this process stores or records. None restores the default."""
    global _chosen
    _chosen = redactor


def default_redactor() -> Redactor:
    """The one given to `set_redactor`, or else the built-in patterns and those in the file LDAI_REDACT_PATTERNS."""
    return _chosen or _from_environment(os.environ.get("LDAI_REDACT_PATTERNS", ""))


def redact(text: str) -> str:
    """The text with `[REDACTED:<name>]` in place of each key, token, password, email, phone or account number."""
    return default_redactor().text(text)
