"""Checks JSON against a JSON Schema, without ever fetching a reference."""

import importlib
import re
from typing import NoReturn

from ldai.core.errors import InputError
from ldai.core.values import Json, JsonObject, from_json, thaw

_FENCE = re.compile(r"```[\w-]*")


class Schema:
    """A compiled JSON Schema."""

    __slots__ = ("_validator",)

    def __init__(self, schema: JsonObject) -> None:
        # The library takes a string for JSON text, and crashes the interpreter on one with a lone surrogate.
        if not isinstance(schema, dict):
            raise InputError("a JSON Schema must be a mapping")
        # Most configs have no schema, so they do not pay for the import.
        library = importlib.import_module("jsonschema_rs")
        try:
            self._validator = library.validator_for(
                thaw(schema), retriever=_no_fetching, pattern_options=library.FancyRegexOptions(backtrack_limit=100_000)
            )
        except (ValueError, library.ReferencingError) as error:
            raise InputError(f"not a valid JSON Schema: {str(error).splitlines()[0]}") from None

    def problem(self, value: Json) -> str | None:
        """What is wrong with a plain (not frozen) value and where, or None."""
        try:
            if self._validator.is_valid(value):
                return None
            error = next(self._validator.iter_errors(value))
        except ValueError as unreadable:
            return str(unreadable)
        return f"at /{'/'.join(map(str, error.instance_path))}: {error.message}"


def _no_fetching(uri: str) -> NoReturn:
    raise ValueError(f"{uri} is outside the schema")


def parse_answer(text: str) -> Json:
    """The JSON in a model's answer, with or without a code fence around it. Raises ValueError."""
    text = text.strip()
    if (opening := _FENCE.match(text)) and text.endswith("```"):
        text = text[opening.end() : -3]
    return from_json(text)
