"""Feeds a local flags file to ldclient's own evaluator, and again whenever the file changes."""

from collections.abc import Callable
from threading import Event
from typing import Any

from ldclient.config import Config
from ldclient.interfaces import DataSourceState, FeatureStore, UpdateProcessor
from ldclient.versioned_data_kind import FEATURES, SEGMENTS

from ldai.core.documents import Document
from ldai.core.files import FilePath
from ldai.core.values import Json
from ldai.flags.reading import flags_of
from ldai.flags.watching import WatchedFile

_Decoded = dict[Any, dict[str, Any]]


class FileDataSource:
    """The value for ldclient's `update_processor_class`. Raises InputError if the file is unusable now.

    It outlives each processor, so the one that `postfork()` makes starts from the last good flags.
    """

    def __init__(self, path: FilePath) -> None:
        self._file = WatchedFile(path, _decode)

    def flags(self) -> dict[str, Json]:
        """The file's flags as they are now, in LaunchDarkly's format."""
        return {key: flag.to_json_dict() for key, flag in self._file.current[FEATURES].items()}

    def __call__(self, config: Config, store: FeatureStore, ready: Event) -> UpdateProcessor:
        return _Processor(self._file, config, store, ready)


def _decode(document: Document) -> _Decoded:
    """Decoding here refuses whatever ldclient would, before the file counts as good."""
    export = flags_of(document)
    decoded: _Decoded = {FEATURES: {}, SEGMENTS: {}}
    for kind, section in ((FEATURES, "flags"), (SEGMENTS, "segments")):
        for key, item in export[section].items():
            try:
                decoded[kind][key] = kind.decode(item)
            except (ValueError, OverflowError) as error:
                raise document.error((section, key), str(error)) from None
    return decoded


class _Processor(UpdateProcessor):
    def __init__(self, file: WatchedFile[_Decoded], config: Config, store: FeatureStore, ready: Event) -> None:
        self._file, self._ready = file, ready
        self._sink = config.data_source_update_sink
        self._load = (self._sink or store).init
        self._stop: Callable[[], None] | None = None

    def start(self) -> None:
        self._file.catch_up()
        self._stop = self._file.follow(self._load)
        if self._sink:
            self._sink.update_status(DataSourceState.VALID, None)
        self._ready.set()

    def stop(self) -> None:
        if self._stop:
            self._stop()

    def initialized(self) -> bool:
        return self._stop is not None
