"""Paths as users give them."""

import os

FilePath = str | os.PathLike[str]

_SQLITE = b"SQLite format 3\0"


def is_database(path: FilePath) -> bool:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    # Closing a descriptor drops every lock that this process has on the file, so one in use is not opened.
    if os.path.exists(f"{os.path.realpath(path)}-wal"):
        return True
    with open(path, "rb") as file:
        return file.read(len(_SQLITE)) == _SQLITE
