"""The package's logger, and warnings that a busy request path must not repeat."""

import logging

logger = logging.getLogger("ldai")

_MAX_REMEMBERED = 10_000


class Warnings:
    """Logs each distinct warning once."""

    __slots__ = ("_seen",)

    def __init__(self) -> None:
        self._seen: set[tuple[str, tuple[object, ...]]] = set()

    def once(self, message: str, *args: object) -> None:
        if (message, args) not in self._seen and len(self._seen) < _MAX_REMEMBERED:
            self._seen.add((message, args))
            logger.warning(message, *args)
