"""Keeps a tool's result small enough for a model's context."""

import itertools

from ldai.core.errors import InputError
from ldai.core.values import Json, JsonObject, to_json
from ldai.reports.text import clipped

MAX_CHARACTERS = 40_000

# (characters of a text, items of a list). Texts shrink first, since a missing item misleads more.
_LIMITS = ((8_000, 100), (2_000, 100), (500, 100), (500, 30), (300, 10), (300, 3), (100, 1))
# More than any result has fields, so only recorded mappings lose keys.
_MAX_KEYS = 50


def bounded(data: JsonObject) -> dict[str, Json]:
    """The data within `MAX_CHARACTERS` as JSON, with `truncated` saying whether anything was cut."""
    for characters, items in _LIMITS:
        cutter = _Cutter(characters, items)
        kept = cutter.cut(data)
        if len(to_json(kept)) <= MAX_CHARACTERS:
            return {**kept, "truncated": cutter.truncated}
    raise InputError("The result is too large to return, even shortened. Use the ldai command line for it.")


class _Cutter:
    def __init__(self, characters: int, items: int) -> None:
        self.characters, self.items, self.truncated = characters, items, False

    def cut(self, value: Json) -> Json:
        if isinstance(value, str):
            self.truncated |= len(value) > self.characters
            # The protocol is UTF-8, which has no lone surrogates.
            return clipped(value, self.characters).encode(errors="replace").decode()
        if isinstance(value, dict):
            self.truncated |= len(value) > _MAX_KEYS
            return {self.cut(key): self.cut(item) for key, item in itertools.islice(value.items(), _MAX_KEYS)}
        if isinstance(value, list | tuple):
            self.truncated |= len(value) > self.items
            return [self.cut(item) for item in value[: self.items]]
        return value
