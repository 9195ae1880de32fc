"""Reads a config from shadow-diff's YAML, from a file with one variation, or from a flags file."""

import dataclasses
import importlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Required, TypedDict

from ldai.core.documents import Document, parse_document, read_document
from ldai.core.errors import InputError
from ldai.core.files import FilePath
from ldai.core.log import logger
from ldai.core.schema import Schema
from ldai.core.validation import InvalidDataError, Location
from ldai.core.values import Json, freeze
from ldai.core.variation import Variation
from ldai.core.variation_format import parse_variation
from ldai.experiments.configs import Config, Turn, config_of, section_of, tool_setting

ConfigSource = FilePath | Config | Variation

_FLAGS_SECTIONS = {"configs", "flags", "flagValues"}
_FORMS = 'A config has "model", "params", "prompt" and "tools", or is a variation, or is a flags file.'


class _Prompt(TypedDict, total=False):
    system: str | None


class _Tool(TypedDict, total=False):
    name: Required[str]
    description: str | None
    input_schema: dict[str, Any] | None
    parameters: dict[str, Any] | None


class _Plain(TypedDict, total=False):
    model: str | None
    provider: str | None
    params: dict[str, Any] | None
    prompt: _Prompt | None
    tools: list[_Tool] | None


def read_config(source: ConfigSource, flags: FilePath | None = None, git_ref: str | None = None) -> Config:
    """Read `FILE`, `FLAGS_FILE#CONFIG/VARIATION`, or `CONFIG/VARIATION` of the usual flags file.

    Without a variation's name, it is the one served when no rule matches. `git_ref` reads the file as of that commit.
    """
    if isinstance(source, Config | Variation):
        return source if isinstance(source, Config) else config_of(source)
    if os.fspath(source).endswith(".agentlog"):
        raise InputError(f"{source} is a recording, not a config. Give it as --traces, or add --swap-step N.")
    path, selector = _split(os.fspath(source), flags)
    document = parse_document(text_at(git_ref, path), path) if git_ref else read_document(path)
    data = document.data
    if not isinstance(data, Mapping) or not data:
        raise document.error((), f"{'is not a mapping' if data else 'is empty'}. {_FORMS}")
    if selector or data.keys() & _FLAGS_SECTIONS:
        config = _from_flags(document, selector)
    elif isinstance(data.get("model"), Mapping) or data.keys() & {"instructions", "messages"}:
        config = _from_variation(document)
    else:
        config = _from_plain(document)
    return dataclasses.replace(config, label=f"{config.label} at {git_ref}") if git_ref else config


def in_flags_file(config: Config, flags: FilePath | None) -> Config:
    """A stored variation with its places in the flags file, if there is one and it still says the same."""
    try:
        written = _from_flags(read_document(_flags("reading").find_flags(flags)), f"{config.config_key}/{config.key}")
    except InputError:
        return config
    # A shadow is stored without the tools and settings that it lost on the way.
    same_settings = all(written.settings.get(path) == value for path, value in config.settings.items())
    if not same_settings or written.prompt != config.prompt:
        return config
    return dataclasses.replace(config, document=written.document, places=written.places)


def text_at(git_ref: str, path: FilePath) -> str:
    """A file's text as of a commit."""
    folder, name = os.path.split(os.path.abspath(path))
    shown = importlib.import_module("subprocess").run(
        ["git", "-C", folder, "show", "--end-of-options", f"{git_ref}:./{name}"], capture_output=True, check=False
    )
    if shown.returncode:
        said = shown.stderr.decode(errors="replace").strip()
        raise InputError(f"{path}: git cannot show it at {git_ref} ({said}). In CI, fetch that commit first.")
    return str(shown.stdout, json.detect_encoding(shown.stdout), "replace")


def _flags(module: str) -> Any:
    # Most configs are not in a flags file, and do not pay for its reader.
    return importlib.import_module(f"ldai.flags.{module}")


def _split(source: str, flags: FilePath | None) -> tuple[str, str]:
    path, mark, selector = source.rpartition("#")
    if os.path.exists(source) or Path(source).suffix.lower() in (".yaml", ".yml", ".json"):
        return source, ""
    if mark:
        return path, selector
    try:
        return str(_flags("reading").find_flags(flags)), source
    except InputError:
        raise InputError(
            f"{source}: no such file. If it names a variation, give the flags file with --flags."
        ) from None


def _from_plain(document: Document) -> Config:
    if not document.data.keys() & _Plain.__annotations__:
        raise document.error((), f"holds no config. {_FORMS}")
    fields = document.parse(_Plain)
    unknown = [(name,) for name in document.data if name not in _Plain.__annotations__]
    for at in (*unknown, *(("prompt", name) for name in document.data.get("prompt") or () if name != "system")):
        logger.warning("%s", document.describe(at, "is not a field of a config, and is ignored."))
    found: list[tuple[str, Json, Location]] = []
    if model := fields.get("model"):
        found.append(("model", model, ("model",)))
    if provider := fields.get("provider"):
        found.append(("provider", provider.lower(), ("provider",)))
    found += [(f"params.{name}", value, ("params", name)) for name, value in (fields.get("params") or {}).items()]
    for index, tool in enumerate(fields.get("tools") or ()):
        path, at = f"tools.{tool['name']}", ("tools", index)
        schema = tool.get("input_schema") or tool.get("parameters") or {"type": "object", "properties": {}}
        if any(path == earlier for earlier, _, _ in found):
            raise document.error(at, f'the tool "{tool["name"]}" is listed twice')
        try:
            Schema(freeze(schema))
        except InputError as error:
            raise document.error((*at, "input_schema"), str(error)) from None
        found.append((path, tool_setting(tool.get("description") or "", schema), at))
    system = (fields.get("prompt") or {}).get("system")
    sections = {section_of(path) for path, _, _ in found} | ({"params", "tools"} & fields.keys())
    return Config(
        document.name,
        {path: freeze(value) for path, value, _ in found},
        (Turn("system", system),) if system else (),
        frozenset(sections if system is None else sections | {"prompt"}),
        document=document,
        places={0: ("prompt", "system"), **{path: at for path, _, at in found}},
    )


def _from_variation(document: Document) -> Config:
    value = document.data
    if not isinstance(value.get("model"), Mapping):
        value = _flags("candidates").long_variation("", value)
    try:
        variation = parse_variation(value, needs_prompt=False)
    except InvalidDataError as error:
        raise document.errors(error.problems) from None
    return _placed(config_of(variation, document.name), document, (), document.data)


def _from_flags(document: Document, selector: str) -> Config:
    reading = _flags("reading")
    export = reading.flags_of(document)
    keys = list(export["flags"])
    key, _, name = (selector, "", "") if selector in keys else selector.partition("/")
    if len(keys) == 1 and not name and key not in keys:
        key, name = keys[0], key
    if not key:
        raise document.error((), f"name a variation, as {document.name}#CONFIG/VARIATION (configs: {', '.join(keys)}).")
    flag = reading.flag_named(export, key, document.name)
    variations = reading.variations_of(flag)
    served = dict(enumerate(flag["variations"])).get((flag.get("fallthrough") or {}).get("variation", -1))
    if (value := variations.get(name) if name else served) is None:
        cause = f'has no variation "{name}"' if name else "serves no single variation, so name one"
        raise document.error((), f'"{key}" {cause} (found: {", ".join(variations)}).')
    try:
        variation = parse_variation(value, key)
    except InvalidDataError as error:
        raise document.error((), f'variation "{name}" of "{key}": {error}.') from None
    section = next(section for section in _FLAGS_SECTIONS if key in (document.data.get(section) or ()))
    at, written = next(_written(document.data[section][key], (section, key), variation.key), ((section, key), {}))
    return _placed(config_of(variation, f"{key}/{variation.key}"), document, at, written)


def _written(data: Json, at: Location, key: str) -> Iterator[tuple[Location, Json]]:
    """The places where a flag spells out a variation: in full, or as the changes of an inline candidate."""
    if isinstance(data, Mapping):
        meta = data.get("_ldMeta")
        if at[-2:] == ("variations", key) or (isinstance(meta, Mapping) and meta.get("variationKey") == key):
            yield at, data
        if data.get("variation") == key and isinstance(data.get("changes"), Mapping):
            yield (*at, "changes"), data["changes"]
    for step, item in data.items() if isinstance(data, Mapping) else enumerate(data if isinstance(data, list) else ()):
        yield from _written(item, (*at, step), key)


def _placed(config: Config, document: Document, at: Location, written: Json) -> Config:
    """The config with the places of a variation that is written at `at`, in the long form or the short."""
    model = (*at, "model") if isinstance(written.get("model"), Mapping) else at
    tools = written.get("tools")
    listed = [(tool.get("function") or tool).get("name") for tool in tools] if isinstance(tools, list) else []
    places: dict[str | int, Location] = {}
    for path in config.settings:
        section, _, name = path.partition(".")
        places[path] = {
            "model": (*at, "model", "name"),
            "region": (*model, "region"),
            "params": (*model, "parameters", name),
            "custom": (*model, "custom", name),
            "tools": (*at, "tools", listed.index(name) if name in listed else name),
        }.get(section, (*at, section))
    turns: list[Location] = [(*at, "instructions")] if written.get("instructions") else []
    turns += [(*at, "messages", index, "content") for index in range(len(written.get("messages") or ()))]
    places.update(enumerate(turns))
    return dataclasses.replace(config, document=document, places=places)
