"""Keeps the last good reading of a file while the file is edited, replaced or broken."""

import os
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue

from ldai.background.lifecycle import start_thread
from ldai.core.documents import Document, is_json_name, parse_document, read_text
from ldai.core.errors import InputError
from ldai.core.log import logger

_POLL_SECONDS = 0.06
# Some file systems keep times to two seconds, so for that long a second edit may leave no trace but its content.
_COARSE_SECONDS = 2.5
_UNFINISHED_SECONDS = 2.0


class WatchedFile[T]:
    """`current` is what `parse` made of the file's last good text. The first reading raises InputError.

    It polls, which works on every file system and through symlink swaps. It holds no lock, so a fork cannot hang it.
    """

    def __init__(self, path: str | os.PathLike[str], parse: Callable[[Document], T]) -> None:
        self._name, self._path, self._parse = str(path), os.path.abspath(path), parse
        self._stamp, self._stamped_at = self._stat(), time.monotonic()
        text = read_text(path)
        self.current = parse(parse_document(text, self._name))
        self._good_text = text
        # Each of these is the file's text, or the cause for which it cannot be read.
        self._seen = self._handled = (text, "")
        self._seen_at = 0.0
        self._complaint = ""

    def follow(self, changed: Callable[[T], object]) -> Callable[[], None]:
        """Call `changed` with the reading now, and from a thread with each new one. Returns what stops the thread."""
        stop: SimpleQueue[None] = SimpleQueue()
        changed(delivered := self.current)

        def poll() -> None:
            nonlocal delivered
            while True:
                try:
                    return stop.get(timeout=_POLL_SECONDS)
                except Empty:
                    pass
                try:
                    self._look()
                    if self.current is not delivered:
                        changed(delivered := self.current)
                except Exception as error:
                    self._complain(f"{self._name}: could not be loaded ({type(error).__name__}).")

        start_thread("file-watcher", poll)
        return lambda: stop.put(None)

    def catch_up(self) -> None:
        """Take an edit that was made while no thread was following, such as just before a fork."""
        self._look()
        if self._seen != self._handled:
            time.sleep(_POLL_SECONDS)
            self._look()

    def _stat(self) -> object:
        try:
            found = os.stat(self._path)
        except OSError:
            return None
        return found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns

    def _look(self) -> None:
        now, stamp = time.monotonic(), self._stat()
        is_quiet = stamp == self._stamp and now - self._stamped_at > _COARSE_SECONDS
        # A failed read is tried again, since its cause, such as a lack of file descriptors, may lie outside the file.
        if is_quiet and self._seen == self._handled and not self._seen[1]:
            return
        if stamp != self._stamp:
            self._stamped_at = now
            self._stamp = stamp
        try:
            seen = (read_text(self._path), "")
        except InputError as error:
            seen = ("", str(error))
        if seen != self._seen:
            # A text counts once it is seen twice, so that a write under way is never taken.
            self._seen_at = now
            self._seen = seen
        elif seen != self._handled and not (self._looks_cut(seen[0]) and now - self._seen_at < _UNFINISHED_SECONDS):
            try:
                self._take(*seen)
            finally:
                self._handled = seen

    def _looks_cut(self, text: str) -> bool:
        """The first half of a YAML file is often valid YAML. A lost last newline is the only sign of it."""
        is_json = is_json_name(self._name)
        return not is_json and bool(text) and self._good_text.endswith("\n") and not text.endswith(("\n", "}"))

    def _take(self, text: str, unreadable: str) -> None:
        if unreadable:
            return self._complain(unreadable)
        try:
            if text != self._good_text:
                self.current = self._parse(parse_document(text, self._name))
        except InputError as error:
            return self._complain(str(error))
        self._good_text, self._complaint = text, ""
        logger.info("Reloaded %s.", self._name)

    def _complain(self, cause: str) -> None:
        if cause != self._complaint:
            self._complaint = cause
            logger.warning("Keeping the last good version of the file. %s", cause)
