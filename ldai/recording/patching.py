"""Taps every httpx client of the process while a session is open, those made earlier included."""

import sys
import threading
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from ldai.core.errors import InputError
from ldai.core.forks import on_fork
from ldai.core.log import logger
from ldai.recording.tap import HOOK, Wrapping, check_hook, tapped

_PACKAGES = ("httpx2", "httpx")


class _Patches:
    """Counts its users. It is an import hook too, so a program that never loads httpx is not made to."""

    def __init__(self) -> None:
        self._users = 0
        self._originals: dict[type, Callable[..., Any]] = {}
        self.after_fork()
        on_fork(self)

    def after_fork(self) -> None:
        self._lock = threading.RLock()

    def acquire(self) -> None:
        with self._lock:
            self._users += 1
            if self not in sys.meta_path:
                sys.meta_path = [self, *sys.meta_path]
            try:
                for name in _PACKAGES:
                    if package := sys.modules.get(name):
                        self._patch(package)
            except InputError:
                self.release()
                raise

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
                while self._originals:
                    client_type, send = self._originals.popitem()
                    setattr(client_type, HOOK, send)

    def _patch(self, package: ModuleType) -> None:
        with self._lock:
            for name in ("Client", "AsyncClient"):
                client_type = getattr(package, name, None)
                if self._users and client_type and client_type not in self._originals:
                    check_hook(client_type)
                    self._originals[client_type] = getattr(client_type, HOOK)
                    setattr(client_type, HOOK, tapped(client_type, Wrapping()))

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _PACKAGES:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :] if self in sys.meta_path else ()
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later)), None)
        if spec and spec.loader:
            spec.loader = _PatchingLoader(spec.loader, self._patch)  # type: ignore[assignment]
        return spec


class _PatchingLoader:
    def __init__(self, loader: Any, patch: Callable[[ModuleType], None]) -> None:
        self._loader, self._patch = loader, patch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        try:
            self._patch(module)
        except InputError as error:  # Raising would break the program's own import.
            logger.warning("%s", error)


PATCHES = _Patches()
