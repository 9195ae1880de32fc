"""What a comparison found, as frozen values that every view reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ldai.core.messages import ToolCall
from ldai.core.run import Run, Status
from ldai.core.values import Json

Verdict = Literal["promote", "reject", "wait"]
AxisStatus = Literal["better", "no_worse", "worse", "unclear", "not_measured"]
Unit = Literal["context", "conversation", "input"]

AXES = (
    *("errors", "safety", "conformance", "semantic", "trajectory", "judge", "score"),
    *("latency", "cost", "reasoning", "verbosity"),
)
RELATIVE_AXES = frozenset({"latency", "cost", "reasoning", "verbosity"})
"""On these, 0.2 means 20% more than the baseline. On the others it means 20 points of a share or a score."""


class Axis(NamedTuple):
    """One axis. A positive figure is harm, and `margin` and `allowance` are on the scale of `estimate`.

    `low` and `high` are None with too few units. `baseline` and `candidate` are each side's mean per pair, where the
    axis has one: a share, a score, milliseconds, USD or tokens. `note` says why it is not measured, or how it was.
    `more_pairs` is about how many more would settle an unclear guard, or None.
    """

    name: str
    status: AxisStatus
    margin: float
    guarded: bool
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    allowance: float = 0.0
    pairs: int = 0
    units: int = 0
    baseline: float | None = None
    candidate: float | None = None
    more_pairs: int | None = None
    note: str = ""

    @property
    def label(self) -> str:
        """The status for people. Verbosity has no direction, so it is never called worse."""
        return "changed" if (self.name, self.status) == ("verbosity", "worse") else self.status.replace("_", " ")


class Answer(NamedTuple):
    """What one side of a pair did. `text` joins what it said in every turn; None is unknown, not zero.

    `run` is there when the caller gave the runs, or asked for `keep_runs`.
    """

    run_id: str
    status: Status
    text: str
    tool_calls: tuple[ToolCall, ...]
    latency_ms: float | None
    cost: float | None
    output_tokens: int | None
    reasoning_tokens: int | None
    error: str | None = None
    file: str = ""
    run: Run | None = None


class Divergence(NamedTuple):
    """The first point at which the sides part. `turn` counts model calls from 0, and `detail` is one sentence."""

    turn: int
    kind: Literal["error", "tool", "arguments", "refusal", "cut_off", "text"]
    detail: str


class Pair(NamedTuple):
    """One input, answered by both sides. Its rank is its place in `Comparison.ranked`.

    `harms` has the axes that apply to it; on a relative axis it is candidate / baseline - 1. `similarity` is from 0
    to 1, by `Comparison.similarity_measure`. `divergence` is None when the outputs are equal.
    """

    input: str
    baseline: Answer
    candidate: Answer
    harms: Mapping[str, float]
    similarity: float | None
    divergence: Divergence | None
    started_at: float
    judge_reasoning: str = ""


class Look(NamedTuple):
    """The evidence after the first `pairs` pairs: (estimate, low, high) for each axis that had an interval."""

    pairs: int
    axes: Mapping[str, tuple[float, float, float]]


class Saving(NamedTuple):
    """USD saved by serving the candidate; negative where it costs more.

    `low` and `high` bound `per_request`. The monthly figures need the rate of traffic, which only a store has.
    """

    per_request: float
    low: float | None = None
    high: float | None = None
    monthly_requests: float | None = None

    @property
    def monthly(self) -> float | None:
        return None if self.monthly_requests is None else self.per_request * self.monthly_requests


class BrokenRule(NamedTuple):
    """A rule that the candidate breaks where the baseline does not. `run_id` and `detail` are of the first case.

    `count` is the number of such cases, and `fixed` the number of the reverse. `learned` marks an invariant of the
    primary, and `rejects` says whether the rule decides the verdict.
    """

    rule_id: str
    kind: str
    severity: str
    count: int  # type: ignore[assignment]
    fixed: int
    run_id: str
    detail: str
    learned: bool
    rejects: bool


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """A verdict and its evidence.

    `baseline` and `candidate` name the sides: variation keys, or paths. `pairs` counts the pairs compared, and
    `missing` what was left out, by reason. `fates` has every sampled shadow once, zeros included, and `pending` while
    some are running; it is empty for files. `facts` and `advice` are sentences. `live` says that the intervals hold
    however often they are read. `is_control` marks a shadow of the served variation itself, and `superseded`
    a comparison that an edit to either variation has ended.
    """

    verdict: Verdict
    reason: str
    pairs: int
    axes: Mapping[str, Axis]
    missing: Mapping[str, int]
    fates: Mapping[str, int]
    facts: tuple[str, ...]
    advice: tuple[str, ...]
    more_pairs: int | None
    violations: tuple[BrokenRule, ...]
    saving: Saving | None
    growth: tuple[Look, ...]
    ranked: tuple[Pair, ...]
    unit: Unit
    units: int
    live: bool
    similarity_measure: Literal["lexical", "embedding"]
    similarity: float | None
    baseline: str = "baseline"
    candidate: str = "candidate"
    config: str = ""
    shadow_id: str = ""
    is_control: bool = False
    superseded: bool = False

    @property
    def sampled(self) -> int:
        return sum(self.fates.values())

    def worst(self, axis: str | None = None) -> list[Pair]:
        """The pairs, worst first; with an axis, only those that it finds harm in."""
        if axis is None:
            return list(self.ranked)
        harmed = [(harm, pair) for pair in self.ranked if (harm := pair.harms.get(axis))]
        if axis == "verbosity":
            harmed = [(abs(harm), pair) for harm, pair in harmed]
        return [pair for harm, pair in sorted(harmed, key=lambda found: -found[0]) if harm > 0]

    def to_json(self) -> dict[str, Json]:
        """Everything but the pairs and the growth, as plain JSON."""
        saving = self.saving and {**self.saving._asdict(), "monthly": self.saving.monthly}
        return {
            "verdict": self.verdict,
            "reason": self.reason,
            "pairs": self.pairs,
            "missing": dict(self.missing),
            "axes": {name: dict(zip(Axis._fields[1:], axis[1:], strict=True)) for name, axis in self.axes.items()},
            "config": self.config,
            "shadow_id": self.shadow_id,
            "baseline": self.baseline,
            "candidate": self.candidate,
            "is_control": self.is_control,
            "superseded": self.superseded,
            "live": self.live,
            "unit": self.unit,
            "units": self.units,
            "sampled": self.sampled,
            "fates": dict(self.fates),
            "more_pairs": self.more_pairs,
            "similarity": {"measure": self.similarity_measure, "mean": self.similarity},
            "saving": saving,
            "violations": [rule._asdict() for rule in self.violations],
            "facts": list(self.facts),
            "advice": list(self.advice),
        }

    def __repr__(self) -> str:
        return f"<Comparison {self.verdict} on {self.pairs} pairs: {self.reason}>"
