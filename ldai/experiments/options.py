"""The keyword arguments that every experiment takes, and what it reports while it runs."""

from collections.abc import Callable
from threading import Event
from typing import Any, NamedTuple

from ldai.compare import options as comparison
from ldai.core.files import FilePath


class Progress(NamedTuple):
    """`total` is None in a search, whose length is unknown. Costs are in USD, and None where a model has no price."""

    done: int
    total: int | None
    cost: float | None
    estimated_cost: float | None


class Options(comparison.Options, total=False):
    """A comparison's options, and these. None, for any of them, means the default."""

    handler: Any
    """A handler, handlers by provider, or `module:function`."""
    backend: str | None
    """`live` for each config's own provider, one provider's name for all, `module:function`, or `none`."""
    base_url: str | None
    concurrency: int | None
    timeout_ms: float | None
    max_cost: float | None
    """USD for one call of the function, the judge included."""
    axis: str | None
    """Search for causes on this axis alone."""
    store: Any
    """Where runs are read when no traces are given: a path, a URL or a Store. Default: LDAI_DB or ~/.ldai/ldai.db."""
    resume: FilePath | None
    """A folder in which finished replays are kept until the experiment ends, so that a second try skips them."""
    on_replay: Callable[[Progress], object] | None
    """Called before the first replay and after each."""
    stop: Event | None
    """Once it is set, no more replays start."""
