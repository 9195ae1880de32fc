"""Picks the shadows and the judges of one request."""

from collections.abc import Iterator
from random import Random
from time import time
from typing import TYPE_CHECKING, NamedTuple

from ldai.core.context import Context
from ldai.core.errors import ConfigDisabledError, ConfigError
from ldai.core.forks import on_fork
from ldai.core.log import Warnings
from ldai.core.shadow import Shadow, Skipped, bucket, parse_shadows
from ldai.core.variation import ShadowTools, Variation
from ldai.engine.answers import with_output_type
from ldai.engine.routing import Router
from ldai.flags.source import FlagSource, FlagValue
from ldai.shadows.ledger import Counts

if TYPE_CHECKING:
    from ldai.flags.local_shadows import LocalShadows, Snapshot

SKIP_REASONS = ("malformed", "missing", "disabled", "invalid", "expired", "no_handler")


class Settings(NamedTuple):
    """How a config runs its shadows and judges."""

    router: Router
    tools: ShadowTools
    timeout_ms: float


class _Plan(NamedTuple):
    snapshot: Snapshot | None
    shadows: tuple[Shadow, ...]
    skipped: tuple[Skipped, ...]


class Selector:
    """Parses the shadows of each flag value once, and samples them for each request."""

    def __init__(self, flags: FlagSource, local: LocalShadows | None, tracks_local: bool) -> None:
        self._flags, self._local, self._tracks_local = flags, local, tracks_local
        self._warnings = Warnings()
        self.skipped = Counts(SKIP_REASONS)
        self.after_fork()
        on_fork(self)

    def after_fork(self) -> None:
        # A generator of our own leaves the application's seeded sequence as it is.
        self._random = Random().random

    def shadows(
        self, value: FlagValue, slot: str, context: Context, settings: Settings, output_type: object
    ) -> tuple[Shadow, ...]:
        """The shadows that this context is sampled for."""
        snapshot = self._local.current if self._local else None
        if snapshot is None and "shadowConfiguration" not in value.json:
            return ()
        router, tools, timeout_ms = settings
        plan = value.derived.get(place := (slot, tools, output_type))
        if plan is None or plan.snapshot is not snapshot:
            plan = value.derived[place] = self._plan(value, slot, settings, output_type, snapshot)
        for skipped in plan.skipped:
            self._skip(value.parsed, skipped)
        sampled, now = [], time() * 1000
        for shadow in plan.shadows:
            link, candidate, rate = shadow
            if link.ends_at is not None and link.ends_at <= now:
                self.skipped.add("expired")
            elif router.find(candidate.provider) is None:
                cause = f'no handler serves its provider "{candidate.provider}"'
                self._skip(value.parsed, Skipped(link.shadow_request_id, "no_handler", cause))
            elif rate >= 1 or bucket(link.shadow_request_id, context.key) < rate:
                if link.timeout_ms != timeout_ms:
                    shadow = Shadow(link._replace(timeout_ms=timeout_ms), candidate, rate)
                sampled.append(shadow)
        return tuple(sampled)

    def judges(self, served: Variation, context: Context) -> Iterator[Variation]:
        """The judges that score this run. Each is sampled anew for every run."""
        for key, rate in served.judges:
            if self._random() < rate:
                try:
                    yield self._flags.variation(key, context)
                except ConfigDisabledError:
                    pass
                except ConfigError as error:
                    self._warnings.once('A judge of "%s" is skipped. %s', served.config_key, str(error))

    def _plan(
        self, value: FlagValue, slot: str, settings: Settings, output_type: object, snapshot: Snapshot | None
    ) -> _Plan:
        served, (_, tools, timeout_ms) = value.parsed, settings
        primary = with_output_type(served, output_type) if output_type else served
        entries = parse_shadows(value.json.get("shadowConfiguration"), slot, primary, tools, timeout_ms)
        if snapshot:
            local = snapshot.configuration(served.config_key, slot, served)
            entries += parse_shadows(local, slot, primary, tools, timeout_ms, self._tracks_local)
        shadows: dict[str, Shadow] = {}
        for entry in entries:
            if isinstance(entry, Shadow):
                candidate = with_output_type(entry.candidate, output_type) if output_type else entry.candidate
                shadows.setdefault(entry.name, entry._replace(candidate=candidate))
        skipped = tuple(entry for entry in entries if isinstance(entry, Skipped))
        return _Plan(snapshot, tuple(shadows.values()), skipped)

    def _skip(self, served: Variation, skipped: Skipped) -> None:
        self.skipped.add(skipped.reason)
        message = 'The shadow "%s" of "%s" is skipped: %s.'
        self._warnings.once(message, skipped.shadow_request_id, served.config_key, skipped.detail)
