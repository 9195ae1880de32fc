"""Recovers a template's values from the prompt that it once made, since a recording keeps no context."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from ldai.core.messages import Message
from ldai.core.run import Run
from ldai.core.template import Template
from ldai.core.values import Json, JsonObject, thaw
from ldai.core.variation import Input, overlay

_NAME = re.compile(r"\{\{[{&#^]?\s*([\w-]+(?:\.[\w-]+)*)\s*\}\}")
_SECTION = re.compile(r"\{\{#\s*(\S+?)\s*\}\}.*?\{\{/\s*\1\s*\}\}", re.DOTALL)
_BLANK = re.compile("\0(\\d+)\0")


def missing_names(templates: Iterable[object], values: JsonObject) -> list[str]:
    """The names that the templates use outside their sections, and that have no value."""
    names = (name for template in templates if isinstance(template, Template) for name in _names(template.source))
    return [name for name in dict.fromkeys(names) if _value(values, name) is None]


def recover(templates: Sequence[object], messages: Sequence[Message], known: JsonObject) -> dict[str, Json]:
    """`known`, and whatever else the templates must have been given to make these messages."""
    values: dict[str, Json] = thaw(known)
    for template, message in zip(templates, messages, strict=False):
        names = [name for name in missing_names([template], values) if not _opens_section(template, name)]
        if names and isinstance(template, Template):
            blanks = with_values(values, ((name, f"\0{number}\0") for number, name in enumerate(names)))
            found = _fill(_BLANK.split(template.render(blanks)), message.text)
            values = with_values(values, ((names[number], text) for number, text in found))
    return values


def with_values_of(shadow: Run, primary: Run) -> Run:
    """The primary, with the values that only its shadow's prompt used."""
    if not shadow.variation or not shadow.model_steps:
        return primary
    given = primary.input or Input()
    templates = [template for _, template in shadow.variation.prompt]
    values = recover(templates, shadow.model_steps[0].request.messages, given.variables)
    return primary._replace(input=given._replace(variables=values))


@lru_cache(maxsize=256)
def _names(source: str) -> list[str]:
    return _NAME.findall(_SECTION.sub(r"{{\1}}", source))


def _opens_section(template: object, name: str) -> bool:
    return isinstance(template, Template) and bool(re.search(rf"\{{\{{[#^]\s*{re.escape(name)}\s*\}}", template.source))


def _value(values: Json, name: str) -> Json:
    for step in name.split("."):
        values = values.get(step) if isinstance(values, dict) else None
    return values


def with_values(values: dict[str, Json], named: Iterable[tuple[str, str]]) -> dict[str, Json]:
    for name, text in named:
        first, *rest = name.split(".")
        patch: Json = text
        for step in reversed(rest):
            patch = {step: patch}
        values = overlay(
            values, dict.fromkeys(("ldctx", "ldContext") if first in ("ldctx", "ldContext") else [first], patch)
        )
    return values


def _fill(pieces: Sequence[str], text: str) -> list[tuple[int, str]]:
    """What stands in each blank, where `pieces` are text and blanks' numbers in turn. Nothing, if they do not fit."""
    if len(pieces) < 3 or not text.startswith(pieces[0]) or not text.endswith(pieces[-1]):
        return []
    found, at, end = [], len(pieces[0]), len(text) - len(pieces[-1])
    for index in range(1, len(pieces), 2):
        after = pieces[index + 1]
        stop = end if index == len(pieces) - 2 else text.find(after, at, end) if after else -1
        if stop < at:
            return []
        found.append((int(pieces[index]), text[at:stop]))
        at = stop + len(after)
    return found
