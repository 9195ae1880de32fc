"""Publishes the counts of `stats()` as OpenTelemetry metrics. They are read only when a collector asks."""

import weakref
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, partial

from opentelemetry import metrics

from ldai.client.results import Stats
from ldai.client.services import Services

# Name: (whether it only ever grows, its attribute, its description, its values by that attribute).
_INSTRUMENTS: dict[str, tuple[bool, str, str, Callable[[Stats], dict[str, int]]]] = {
    "ldai.shadows": (True, "fate", "Shadows that have ended.", lambda stats: stats.shadows),
    "ldai.judges": (True, "fate", "Judges that have ended.", lambda stats: stats.judges),
    "ldai.shadows.skipped": (True, "reason", "Shadow entries that could not run.", lambda stats: stats.skipped),
    "ldai.dropped": (
        True,
        "buffer",
        "Runs whose events or rows were lost.",
        lambda stats: {"events": stats.events_dropped, "store": stats.store_dropped},
    ),
    "ldai.queue.depth": (
        False,
        "buffer",
        "Work that is waiting.",
        lambda stats: {"shadows": stats.queued, "events": stats.events_queued, "store": stats.store_queued},
    ),
    "ldai.workers": (
        False,
        "state",
        "Threads that are inside a shadow or a judge.",
        lambda stats: {"running": stats.running, "stuck": stats.stuck},
    ),
}


def observe(services: Services, provider: metrics.MeterProvider | None) -> None:
    _observed(provider).add(services)


@cache
def _observed(provider: metrics.MeterProvider | None) -> weakref.WeakSet[Services]:
    """A meter takes each name once, so the clients of one provider are summed."""
    clients: weakref.WeakSet[Services] = weakref.WeakSet()
    meter = metrics.get_meter("ldai", meter_provider=provider)
    for name, (grows, attribute, description, values) in _INSTRUMENTS.items():
        callbacks = [partial(_read, clients, attribute, values)]
        if grows:
            meter.create_observable_counter(name, callbacks, description=description)
        else:
            meter.create_observable_up_down_counter(name, callbacks, description=description)
    return clients


def _read(
    clients: Iterable[Services], attribute: str, values: Callable[[Stats], dict[str, int]], _: object
) -> list[metrics.Observation]:
    totals: Counter[str] = Counter()
    stores = set()
    for services in list(clients):
        counts = dict(values(services.stats()))
        if services.recorder in stores:  # Clients of one store share its recorder.
            counts.pop("store", None)
        stores.add(services.recorder)
        totals.update(counts)
    return [metrics.Observation(count, {attribute: name}) for name, count in totals.items()]
