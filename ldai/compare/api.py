"""The three ways into a comparison: pairs of runs, two recordings, or the store."""

from collections.abc import Callable, Iterable
from typing import Any, Unpack

from ldai.compare.options import Options, Path
from ldai.compare.result import Comparison
from ldai.core.run import Run


def compare(pairs: Iterable[tuple[Run, Run]], *, live: bool = False, **options: Unpack[Options]) -> Comparison:
    """Compare (baseline, candidate) runs. With `live`, the verdict holds however often it is taken as pairs arrive."""
    raise NotImplementedError


def diff(
    baseline: Path | Iterable[Run],
    candidate: Path | Iterable[Run],
    *,
    pair_by: str | Callable[[Run], object] | None = None,
    **options: Unpack[Options],
) -> Comparison:
    """Compare two .agentlog files or folders, or two collections of runs.

    Runs pair by content. `pair_by` is a tag's name, `file`, `position`, or a function of a run.
    """
    raise NotImplementedError


def report(
    store: Any = None, config: str | None = None, *, shadow: str | None = None, **options: Unpack[Options]
) -> list[Comparison]:
    """Compare each stored shadow with its primary, newest first. `store` is a path, a URL or a Store.

    `shadow` keeps the comparisons with that shadow id or candidate key.
    """
    raise NotImplementedError
