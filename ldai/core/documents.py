"""Reads the JSON and YAML files that people write, within limits, and finds the line of a mistake in them."""

import importlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from os import PathLike
from typing import Any

from ldai.core.errors import InputError
from ldai.core.validation import InvalidDataError, Location, dotted, validate
from ldai.core.values import MAX_DEPTH, Json

MAX_BYTES = 32 * 2**20
MAX_YAML_BYTES = 2 * 2**20
MAX_VALUES = 1_000_000
MAX_NUMBER_LENGTH = 1_000

_MAX_SHOWN = 20
_JSON_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?')
_SURROGATE = re.compile("[\ud800-\udfff]")
_NUMBER_TAGS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")


@dataclass(frozen=True)
class Document:
    """A parsed file. Its errors read `name:line: field: cause`. `tree` is the root node of YAML."""

    name: str
    text: str
    data: Json
    tree: Any = field(default=None, repr=False, compare=False)

    def line(self, location: Location) -> int | None:
        """The line, from 1, of the value at `location`, or of the nearest thing around it that exists."""
        if self.text and is_json_name(self.name):
            return self._json_line(location)
        node, line = self.tree, None
        for step in location:
            if node is None or node.id == "scalar":
                break
            if node.id == "mapping":
                # Merged keys come first, and a mapping's own win.
                start, node = next(((k, v) for k, v in reversed(node.value) if k.value == str(step)), (None, None))
            else:
                start = node = node.value[step] if isinstance(step, int) and step < len(node.value) else None
            line = start.start_mark.line + 1 if start else line
        return line

    def describe(self, location: Location, cause: str) -> str:
        place = f"{self.name}:{line}" if (line := self.line(location)) else self.name
        return f"{place}: {dotted(location)}: {cause}" if location else f"{place}: {cause}"

    def error(self, location: Location, cause: str) -> InputError:
        return InputError(self.describe(location, cause))

    def errors(self, problems: Sequence[tuple[Location, str]]) -> InputError:
        """One error with the place of each problem, or of the first of many."""
        more = [f"... and {len(problems) - _MAX_SHOWN} more."] if len(problems) > _MAX_SHOWN else []
        return InputError("\n".join([self.describe(*problem) for problem in problems[:_MAX_SHOWN]] + more))

    def parse[T](self, shape: type[T]) -> T:
        try:
            return validate(shape, self.data)
        except InvalidDataError as error:
            raise self.errors(error.problems) from None

    def _json_line(self, location: Location) -> int | None:
        span = root = self._json_root
        for step in location:
            if not span.children:
                importlib.import_module("ldai.core.outline").open_json(self.text, span)
            if step not in span.children:
                break
            span = span.children[step]
        return None if span is root else self.text.count("\n", 0, span.lead) + 1

    @cached_property
    def _json_root(self) -> Any:
        return importlib.import_module("ldai.core.outline").json_span(self.text)


def is_json_name(name: str) -> bool:
    """Whether a file is read as JSON. Any other is read as YAML 1.2."""
    return name.lower().endswith(".json")


def read_text(path: str | PathLike[str], max_bytes: int = MAX_BYTES) -> str:
    """A UTF-8, UTF-16 or UTF-32 file's text, without its byte order mark."""
    try:
        with open(path, "rb") as file:
            raw = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    if len(raw) > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes // 2**20} MiB.")
    try:
        return raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text. Save the file as UTF-8.") from None


def read_document(path: str | PathLike[str]) -> Document:
    return parse_document(read_text(path), str(path))


def parse_document(text: str, name: str) -> Document:
    try:
        data, tree = (_load_json(text, name), None) if is_json_name(name) else _load_yaml(text, name)
        _check_values(data, name)
    except RecursionError:
        raise InputError(f"{name}: nested more than {MAX_DEPTH} levels deep.") from None
    return Document(name, text, data, tree)


def _load_json(text: str, name: str) -> Json:
    def unique(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
        found: dict[str, Json] = {}
        for key, value in pairs:
            if key in found:
                raise ValueError(f'the key "{key}" appears twice in one object')
            found[key] = value
        return found

    # Parsing takes 25 times the file's size in memory, so a count of the punctuation comes first.
    if _fewest_values(text) > MAX_VALUES and _fewest_values(_JSON_STRING.sub("", text)) > MAX_VALUES:
        raise _too_many_values(name)
    try:
        return json.loads(text, object_pairs_hook=unique)
    except json.JSONDecodeError as error:
        raise InputError(f"{name}:{error.lineno}:{error.colno}: not valid JSON: {error.msg}.") from None
    except ValueError as error:
        raise InputError(f"{name}: {error}.") from None


def _fewest_values(text: str) -> int:
    return max(text.count(","), text.count("[") + text.count("{") - 1)


def _too_many_values(name: str) -> InputError:
    return InputError(f"{name}: holds more than {MAX_VALUES:,} values, aliases expanded.")


def _load_yaml(text: str, name: str) -> tuple[Json, Any]:
    if len(text) > MAX_YAML_BYTES:
        raise InputError(f"{name}: larger than the limit of {MAX_YAML_BYTES // 2**20} MiB for YAML. Use JSON.")
    # The YAML library takes longer to import than a JSON file takes to read.
    yaml = importlib.import_module("ruamel.yaml")
    loader = yaml.YAML(typ="safe", pure=True)
    loader.max_depth = MAX_DEPTH
    try:
        if (tree := loader.compose(text)) is None:
            return None, None
        _expanded_size(tree, {}, name)
        return loader.constructor.construct_document(tree), tree
    except InputError:
        raise
    except yaml.composer.MaxDepthExceededError:
        raise RecursionError from None
    except (yaml.YAMLError, ValueError, TypeError, AssertionError, LookupError, OverflowError) as error:
        # The library's own message quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        place = f"{name}:{mark.line + 1}:{mark.column + 1}" if mark else name
        cause = (getattr(error, "problem", None) or str(error) or "unreadable").splitlines()[0].split(" with value")[0]
        raise InputError(f"{place}: not valid YAML: {cause}.") from None


def _expanded_size(node: Any, known: dict[int, tuple[int, int]], name: str) -> tuple[int, int]:
    """The values and characters in a YAML node, with its aliases written out as merges and readers will write them."""
    if node.id == "scalar":
        if len(node.value) > MAX_NUMBER_LENGTH and node.tag in _NUMBER_TAGS:
            raise InputError(f"{name}:{node.start_mark.line + 1}: a number of over {MAX_NUMBER_LENGTH:,} digits.")
        return 0, len(node.value)
    if id(node) not in known:
        values, characters = len(node.value), 0
        for child in chain.from_iterable(node.value) if node.id == "mapping" else node.value:
            inner_values, inner_characters = _expanded_size(child, known, name)
            values, characters = values + inner_values, characters + inner_characters
        if values > MAX_VALUES:
            raise _too_many_values(name)
        if characters > MAX_BYTES:
            raise InputError(f"{name}: holds more than {MAX_BYTES // 2**20} MiB of text, aliases expanded.")
        known[id(node)] = values, characters
    return known[id(node)]


def _check_values(data: Json, name: str) -> None:
    level, count = [data], 0
    for _ in range(MAX_DEPTH + 1):
        containers = [value for value in level if isinstance(value, dict | list | tuple)]
        if not containers:
            return
        count += sum(map(len, containers))
        if count > MAX_VALUES:
            raise _too_many_values(name)
        keys = [key for value in containers if isinstance(value, dict) for key in value if type(key) is str]
        if not "".join(keys).isascii() and (wrong := next(filter(_SURROGATE.search, keys), None)):
            raise InputError(f"{name}: the key {wrong[:40]!a} is not valid Unicode.")
        level = [item for value in containers for item in (value.values() if isinstance(value, dict) else value)]
    raise RecursionError
