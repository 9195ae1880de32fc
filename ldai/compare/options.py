"""The keyword arguments that every way into a comparison takes."""

from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from typing import Any, Literal, TypedDict

from ldai.core.run import Run, Score
from ldai.core.variation import Variation

Path = str | PathLike[str]
Scores = Path | Mapping[str, float] | Iterable[Score] | Callable[[Run], float | None]


class Options(TypedDict, total=False):
    """None, for any of them, means the default."""

    unit: str | None
    """context (the default), conversation or input."""
    margins: Mapping[str, float] | None
    """By axis, on the scale of its estimate: `{"latency": 0.5}` allows 50% more."""
    guard: Iterable[str] | None
    unguard: Iterable[str] | None
    judge: str | Variation | None
    """A model (`gpt-4o-mini`, `anthropic:claude-haiku-4-5`), an AI Config's key, or `own` for the config's judges."""
    flags: Path | None
    """Where judge configs are looked up. Default: LDAI_FLAGS or LD_SDK_KEY."""
    handlers: Mapping[str, Any] | None
    """Serve the judge, in place of the built-in providers."""
    judge_concurrency: int | None
    judge_max_cost: float | None
    """USD for one call of the function."""
    judge_max_pairs: int | None
    scores: Scores | None
    """A CSV or JSONL file, scores by run id, Score values, or a function of a run. More is better."""
    policy: Any
    """A policy file's path, or a Policy."""
    prices: Any
    """A price file's path, or a Prices."""
    semantic: Literal["auto", "lexical", "embeddings"] | str | None
    """auto (the default) uses embeddings where the extra is installed. Another value is a model's folder."""
    keep_runs: bool | None
    """Keep each side's Run in the result."""
