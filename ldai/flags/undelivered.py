"""Counts the runs whose events ldclient gave up on, which it only logs."""

import contextlib
import threading
from functools import partial
from typing import Any

from ldclient.config import Config
from ldclient.impl.events.event_processor import DefaultEventProcessor, EventDispatcher
from ldclient.interfaces import EventProcessor

from ldai.core.forks import on_fork
from ldai.flags.event_costs import batch_wakeups, remember_last


class Undelivered:
    """The value for ldclient's `event_processor_class`. A forked child starts from zero."""

    def __init__(self) -> None:
        self.after_fork()
        on_fork(self)

    def after_fork(self) -> None:
        self.runs, self._lock = 0, threading.Lock()

    def __call__(self, config: Config) -> EventProcessor:
        return DefaultEventProcessor(config, dispatcher_class=partial(_Dispatcher, self))

    def add(self, runs: int) -> None:
        with self._lock:
            self.runs += runs


class _Dispatcher(EventDispatcher):
    """ldclient has no public hook for a failed delivery, or for the savings of `event_costs`."""

    def __init__(self, undelivered: Undelivered, inbox: Any, *arguments: Any) -> None:
        self._undelivered, self._runs_in_batch = undelivered, 0
        batch_wakeups(inbox)
        super().__init__(inbox, *arguments)  # type: ignore[no-untyped-call]
        with contextlib.suppress(AttributeError):
            formatter: Any = self._formatter._context_formatter
            formatter.format_context_redact_anonymous = remember_last(formatter.format_context_redact_anonymous)

    def _trigger_flush(self) -> None:
        with contextlib.suppress(AttributeError):
            events = self._outbox.get_payload().events
            self._runs_in_batch = len({_run_of(data) for event in events if (data := getattr(event, "data", None))})
            # The batch's sender takes this attribute with it, and calls it when it has succeeded or given up.
            self._handle_response = partial(self._sent, self._runs_in_batch)  # type: ignore[method-assign]
        super()._trigger_flush()  # type: ignore[no-untyped-call]

    def _discard_payload_in_cooldown(self) -> None:
        self._undelivered.add(self._runs_in_batch)
        super()._discard_payload_in_cooldown()  # type: ignore[no-untyped-call]

    def _sent(self, runs: int, response: Any, *arguments: Any) -> None:
        if response is None or response.status >= 300:
            self._undelivered.add(runs)
        super()._handle_response(response, *arguments)


def _run_of(data: dict[str, Any]) -> tuple[Any, ...]:
    # A shadow's events carry its primary's id.
    return data.get("runId"), data.get("shadowRequestId"), data.get("variationKey")
