"""One side of an experiment: its settings by path and its prompt, whichever kind of file they came from."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ldai.core.documents import Document
from ldai.core.ids import fingerprint
from ldai.core.messages import Content, Request
from ldai.core.template import Template
from ldai.core.validation import Location
from ldai.core.values import Json, JsonObject
from ldai.core.variation import Variation
from ldai.store.agentlog.payloads import KEPT

SECTIONS = frozenset({"model", "provider", "region", "params", "custom", "tools", "outputFormat", "prompt"})


class Turn(NamedTuple):
    """One message of a prompt."""

    role: str
    content: Content


@dataclass(frozen=True, eq=False)
class Config:
    """Settings by path, such as `params.temperature` or `tools.lookup`, and a prompt.

    A recorded request keeps its own value of any section that is not in `sections`. `templated` says that the prompt is
    Mustache. `places` has the location in `document` of each path, and of each turn by its number.
    """

    label: str
    settings: JsonObject
    prompt: tuple[Turn, ...] = ()
    sections: frozenset[str] = SECTIONS
    templated: bool = False
    document: Document | None = None
    places: Mapping[str | int, Location] = field(default_factory=dict)
    config_key: str = ""
    key: str = ""

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint([dict(self.settings), self.prompt, sorted(self.sections), self.templated])

    @cached_property
    def templates(self) -> tuple[tuple[str, Template | Content], ...]:
        return tuple(
            (role, Template(content, self.label) if self.templated and isinstance(content, str) else content)
            for role, content in self.prompt
        )

    @cached_property
    def written_lines(self) -> list[str]:
        return file_lines(self.document.text) if self.document else []

    def over(self, recorded: JsonObject) -> dict[str, Json]:
        """These settings, with the recorded ones of the sections that this config leaves alone."""
        kept = {path: value for path, value in recorded.items() if section_of(path) not in self.sections}
        if self.settings.get("model", recorded.get("model")) != recorded.get("model"):
            kept = {path: value for path, value in kept.items() if path not in ("provider", "region")}
        return kept | dict(self.settings)


def file_lines(text: str) -> list[str]:
    """Lines as YAML and editors count them. `splitlines` would also break at a form feed or U+2028."""
    return re.split(r"\r\n?|\n", text)


def section_of(path: str) -> str:
    return path.partition(".")[0]


def tool_setting(description: str, parameters: JsonObject, custom: JsonObject | None = None) -> dict[str, Json]:
    return {"description": description, "parameters": parameters, **({"customParameters": custom} if custom else {})}


def settings_of(source: Request | Variation) -> dict[str, Json]:
    whole = {"model": source.model, "provider": source.provider.lower(), "region": source.region}
    return {
        **{path: value for path, value in (*whole.items(), ("outputFormat", source.output_schema)) if value},
        **{f"params.{name}": value for name, value in source.parameters.items()},
        **{f"custom.{name}": value for name, value in source.custom.items() if name != KEPT},
        **{f"tools.{tool.name}": tool_setting(*tool[1:]) for tool in source.tools},
    }


def variation_source(settings: JsonObject) -> dict[str, Json]:
    """LaunchDarkly's JSON for a variation with these settings, and no prompt."""

    def section(name: str) -> Iterable[tuple[str, Json]]:
        return ((path[len(name) + 1 :], value) for path, value in settings.items() if section_of(path) == name)

    model = {"name": settings.get("model"), "region": settings.get("region")}
    return {
        "model": model | {"parameters": dict(section("params")), "custom": dict(section("custom"))},
        "provider": {"name": settings.get("provider")},
        "tools": {name: {"name": name, **tool} for name, tool in section("tools")},
        "outputFormat": settings.get("outputFormat"),
    }


def config_of(variation: Variation, label: str = "") -> Config:
    source = variation.source
    turns = [Turn(message["role"], message["content"] or "") for message in source.get("messages") or ()]
    if source.get("instructions"):
        turns.insert(0, Turn("system", source["instructions"]))
    label, keys = label or variation.key or variation.model, (variation.config_key, variation.key)
    return Config(label, settings_of(variation), tuple(turns), SECTIONS, True, None, {}, *keys)
