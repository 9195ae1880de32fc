"""An agent graph: configs joined by handoffs."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple, Required, TypedDict

from ldai.core.messages import Tool
from ldai.core.validation import InvalidDataError, validate
from ldai.core.values import Json, freeze
from ldai.core.variation import Variation

HANDOFF_PREFIX = "__handoff_"

_NO_ARGUMENTS = freeze({"type": "object", "properties": {}})
_MAX_TOOL_NAME = 64


class _Edge(TypedDict, total=False):
    key: Required[str]
    handoff: dict[str, Any] | None


class _Meta(TypedDict, total=False):
    enabled: bool
    variationKey: str | None
    version: int | None


class _Graph(TypedDict, total=False):
    _ldMeta: _Meta | None
    root: str
    edges: dict[str, list[_Edge]] | None


class Edge(NamedTuple):
    """A way to the config `target`. The model takes it by calling the tool `name`."""

    target: str
    name: str
    description: str


class Graph(NamedTuple):
    variation_key: str
    version: int
    root: str
    edges: Mapping[str, tuple[Edge, ...]]


def parse_graph(value: Json, _key: str) -> Graph | None:
    """A flag's value as a graph, or None where it is switched off. Raises InvalidDataError."""
    fields = validate(_Graph, value)
    meta = fields.get("_ldMeta") or {}
    if meta.get("enabled") is False:
        return None
    if not fields.get("root"):
        raise InvalidDataError([(("root",), "is missing; a graph names the config that it starts at")])
    edges = {source: _edges(listed) for source, listed in (fields.get("edges") or {}).items()}
    return Graph(meta.get("variationKey") or "", meta.get("version") or 1, fields["root"], edges)


def _edges(listed: list[_Edge]) -> tuple[Edge, ...]:
    edges: dict[str, Edge] = {}
    for target, edge in {edge["key"]: edge for edge in listed}.items():
        # Providers allow only these characters in a tool's name.
        name = (HANDOFF_PREFIX + re.sub(r"[^A-Za-z0-9_-]", "_", target))[:_MAX_TOOL_NAME]
        if name in edges:
            name = f"{name[: _MAX_TOOL_NAME - 6]}_{len(edges)}"
        description = (edge.get("handoff") or {}).get("description") or f"Hand the request over to {target}."
        edges[name] = Edge(target, name, str(description))
    return tuple(edges.values())


@lru_cache(maxsize=512)
def with_handoffs(variation: Variation, edges: tuple[Edge, ...]) -> Variation:
    """The variation, with a tool for each edge."""
    handoffs = (Tool(edge.name, edge.description, _NO_ARGUMENTS) for edge in edges)
    return replace(variation, tools=(*variation.tools, *handoffs))
