"""Replaces a file in one step, so that a running client reads the old text or the new, and no edit undoes another."""

import contextlib
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from ldai.core.documents import Document, read_document
from ldai.core.errors import InputError

if sys.platform != "win32":
    import fcntl


def rewrite(path: Path, edit: Callable[[Document], Document]) -> None:
    """Apply `edit`. The file keeps its encoding, permissions and owner, and a symlink to it stays one."""
    target = Path(os.path.realpath(path))
    with _locked(target.parent):
        text = edit(read_document(path)).text
        if not os.access(target, os.W_OK):
            raise InputError(f"{path}: the file is read-only.")
        raw = text.encode(json.detect_encoding(target.read_bytes()))
        handle, temporary = tempfile.mkstemp(prefix=f".{target.name}.", dir=target.parent)
        try:
            with open(handle, "wb") as file:
                file.write(raw)
                file.flush()
                os.fsync(handle)
            _copy_owner(target.stat(), temporary)
            shutil.copymode(target, temporary)
            os.replace(temporary, target)
        except BaseException:
            os.unlink(temporary)
            raise


def _copy_owner(old: os.stat_result, path: str) -> None:
    # Anyone in the group may keep the group, but only root may keep another's user.
    for user, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with contextlib.suppress(OSError, AttributeError):
            os.chown(path, user, group)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    # The lock is on the folder, since the file itself is replaced. Not every system can lock one.
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                stack.callback(os.close, handle := os.open(folder, os.O_RDONLY))
                fcntl.flock(handle, fcntl.LOCK_EX)
        yield
