"""Writes runs and scores, a batch to a transaction."""

from collections.abc import Callable, Iterable

from ldai.core.redaction import default_redactor
from ldai.core.run import Run, Score
from ldai.store.connection import Database
from ldai.store.rows import RowMaker
from ldai.store.statements import Batch, RepeatedError, unstored, write


class Writer:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._maker = RowMaker()

    def open(self) -> bytes:
        """Open or make the store, and give the key of its hashes."""
        return self._database.key(create=True) or b""

    def prepare(
        self, items: Iterable[Run | Score], key: bytes, on_error: Callable[[Exception], None] | None = None
    ) -> Batch:
        """Make the rows. With `on_error`, a bad item costs only itself."""
        with self._database.rows_lock:
            batch, redactor = Batch({}, {}, {}), default_redactor()
            for item in items:
                try:
                    self._maker.add(batch, item, key, redactor)
                except Exception as error:
                    if on_error is None:
                        raise
                    on_error(error)
            return batch

    def commit(self, batch: Batch) -> int:
        """Gives the number of new runs. Committing a batch again changes nothing."""
        try:
            with self._database.transaction() as connection:
                write(connection, batch, runs := list(batch.runs.values()))
        except RepeatedError:  # Looking first would cost every batch a query, and few have a run that is stored.
            with self._database.transaction() as connection:
                write(connection, batch, runs := unstored(connection, batch))
        return len(runs)
