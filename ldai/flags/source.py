"""The seam to ldclient: evaluates a config, and parses each of its variations once."""

import os
import threading
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import ldclient
from ldclient.feature_store import InMemoryFeatureStore

from ldai.core import errors
from ldai.core.context import Context, Privacy
from ldai.core.forks import on_fork
from ldai.core.shadow import slot_of
from ldai.core.values import Json
from ldai.core.variation import Variation
from ldai.core.variation_format import is_enabled, parse_variation
from ldai.flags.context import AnyContext, read_context
from ldai.flags.evaluation_costs import lighter_store, unlock_hooks
from ldai.flags.undelivered import Undelivered

_URI_VARIABLES = {"base_uri": "LD_BASE_URI", "stream_uri": "LD_STREAM_URI", "events_uri": "LD_EVENTS_URI"}
_MAX_PENDING_EVENTS = 100_000
_FORK_WAIT_SECONDS = 1.0
# In ldclient's own 5 s, a busy process piles up enough events to set off garbage collections.
_FLUSH_SECONDS = 1


class FlagValue:
    """One value of a flag, and what it parsed to. Callers keep what they derive from it in `derived`."""

    __slots__ = ("derived", "json", "parsed", "problem")

    def __init__(self, value: Json, key: str, parse: Callable[[Json, str], Any]) -> None:
        self.json = value
        self.derived: dict[Any, Any] = {}
        self.parsed: Any = None
        self.problem: str | None = None
        try:
            self.parsed = parse(value, key)
        except errors.InputError as error:
            self.problem = str(error)


def read_variation(value: Json, key: str) -> Variation | None:
    """A flag's value as a variation, or None where it is switched off."""
    return None if isinstance(value, Mapping) and not is_enabled(value) else parse_variation(value, key)


class FlagSource:
    """Flags from a file, from LaunchDarkly, or from an ldclient that the application owns."""

    def __init__(
        self,
        flags: str | os.PathLike[str] | None = None,
        sdk_key: str | None = None,
        ld_client: ldclient.LDClient | None = None,
        ld_options: Mapping[str, Any] | None = None,
    ) -> None:
        if sum(source is not None for source in (flags, sdk_key, ld_client)) > 1:
            raise errors.InputError("Give only one of flags=, sdk_key= and ld_client=.")
        self._owned = ld_client is None
        self._undelivered = Undelivered()
        options = {"event_processor_class": self._undelivered, **(ld_options or {})}
        self._client = _start(flags, sdk_key, options) if ld_client is None else ld_client
        # ldclient has no public way to read back its settings.
        settings = getattr(self._client, "_config", None)
        if not isinstance(settings, ldclient.Config):
            settings = ldclient.Config("unknown")
        self.privacy = Privacy(tuple(settings.private_attributes), settings.all_attributes_private)
        self.sends_events: bool = settings.send_events
        self.max_pending_events: int = settings.events_max_pending
        self._store = settings.feature_store
        self._values: dict[tuple[str, int | None, object], FlagValue] = {}
        self._forked = self._closed = False
        self._lock = threading.Lock()
        on_fork(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._forked = not self._closed
        # `postfork()` keeps the store. If one of the parent's threads was reading it, no update would ever get in.
        if isinstance(self._store, InMemoryFeatureStore):
            self._store._lock = type(self._store._lock)()

    @property
    def undelivered(self) -> int:
        """Runs whose events ldclient gave up on. An ldclient that the application owns does not tell."""
        return self._undelivered.runs

    @property
    def client(self) -> ldclient.LDClient:
        """The ldclient, restarted if this is its first use since a fork."""
        if self._forked:
            with self._lock:
                if self._forked and getattr(self._client, "_owner_pid", None) != os.getpid():
                    # The flags in memory are as old as the fork, so it is worth a short wait for fresh ones.
                    self._client.postfork(_FORK_WAIT_SECONDS)
                self._forked = False
        return self._client

    def context(self, given: AnyContext) -> Context:
        return read_context(given, self.privacy)

    def evaluate(
        self, key: str, context: Context, parse: Callable[[Json, str], Any] = read_variation
    ) -> tuple[FlagValue, str | None]:
        """The flag's value, and the slot that lists its shadows. Raises ConfigError unless the value is usable."""
        detail = (self.client if self._forked else self._client).variation_detail(key, context.native, None)
        value = detail.value
        if value is None:
            raise _no_value(key, context, detail.reason or {})
        # The value is compared, not its version: a file may be edited with the version left alone.
        known = self._values.get(place := (key, detail.variation_index, parse))
        if known is None or (known.json is not value and known.json != value):
            known = self._values[place] = FlagValue(value, key, parse)
        known.json = value
        if known.parsed is None:
            if known.problem:
                raise errors.ConfigInvalidError(f'The config "{key}" is malformed: {known.problem}.')
            raise errors.ConfigDisabledError(f'The config "{key}" is disabled. Enable it, or pass default=.')
        return known, slot_of(detail.reason)

    def variation(self, key: str, context: Context) -> Variation:
        variation: Variation = self.evaluate(key, context)[0].parsed
        return variation

    def settle(self) -> None:
        """Wait until the events that ldclient was told to flush have left."""
        # ldclient's own flush() does not wait, and it has no public way to.
        processor = getattr(self._client, "_event_processor", None)
        if not self._forked and getattr(processor, "_closed", True) is False:
            processor._wait_until_inactive()  # type: ignore[union-attr]

    def deliver(self) -> None:
        """Send ldclient's events, and wait for that. It has no deadline, so it belongs on a background thread."""
        if not self._forked:
            self.settle()
            self._client.flush()
            self.settle()

    def close(self) -> None:
        """Deliver the events, and stop an ldclient that is ours. The last flags keep being served."""
        self._closed = True
        self.deliver()
        if self._owned and not self._forked:
            self._client.close()


def _start(flags: str | os.PathLike[str] | None, sdk_key: str | None, options: dict[str, Any]) -> ldclient.LDClient:
    if flags is None and sdk_key is None:
        flags = os.environ.get("LDAI_FLAGS") or None
        sdk_key = os.environ.get("LD_SDK_KEY")
    start_wait = options.pop("start_wait", 5)
    defaults: dict[str, Any] = {"events_max_pending": _MAX_PENDING_EVENTS, "flush_interval": _FLUSH_SECONDS}
    defaults["feature_store"] = lighter_store()
    if flags is not None:
        if not isinstance(flags, str | os.PathLike):
            raise errors.InputError(f"flags= must be the path of a flags file, not a {type(flags).__name__}.")
        source = import_module("ldai.flags.file").FileDataSource(flags)
        defaults |= {"sdk_key": "local", "update_processor_class": source, "send_events": False}
    elif sdk_key:
        defaults["sdk_key"] = sdk_key.strip()
        defaults |= {option: uri for option, name in _URI_VARIABLES.items() if (uri := os.environ.get(name))}
    else:
        raise errors.InputError(
            "There are no flags to serve. Pass flags=, sdk_key= or ld_client=, or set LDAI_FLAGS or LD_SDK_KEY. "
            "`ldai init` writes a starter file."
        )
    try:
        settings = ldclient.Config(**(defaults | options))
    except TypeError as error:
        raise errors.InputError(f"ld_options: {error}.") from None
    unlock_hooks(client := ldclient.LDClient(settings, start_wait))
    return client


def _no_value(key: str, context: Context, reason: Mapping[str, Any]) -> errors.ConfigError:
    if not context.key:
        return errors.ContextError(
            f'The context for "{key}" is invalid: {context.native.error}. '
            'It needs a kind and a key, both strings, as in {"kind": "user", "key": "u1"}.'
        )
    if reason.get("kind") in ("OFF", "PREREQUISITE_FAILED"):
        return errors.ConfigDisabledError(f'The config "{key}" is switched off. Turn it on, or pass default=.')
    match reason.get("errorKind"):
        case "FLAG_NOT_FOUND":
            return errors.ConfigNotFoundError(f'There is no config "{key}". Check the key, or pass default=.')
        case "CLIENT_NOT_READY":
            return errors.FlagsUnavailableError(
                f'No flags have arrived from LaunchDarkly, so "{key}" cannot be served. '
                "Check the SDK key and the network, or pass default=."
            )
        case cause:
            return errors.ConfigInvalidError(f'The config "{key}" is malformed: it evaluates to {cause or "null"}.')
