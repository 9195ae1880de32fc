"""The context of a run, and which of its attributes are private."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ldai.core.values import Json, JsonObject, thaw, to_json

_NEVER_PRIVATE = frozenset({"kind", "key", "anonymous", "_meta"})


class Privacy(NamedTuple):
    """The attributes that a client's settings make private, as names or as paths such as `/address/street`."""

    attributes: tuple[str, ...] = ()
    everything: bool = False


class Context(NamedTuple):
    """Who a run is for. `key` is the fully qualified key; `native` is ldclient's own object, where there is one."""

    key: str
    attributes: JsonObject
    privacy: Privacy = Privacy()
    native: Any = None

    @property
    def keys(self) -> dict[str, str]:
        """The key of each kind."""
        return {kind: single["key"] for kind, single in _singles(self.attributes)}

    def split(self) -> tuple[dict[str, Json], list[str]]:
        """The attributes that are not private, and the text of every private value."""
        public: dict[str, Json] = thaw(self.attributes)
        removed = []
        for _, single in _singles(public):
            named = (*self.privacy.attributes, *((single.pop("_meta", None) or {}).get("privateAttributes") or ()))
            paths = [[name] for name in single] if self.privacy.everything else map(_path, named)
            removed += [_remove(single, path) for path in paths if path[0] not in _NEVER_PRIVATE]
        texts = list(texts_in(removed))
        # A tool's result, or a mapping in a template, is JSON, where a quote or a newline in the value is escaped.
        return public, list(dict.fromkeys(texts + [to_json(text)[1:-1] for text in texts]))


def _singles(attributes: JsonObject) -> list[tuple[str, Any]]:
    if attributes.get("kind") == "multi":
        return [(kind, single) for kind, single in attributes.items() if kind != "kind"]
    return [(attributes.get("kind", "user"), attributes)] if "key" in attributes else []


def _path(reference: str) -> list[str]:
    if not reference.startswith("/"):
        return [reference]
    return [name.replace("~1", "/").replace("~0", "~") for name in reference[1:].split("/")]


def _remove(value: Json, path: list[str]) -> Json:
    for name in path[:-1]:
        value = value.get(name) if isinstance(value, dict) else None
    return value.pop(path[-1], None) if isinstance(value, dict) else None


def texts_in(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)
    elif value not in (None, "") and not isinstance(value, bool):
        yield str(value)
