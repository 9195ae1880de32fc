"""Keeps background work right across fork, and finishes it when the interpreter exits."""

import atexit
import concurrent.futures.thread  # noqa: F401  (its exit hook must be older than ours, so that ours runs first)
import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextvars import Context
from functools import cache
from typing import Any, Protocol

from ldai.core.log import logger

DEFAULT_TIMEOUT = 10.0
"""Seconds that a shutdown may take in all."""

_THREAD_PREFIX = "ldai-"
# What an SDK's first call does under a lock, or with a pipe, that nothing resets after a fork: an import, OpenSSL
# reading its certificates and starting `uname`.
_LOADING = ("_find_and_load", "create_default_context", "_execute_child")
_LOADING_SECONDS = 30.0


class Deadline:
    """A moment that several waits share."""

    __slots__ = ("_at",)

    def __init__(self, seconds: float) -> None:
        self._at = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return min(max(0.0, self._at - time.monotonic()), threading.TIMEOUT_MAX)

    def share(self, part: float) -> Deadline:
        """An earlier deadline, which leaves time for what must follow."""
        return Deadline(self.left * part)


class Service(Protocol):
    """Something that holds work which would be lost if the process ended now."""

    def drain(self, deadline: Deadline) -> object:
        """Finish the work in hand, and stay usable."""

    def close(self, deadline: Deadline) -> object:
        """Finish the work in hand, and stop. It may be called twice."""


_services: dict[Service, None] = {}
_exit_time_left = DEFAULT_TIMEOUT


def register(service: Service) -> None:
    """Have `service` drained and closed at exit. Newer services go first, since they feed the older ones."""
    _services[service] = None


def unregister(service: Service) -> None:
    _services.pop(service, None)


def flush(timeout: float = DEFAULT_TIMEOUT) -> None:
    """Finish the background work of every client and recorder, for up to `timeout` seconds. They stay usable."""
    _for_each("drain", Deadline(timeout))


def shutdown(timeout: float = DEFAULT_TIMEOUT) -> None:
    """Drain and close every client and recorder, for up to `timeout` seconds in all."""
    _for_each("close", Deadline(timeout))


def _for_each(action: str, deadline: Deadline) -> None:
    services = list(_services)
    while services:
        service = services.pop()
        try:
            # One stuck service must leave time for the others to write out what they hold.
            getattr(service, action)(deadline.share(0.9) if services else deadline)
        except Exception:
            logger.exception("Could not %s %r.", action, service)


def _before_threads_end() -> None:
    # Thread pools still work here.
    global _exit_time_left
    whole = Deadline(DEFAULT_TIMEOUT)
    try:
        flush(DEFAULT_TIMEOUT * 0.85)
        _exit_time_left = whole.left
    except KeyboardInterrupt:
        _exit_time_left = 1.0


def _at_exit() -> None:
    with contextlib.suppress(KeyboardInterrupt):
        shutdown(_exit_time_left)


def _before_fork() -> None:
    # A first shadow may be loading its SDK. A child that is forked now would hang on its own first call.
    deadline = Deadline(_LOADING_SECONDS)
    while deadline.left and _is_loading_in_background():
        time.sleep(0.01)


def _is_loading_in_background() -> bool:
    frames = sys._current_frames()
    for thread in threading.enumerate():
        if thread.name.startswith(_THREAD_PREFIX) and thread is not threading.current_thread():
            frame = frames.get(thread.ident or 0)
            while frame:
                if frame.f_code.co_name in _LOADING:
                    return True
                frame = frame.f_back
    return False


with contextlib.suppress(RuntimeError):  # The interpreter is already exiting.
    threading._register_atexit(_before_threads_end)  # type: ignore[attr-defined]
atexit.register(_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork)


def flush_on_sigterm(seconds: float) -> Callable[[], None]:
    """Where SIGTERM would end the process at once, finish the background work first. Returns what undoes this.

    A client never calls this. A handler waits for the main thread, so one that is blocked could outlive the signal.
    """

    def flush_and_terminate(number: int, _frame: object) -> None:
        try:
            flush(seconds)
        finally:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    def replace(old: object, new: Any) -> None:
        if threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) is old:
            signal.signal(signal.SIGTERM, new)

    replace(signal.SIG_DFL, flush_and_terminate)
    return lambda: replace(flush_and_terminate, signal.SIG_DFL)


@cache
def _renew_exit_hook(_pid: int) -> None:
    """multiprocessing clears the hooks that a child inherits, and ours counts what could not be finished."""
    atexit.register(_at_exit)


def start_thread(name: str, target: Callable[[], object]) -> bool:
    """Start a daemon thread in an empty context. False means that the system, or an exiting interpreter, refused."""
    if getattr(sys.modules.get("multiprocessing.process"), "_parent_process", None):
        _renew_exit_hook(os.getpid())
    try:
        threading.Thread(target=target, name=_THREAD_PREFIX + name, daemon=True, context=Context()).start()
    except RuntimeError:
        return False
    return True
