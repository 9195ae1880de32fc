"""Reads runs back a page at a time, so that memory is flat and no transaction stays open."""

import time
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import starmap
from operator import itemgetter
from typing import Any

from ldai.core.errors import StoreError
from ldai.core.messages import Request
from ldai.core.run import Run
from ldai.core.run_format import NO_BASE, read_base, read_run, read_variation
from ldai.core.values import EMPTY, from_json
from ldai.core.variation import Variation
from ldai.store.connection import Database, patiently
from ldai.store.labels import label

PAGE = 250
COLUMNS = "{0}.due_at, {0}.variation_id, {0}.body"

Names = str | Sequence[str] | None
_ALSO_MARKED = "EXISTS (SELECT 1 FROM ldai_marks WHERE mark = ? AND started_at = m.started_at AND seq = m.seq)"
_WITHOUT_PLACE = itemgetter(slice(2, None))


class Where:
    """Conditions on the run `r`. Values never become part of the SQL.

    With `marks`, runs are found along the index of the first, `m`. Marks are hashes, so check each run.
    """

    def __init__(self, marks: Sequence[int] = ()) -> None:
        self.conditions: list[str] = []
        self.values: list[object] = []
        self.tables, self.ordered = ("ldai_marks m CROSS JOIN ldai_runs r", "m") if marks else ("ldai_runs r", "r")
        if marks:
            self.add("m.mark = ? AND r.seq = m.seq AND r.started_at = m.started_at", marks[0])
        for mark in marks[1:]:
            self.add(_ALSO_MARKED, mark)

    def add(self, condition: str, *values: object) -> Where:
        """Each `?` stands for one value."""
        self.conditions.append(condition)
        self.values += values
        return self

    def among(self, column: str, names: Names) -> Where:
        if names is None:
            return self
        listed = [names] if isinstance(names, str) else names
        return self.add(f"{column} IN ({', '.join('?' * len(listed)) or 'NULL'})", *map(label, listed))

    def runs(self, task_type: Names, kind: Names, status: str | None, since: float | None) -> Where:
        self.among("r.task_type", task_type).among("r.kind", kind)
        if since is not None:
            self.add(f"{self.ordered}.started_at >= ?", since)
        if status not in (None, "completed"):
            self.add("r.status <> 'completed'")  # The condition of the partial index.
        if status == "lost":
            return self.add("r.status IN ('lost', 'pending') AND coalesce(r.due_at, 0) < ?", time.time())
        if status == "pending":
            self.add("r.due_at >= ?", time.time())
        return self.among("r.status", status)

    def __str__(self) -> str:
        return " AND ".join(self.conditions) or "1 = 1"


class Reader:
    """With `variations=False` a run's variation has only its names and settings: the parser is slow to load."""

    def __init__(self, database: Database, variations: bool) -> None:
        self._database, self._variations = database, variations
        self._variation = lru_cache(maxsize=512)(self._read_variation)

    def rows(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        return patiently(lambda: self._database.rows(sql, values))

    def pages(
        self, columns: str, where: Where, *, join: str = "", newest_first: bool = False, first_page: int = PAGE
    ) -> Iterator[Any]:
        """Rows of `columns` in order of time, and of arrival within one moment."""
        order, beyond = ("DESC", "<") if newest_first else ("ASC", ">")
        at, seq = f"{where.ordered}.started_at", f"{where.ordered}.seq"
        after, last = "", ()
        size = min(first_page, PAGE)
        while size > 0:
            page = self.rows(
                f"SELECT {at}, {seq}, {columns} FROM {where.tables} {join} WHERE {after} {where} "
                f"ORDER BY {at} {order}, {seq} {order} LIMIT {size}",
                (*last, *where.values),
            )
            yield from map(_WITHOUT_PLACE, page)
            if len(page) < size:
                return
            size = PAGE
            after, last = f"({at}, {seq}) {beyond} (?, ?) AND", page[-1][:2]

    def runs(self, where: Where, *, newest_first: bool = False, first_page: int = PAGE) -> Iterator[Run]:
        return starmap(
            self.run, self.pages(COLUMNS.format("r"), where, newest_first=newest_first, first_page=first_page)
        )

    def run(self, due_at: float | None, variation_id: str | None, body: str) -> Run:
        try:
            base, variation = self._variation(variation_id) if variation_id else (NO_BASE, None)
            run = read_run(from_json(body), base, variation)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            cause = str(error) if "Upgrade ldai" in str(error) else "A stored run is damaged."
            raise StoreError(f"{self._database.target.name}: {cause}") from None
        return run._replace(status="lost") if due_at is not None and due_at < time.time() else run

    def _read_variation(self, variation_id: str) -> tuple[Request, Variation | None]:
        data = from_json(self.rows("SELECT body FROM ldai_variations WHERE id = ?", (variation_id,))[0][0])
        base = read_base(data["base"])
        return base, read_variation(data) if self._variations else _outline(base)


def _outline(base: Request) -> Variation:
    names = (base.config_key, base.variation_key, 0, base.mode, base.provider, base.model, base.region, None, None)
    return Variation(EMPTY, *names, base.parameters, base.custom, (), base.tools, base.output_schema, (), None)
