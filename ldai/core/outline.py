"""Finds where each value of a JSON or YAML text starts and ends."""

import importlib
import json
import re
from dataclasses import dataclass, field

from ldai.core.validation import Location

_BETWEEN = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


@dataclass
class Span:
    """A value's offsets. `lead` is where its key starts, if it has one. A block is YAML laid out by indentation."""

    start: int
    end: int
    lead: int
    is_block: bool = False
    is_mapping: bool = False
    children: dict[str | int, Span] = field(default_factory=dict)


def outline(text: str, is_json: bool, at: Location) -> list[Span]:
    """The spans from the root down to `at`, each with its children. Raises KeyError behind an alias."""
    path = [json_span(text) if is_json else _yaml_root(text)]
    for step in (*at, None):
        if is_json:
            open_json(text, path[-1])
        if step is not None:
            path.append(path[-1].children[step])
    return path


def _skip(text: str, index: int) -> int:
    return found.end() if (found := _BETWEEN.match(text, index)) else index


def json_span(text: str, index: int = 0) -> Span:
    start = _skip(text, index)
    return Span(start, _DECODER.raw_decode(text, start)[1], start, is_mapping=text[start] == "{")


def open_json(text: str, span: Span) -> None:
    """Find a span's children."""
    index = span.start + 1
    while text[span.start] in "{[" and (index := _skip(text, index)) < span.end - 1:
        key, after = _DECODER.raw_decode(text, index) if span.is_mapping else (len(span.children), index)
        span.children[key] = child = json_span(text, after)
        child.lead, index = index, child.end


def _yaml_root(text: str) -> Span:
    # Events, unlike nodes, give the place of an alias rather than that of its anchor.
    yaml = importlib.import_module("ruamel.yaml")
    top = Span(0, len(text), 0)
    stack = [top]
    keys: list[tuple[str, int] | None] = [None]
    for event in yaml.YAML(typ="safe", pure=True).parse(text):
        if isinstance(event, yaml.CollectionEndEvent):
            stack.pop().end = event.end_mark.index
            keys.pop()
        elif isinstance(event, yaml.NodeEvent):
            parent, start = stack[-1], event.start_mark.index
            span = Span(start, event.end_mark.index, start)
            if not parent.is_mapping:
                parent.children[len(parent.children)] = span
            elif key := keys[-1]:
                parent.children[key[0]], span.lead, keys[-1] = span, key[1], None
            else:
                keys[-1] = (getattr(event, "value", ""), start)
            if isinstance(event, yaml.CollectionStartEvent):
                span.is_block, span.is_mapping = not event.flow_style, isinstance(event, yaml.MappingStartEvent)
                stack.append(span)
                keys.append(None)
    return top.children[0]
