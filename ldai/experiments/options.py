"""The keyword arguments that every experiment takes, and what it reports while it runs."""

from collections.abc import Callable
from os import PathLike
from threading import Event
from typing import Any, NamedTuple, TypedDict

FilePath = str | PathLike[str]


class Progress(NamedTuple):
    """`total` is None in a search, whose length is unknown. Costs are in USD, and None where a model has no price."""

    done: int
    total: int | None
    cost: float | None
    estimated_cost: float | None


class Options(TypedDict, total=False):
    """None, for any of them, means the default."""

    handler: Any
    """A handler, handlers by provider, or `module:function`."""
    backend: str | None
    """`live` for each config's own provider, one provider's name for all, `module:function`, or `none`."""
    base_url: str | None
    concurrency: int | None
    timeout_ms: float | None
    max_cost: float | None
    """USD for one call of the function."""
    prices: Any
    """A price file's path, or a Prices."""
    flags: FilePath | None
    """The flags file of a config that is named as `CONFIG/VARIATION`."""
    store: Any
    """Where runs are read when no traces are given: a path, a URL or a Store. Default: LDAI_DB or ~/.ldai/ldai.db."""
    resume: FilePath | None
    """A folder in which finished replays are kept until the experiment ends, so that a second try skips them."""
    progress: Callable[[Progress], object] | None
    stop: Event | None
    """Once it is set, no more replays start."""
