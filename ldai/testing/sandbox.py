"""Real clients on flags in memory, with a scripted model and captured events."""

import json
import os
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import ldclient
from ldclient.feature_store import InMemoryFeatureStore
from ldclient.impl.events.types import EventInputCustom
from ldclient.interfaces import EventProcessor
from ldclient.versioned_data_kind import FEATURES, SEGMENTS

from ldai.background.lifecycle import DEFAULT_TIMEOUT, Deadline
from ldai.client.asynchronous import AsyncClient
from ldai.client.base import BaseClient
from ldai.client.synchronous import Client
from ldai.core.values import Json, JsonObject
from ldai.flags.reading import read_flags
from ldai.flags.short_form import expand
from ldai.testing.script import Script

_SERVED = {"provider": "OpenAI", "model": "gpt-4o", "instructions": "Help the user."}


class Event(NamedTuple):
    """One custom event, as LaunchDarkly would read it."""

    name: str
    data: dict[str, Json]
    value: float
    context_key: str


class Sandbox:
    """Flags go through the real ldclient. `script` is every client's handler, unless a client is given others."""

    def __init__(self) -> None:
        self.script = Script()
        self._clients: list[BaseClient] = []
        self._capture = _Capture()
        self._flags: dict[Any, dict[str, Json]] = {FEATURES: {}, SEGMENTS: {}}
        self._store = InMemoryFeatureStore()
        self._store.init(self._flags)
        self.ld_client = ldclient.LDClient(
            ldclient.Config(
                "sandbox",
                feature_store=self._store,
                use_ldd=True,
                event_processor_class=lambda _: self._capture,
                diagnostic_opt_out=True,
            )
        )

    def load(self, flags: JsonObject | str | os.PathLike[str]) -> None:
        """Add or replace flags, from a flags file or from what one would hold."""
        export = expand(flags) if isinstance(flags, Mapping) else read_flags(flags)
        self._flags[FEATURES] |= export["flags"]
        self._flags[SEGMENTS] |= export["segments"]
        self._store.init(self._flags)

    def serve(self, key: str, shadows: Mapping[str, JsonObject] | None = None, **fields: Json) -> None:
        """Give a config one variation, named "served", with any `fields` of the short form.

        `shadows` maps each candidate's name to the fields in which it differs. Each runs on every request.
        """
        entries = [{"variation": name, "id": name, "rate": 1, "changes": its} for name, its in (shadows or {}).items()]
        served = {**_SERVED, **fields}
        if "messages" in fields and "instructions" not in fields:
            del served["instructions"]
        config = {"variations": {"served": served}, "shadows": entries}
        self.load({"configs": {key: config}, "flags": {k: v for k, v in self._flags[FEATURES].items() if k != key}})

    def client(self, **options: Any) -> Client:
        return self._make(Client, options)

    def async_client(self, **options: Any) -> AsyncClient:
        return self._make(AsyncClient, options)

    def wait(self, timeout: float = DEFAULT_TIMEOUT) -> None:
        """Block until every shadow and judge has ended and is tracked. Raises TimeoutError.

        For an async handler of your own, await `client.flush()` first: its shadows need the loop.
        """
        deadline = Deadline(timeout)
        for client in self._clients:
            if not client._services.drain(deadline):
                raise TimeoutError(f"Background work is still going after {timeout:g} s: {client.stats()}")

    def events(self, name: str = "", *, shadow: bool | None = None) -> list[Event]:
        """Wait, then list the events whose names end in `name`. `shadow` keeps only those of shadows, or the rest."""
        self.wait()
        return [
            event
            for event in self._capture.events
            if event.name.endswith(name) and shadow in (None, event.data.get("isShadow", False))
        ]

    def close(self) -> None:
        """Shut down the clients. What still runs is cancelled."""
        for client in self._clients:
            client._services.dispatcher.close(Deadline(0))
            client._services.close(Deadline(DEFAULT_TIMEOUT))
        self.ld_client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _make[C: BaseClient](self, kind: type[C], options: dict[str, Any]) -> C:
        client = kind(**{"ld_client": self.ld_client, "handlers": self.script, "store": False, **options})
        self._clients.append(client)
        return client


class _Capture(EventProcessor):
    def __init__(self) -> None:
        self.events: list[Event] = []

    def send_event(self, event: object) -> None:
        if isinstance(event, EventInputCustom):
            data = json.loads(json.dumps(event.data or {}))
            value = (event.metric_value or 0).real
            self.events.append(Event(event.key, data, value, event.context.fully_qualified_key))

    def flush(self) -> None:
        pass

    def stop(self) -> None:
        pass
