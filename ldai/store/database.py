"""The store, for commands and scripts: its runs, pairs, scores and spend."""

from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from importlib import import_module
from itertools import batched, islice
from typing import TYPE_CHECKING, Self

from ldai.core.errors import InputError, StoreError
from ldai.core.prices import Prices
from ldai.core.run import Run, Score
from ldai.core.values import from_json
from ldai.store.connection import Database, patiently
from ldai.store.documents import Documents
from ldai.store.labels import label
from ldai.store.reading import COLUMNS, PAGE, Names, Reader, Where
from ldai.store.spend import By, Spend, read_spend
from ldai.store.target import Location, find_target, is_default

if TYPE_CHECKING:
    from ldai.store.writing import Writer

_HOW_TO_FILL = (
    "A client keeps nothing unless it is given a store: use ldai.Client(store=True), or store=PATH and then --db PATH. "
    "ldai.wrap() and `ldai import` also fill one."
)
_BATCH = 500


class Store:
    """A SQLite file or a PostgreSQL URL; by default LDAI_DB, or else ~/.ldai/ldai.db. Only writing creates it.

    The default store reads as empty until it exists. Any other raises StoreError, since its name may be mistyped.
    Runs come back redacted, with fingerprints and step costs, and without a context.
    """

    def __init__(self, target: Location = None, *, variations: bool = True) -> None:
        self.database = Database(find_target(target))
        self.reader = Reader(self.database, variations)
        self.name = self.database.target.name
        self._is_default = is_default(target)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Store {self.name}>"

    def close(self) -> None:
        self.database.close()

    def exists(self) -> bool:
        return patiently(lambda: self.database.key(create=False)) is not None

    def why_empty(self) -> str | None:
        """What to tell a user who finds no run at all, or None if there are runs."""
        if not self.exists():
            return f"There is no store at {self.name} yet. {_HOW_TO_FILL}"
        return (
            None if self.reader.rows("SELECT 1 FROM ldai_runs LIMIT 1") else f"{self.name} has no runs. {_HOW_TO_FILL}"
        )

    def readable(self) -> bool:
        """False for a default store that does not exist yet."""
        if not (exists := self.exists()) and not self._is_default:
            raise StoreError(self.why_empty())
        return exists

    def runs(
        self,
        task_type: Names = None,
        kind: Names = None,
        status: str | None = None,
        since: float | None = None,
        limit: int | None = None,
        newest_first: bool = False,
    ) -> Iterator[Run]:
        """Runs in order of time, as a stream. `since` is in epoch seconds; `task_type` and `kind` may be lists."""
        where = Where().runs(task_type, kind, status, since)
        if not self.readable():
            return iter(())
        runs = self.reader.runs(where, newest_first=newest_first, first_page=PAGE if limit is None else limit)
        return runs if limit is None else islice(runs, max(limit, 0))

    def get(self, id_prefix: str) -> Run:
        """The one run whose id starts like this. Raises InputError if there is none, or more than one."""
        prefix = label(id_prefix.strip())
        if not self.readable():
            raise StoreError(self.why_empty())
        for start in dict.fromkeys((prefix, prefix.lower())):
            sql = f"SELECT id, {COLUMNS.format('r')} FROM ldai_runs r WHERE id >= ? AND id < ? ORDER BY id LIMIT 5"
            found = self.reader.rows(sql, (start, start + "\U0010ffff"))
            if len(found) == 1 or (found and found[0][0] == start):
                return self.reader.run(*found[0][1:])
            if found:
                ids = ", ".join(row[0] for row in found)
                raise InputError(
                    f'Several runs have an id that starts with "{prefix}", such as {ids}. Give more of it.'
                )
        raise InputError(f'{self.name} has no run whose id starts with "{prefix}". `ldai traces` lists recent ones.')

    def children(self, run_id: Names) -> list[Run]:
        """The shadows, judges and replays of a run, or of several, oldest first."""
        if not self.readable():
            return []
        where = Where().among("r.parent_id", run_id)
        rows = self.reader.rows(
            f"SELECT started_at, seq, {COLUMNS.format('r')} FROM ldai_runs r WHERE {where}", where.values
        )
        return [self.reader.run(*row[2:]) for row in sorted(rows)]

    def shadow_pairs(self, config: str | None = None, since: float | None = None) -> Iterator[tuple[Run, Run]]:
        """Each stored primary with each of its shadows, whatever their fate, oldest first."""
        where = Where().runs(config, "shadow", None, since)
        columns, join = f"{COLUMNS.format('p')}, {COLUMNS.format('r')}", "JOIN ldai_runs p ON p.id = r.parent_id"
        rows = self.reader.pages(columns, where, join=join) if self.readable() else ()
        return ((self.reader.run(*row[:3]), self.reader.run(*row[3:])) for row in rows)

    def scores(self, run_id: Names = None, source: Names = None, name: Names = None) -> Iterator[Score]:
        """The scores of a run, of a list of runs, or of all. The newest of one run, source and name is the one kept."""
        ids = [run_id] if isinstance(run_id, str) else run_id
        chunks = [None] if ids is None else batched(ids, PAGE, strict=False)
        for chunk in chunks if self.readable() else ():
            after: tuple[str, ...] = ("", "", "")
            while after:
                where = Where().among("run_id", chunk).among("source", source).among("name", name)
                where.add("(run_id, source, name) > (?, ?, ?)", *after)
                sql = f"SELECT {', '.join(Score._fields)} FROM ldai_scores WHERE {where} ORDER BY 1, 2, 3 LIMIT {PAGE}"
                page = self.reader.rows(sql, where.values)
                yield from (Score(*row[:4], from_json(row[4]), row[5]) for row in page)  # type: ignore[call-arg]
                after = tuple(page[-1][:3]) if len(page) == PAGE else ()

    def task_types(self) -> list[str]:
        """Every config key and task label, in order."""
        # Stepping through the index takes one look-up a name, where DISTINCT would read every run.
        names: list[str] = []
        where = Where()
        while self.readable() and (
            rows := self.reader.rows(f"SELECT task_type FROM ldai_runs WHERE {where} ORDER BY 1 LIMIT 1", where.values)
        ):
            names.append(rows[0][0])
            where = Where().add("task_type > ?", names[-1])
        return sorted(names)

    def spend(
        self, since: float = 0, by: By = "model", prices: Prices | None = None, task_type: str | None = None
    ) -> list[Spend]:
        """What the model calls since an epoch time cost, to the minute. Shadows, judges and replays are apart."""
        prices = prices or Prices()
        return patiently(lambda: read_spend(self.database, since, by, prices, task_type)) if self.readable() else []

    def write(self, items: Iterable[Run | Score]) -> int:
        """Store runs and scores now, redacted. Gives the number of runs that were not there yet."""
        patiently(self._writer.open)
        written = 0
        for chunk in batched(items, _BATCH, strict=False):
            batch = self._writer.prepare(chunk, patiently(self._writer.open))
            written += patiently(partial(self._writer.commit, batch))
        return written

    def documents(self, namespace: str) -> Documents:
        """A mapping of names to JSON values that lives in the store."""
        return Documents(self.database, namespace)

    @cached_property
    def _writer(self) -> Writer:
        # Commands that only read must not pay for the redactor's imports.
        return import_module("ldai.store.writing").Writer(self.database)  # type: ignore[no-any-return]
