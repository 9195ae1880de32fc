"""The keyword arguments that every way into a comparison takes, and their checked form."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypedDict, cast, get_args

from ldai.compare.result import AXES, RELATIVE_AXES, Unit
from ldai.core.errors import InputError
from ldai.core.files import FilePath
from ldai.core.run import Run, Score
from ldai.core.variation import Variation

Scores = FilePath | Mapping[str, float | tuple[float, float]] | Iterable[Score] | Callable[[Run], float | None]
Progress = Callable[[str, int, int | None], object]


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
    flags: FilePath | None
    """Where judge configs are looked up. Default: LDAI_FLAGS or LD_SDK_KEY."""
    handlers: Mapping[str, Any] | None
    """Serve the judge, in place of the built-in providers."""
    judge_concurrency: int | None
    judge_max_cost: float | None
    """USD for one call of the function."""
    judge_max_pairs: int | None
    judge_cache: Any
    """The store that keeps judgements, or False. Default: the report's store, or without `handlers` the default one."""
    on_judged: Callable[[Run], object] | None
    """Called with each run of the judge, as it ends."""
    scores: Scores | None
    """A CSV or JSONL file, a mapping by run id or by key, Score values, or a function of a run. More is better."""
    policy: Any
    """A policy file's path, or a Policy."""
    prices: Any
    """A price file's path, or a Prices."""
    semantic: str | None
    """lexical, embeddings, a model's folder, or auto: embeddings for up to 500 pairs where the extra is installed.

    Default: LDAI_SEMANTIC, or else auto.
    """
    keep_runs: bool | None
    """Keep each side's Run in the result."""
    progress: Progress | None
    """Called during long work with the stage (Reading, Judging or Embedding), the count done, and any total."""


class Criteria(NamedTuple):
    """What the user asks of a verdict. `guards` has only the axes that they named."""

    unit: Unit
    margins: Mapping[str, float]
    guards: Mapping[str, bool]


def read_criteria(options: Options) -> Criteria:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise InputError(
            f'"{min(unknown)}" is not an option of a comparison (known: {", ".join(Options.__annotations__)}).'
        )
    if (unit := options.get("unit") or "context") not in get_args(Unit):
        raise InputError(f'The unit "{unit}" is none of {", ".join(get_args(Unit))}.')
    margins = {_axis(name): _margin(_axis(name), margin) for name, margin in (options.get("margins") or {}).items()}
    guarded, unguarded = _axes(options.get("guard")), _axes(options.get("unguard"))
    if both := guarded & unguarded:
        raise InputError(f'The axis "{min(both)}" is both guarded and unguarded. Choose one.')
    return Criteria(cast(Unit, unit), margins, {name: name in guarded for name in guarded | unguarded})


def progress_of(options: Options) -> Progress:
    return options.get("progress") or (lambda *_: None)


def positive(what: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise InputError(f"{what} must be a number above 0, not {value!r}.")
    return float(value)


def _margin(axis: str, value: object) -> float:
    # Reports show these margins in points, and 2 taken as a share would switch the guard off.
    if (margin := positive(f"The margin of {axis}", value)) > 1 and axis not in RELATIVE_AXES:
        raise InputError(
            f"The margin of {axis} is a share of at most 1, not {margin:g}. For {margin:g} points, "
            f"write {margin / 100:g}. To accept any harm, unguard the axis."
        )
    return margin


def _axes(names: Iterable[str] | None) -> set[str]:
    return {_axis(name) for name in ([names] if isinstance(names, str) else names or ())}


def _axis(name: str) -> str:
    if (axis := str(name).strip().lower()) not in AXES:
        raise InputError(f'There is no axis "{name}" (found: {", ".join(AXES)}).')
    return axis
