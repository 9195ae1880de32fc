"""Keeps SDK clients apart: served calls from background ones, one event loop from another, a child from its parent.

A burst of first calls builds one client. Each kind of call has its own lock for that, so a served call never waits
while a client is built for a shadow.
"""

import threading
import weakref
from collections.abc import AsyncIterator, Callable
from typing import Any

import anyio
import anyio.lowlevel

from ldai.background.loops import current_loop, in_thread
from ldai.core.forks import on_fork

# A parent's clients are kept and never used: closing one would wait on locks that its lost threads may hold.
_inherited: list[object] = []


class _OnLoop:
    """The async clients of one event loop. Their connections close as it ends."""

    def __init__(self) -> None:
        self.loop = current_loop()
        self.pools: dict[object, Any] = {}
        self.clients: weakref.WeakKeyDictionary[Clients, dict[bool, Any]] = weakref.WeakKeyDictionary()
        self.building = {False: anyio.Lock(), True: anyio.Lock()}
        # Both asyncio and trio close unfinished generators in a loop's last moments, and have no other hook for it.
        self.closer = _closing(self.pools)


async def _closing(pools: dict[object, Any]) -> AsyncIterator[None]:
    try:
        yield
    finally:
        with anyio.move_on_after(1, shield=True):
            for pool in list(pools.values()):
                await pool.aclose()


class _Loops:
    def __init__(self) -> None:
        self._known: dict[object, _OnLoop] = {}
        on_fork(self)

    def after_fork(self) -> None:
        _inherited.append(self._known)
        self._known = {}

    async def current(self) -> _OnLoop:
        token = anyio.lowlevel.current_token()
        if (found := self._known.get(token)) is None:
            for other, state in self._known.copy().items():
                if state.loop.ended:
                    self._known.pop(other, None)
            found = self._known[token] = _OnLoop()
            await anext(found.closer)
        return found


_LOOPS = _Loops()

Pools = Callable[[Callable[[], Any]], Any]
"""Given an SDK's class of HTTP client, gives the one that belongs to this loop and kind of call."""


class Clients:
    """One handler's clients, each built on first use. `background` tells the two kinds of call apart."""

    def __init__(self) -> None:
        self._begin()
        on_fork(self)

    def _begin(self) -> None:
        self._sync: dict[bool, Any] = {}
        self._building = {False: threading.Lock(), True: threading.Lock()}

    def after_fork(self) -> None:
        _inherited.append(self._sync)
        self._begin()

    def forget(self) -> None:
        """Let the clients go. The SDK closes each once the calls that still use it have ended."""
        self._sync = {}

    def get(self, background: bool, build: Callable[[bool], Any]) -> Any:
        clients = self._sync
        if background not in clients:
            with self._building[background]:
                if background not in clients:
                    clients[background] = build(background)
        return clients[background]

    async def get_async(self, background: bool, build: Callable[[bool, Pools], Any]) -> Any:
        here = await _LOOPS.current()
        clients = here.clients.setdefault(self, {})

        def pool(kind: Callable[[], Any]) -> Any:
            return here.pools.get((kind, background)) or here.pools.setdefault((kind, background), kind())

        if background not in clients:
            async with here.building[background]:
                if background not in clients:
                    # Importing an SDK and loading certificates would stall the loop for up to a second.
                    clients[background] = await in_thread(build, background, pool)
        return clients[background]
