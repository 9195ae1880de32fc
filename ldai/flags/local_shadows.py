"""A shadows file: inline candidates that lie over any flag source."""

from collections.abc import Iterable

from ldai.core.documents import Document
from ldai.core.files import FilePath
from ldai.core.forks import on_fork
from ldai.core.values import JsonObject
from ldai.core.variation import Variation
from ldai.flags.candidates import configuration
from ldai.flags.entries import Entry
from ldai.flags.mistakes import Mistakes
from ldai.flags.reading import refuse
from ldai.flags.shadows_format import local_entries
from ldai.flags.short_form import plain
from ldai.flags.watching import WatchedFile


class Snapshot:
    """The shadows of one reading of the file."""

    __slots__ = ("_entries",)

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._entries: dict[str, list[Entry]] = {}
        for entry in entries:
            self._entries.setdefault(entry.config, []).append(entry)

    def configuration(self, config_key: str, slot: str | None, served: Variation) -> JsonObject | None:
        """The `shadowConfiguration` for one slot of a served variation, or None if the file has no shadow for it."""
        entries = (entry for entry in self._entries.get(config_key, ()) if entry.rule in (None, slot))
        return configuration(entries, served.source, {}, slot) if slot else None


class LocalShadows:
    """`current` follows the file, in forked children too. Raises InputError if the file is unusable now."""

    def __init__(self, path: FilePath) -> None:
        self._file = WatchedFile(path, snapshot_of)
        self._closed = False
        self.after_fork()
        on_fork(self)

    def after_fork(self) -> None:
        if not self._closed:
            self._stop = self._file.follow(self._take)

    def close(self) -> None:
        self._closed = True
        self._stop()

    def _take(self, snapshot: Snapshot) -> None:
        self.current = snapshot


def snapshot_of(document: Document) -> Snapshot:
    mistakes: Mistakes = []
    entries = local_entries(plain(document.data), mistakes)
    refuse(document, mistakes)
    return Snapshot(entries)
