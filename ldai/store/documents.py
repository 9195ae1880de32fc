"""A small table of JSON values by name, for caches and learned invariants."""

from collections.abc import Iterator, MutableMapping
from typing import Any

from ldai.core.values import Json, from_json, to_json
from ldai.store.connection import Database, patiently
from ldai.store.labels import label
from ldai.store.statements import write_document


class Documents(MutableMapping[str, Json]):
    """One namespace, as a mapping. Values are kept as they are given, so redact any text first.

    `ldai forget` and `ldai prune` also clear the namespaces whose name contains "cache".
    """

    def __init__(self, database: Database, namespace: str) -> None:
        self._database, self._namespace = database, label(namespace)

    def __getitem__(self, name: str) -> Json:
        for (body,) in self._rows("body", "AND name = ?", label(name)):
            return from_json(body)
        raise KeyError(name)

    def __setitem__(self, name: str, value: Json) -> None:
        patiently(lambda: self._write(name, to_json(value)))

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        patiently(lambda: self._write(name, None))

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(name for (name,) in self._rows("name")))

    def __len__(self) -> int:
        return sum(count for (count,) in self._rows("count(*)"))

    def _rows(self, column: str, condition: str = "", *values: str) -> list[Any]:
        if patiently(lambda: self._database.key(create=False)) is None:
            return []
        sql = f"SELECT {column} FROM ldai_documents WHERE namespace = ? {condition}"
        return patiently(lambda: self._database.rows(sql, (self._namespace, *values)))

    def _write(self, name: str, body: str | None) -> None:
        self._database.key(create=True)
        with self._database.transaction() as connection:
            write_document(connection, self._namespace, label(name), body)
