"""The types of the tools' results. Each picks its fields from the JSON that the command of that name prints."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from ldai.compare.result import AxisStatus, Verdict
from ldai.core.run import Kind, Status
from ldai.experiments.certificate_check import CheckedFile, Signature

Data = dict[str, Any]


class Result(BaseModel):
    truncated: Annotated[bool, Field(description="Texts or lists were shortened to keep the result small.")]


class RunSummary(BaseModel):
    id: str
    kind: Kind
    task_type: str
    status: Status
    started_at: Annotated[float, Field(description="Epoch seconds.")]
    latency_ms: float
    variation_key: str | None
    model: str | None
    usage: dict[str, int] | None
    cost: Annotated[float | None, Field(description="USD. Null is unknown, not zero.")]
    error: str | None
    shadows: list[RunSummary]


class Traces(Result):
    runs: list[RunSummary]
    note: str | None


class Inspection(RunSummary, Result):
    parent_id: str | None
    tags: dict[str, str]
    input: Data | None
    output: str
    scores: list[Data]
    total_steps: int
    steps: list[Data]


class Axis(BaseModel):
    """A positive figure is harm: a ratio less 1 for latency, cost, reasoning and verbosity, and otherwise a share."""

    status: AxisStatus
    estimate: float | None
    low: float | None
    high: float | None
    margin: float
    guarded: bool
    note: str


class BrokenRule(BaseModel):
    rule_id: str
    severity: str
    count: int
    run_id: str
    detail: str


class Comparison(BaseModel):
    verdict: Verdict
    reason: str
    config: str
    shadow_id: str
    baseline: str
    candidate: str
    is_control: Annotated[bool, Field(description="A shadow of the served variation itself: the noise floor.")]
    superseded: Annotated[bool, Field(description="A variation was edited since, so a newer comparison counts.")]
    pairs: int
    more_pairs: int | None
    missing: dict[str, int]
    fates: dict[str, int]
    axes: dict[str, Axis]
    similarity: Annotated[Data, Field(description="The mean, and its measure. It shows drift, not quality.")]
    saving: dict[str, float | None] | None
    violations: list[BrokenRule]
    facts: list[str]
    advice: list[str]


class Diff(Comparison, Result):
    pass


class Report(Result):
    total: int
    comparisons: list[Comparison]


class Answer(BaseModel):
    run_id: str
    status: Status
    text: str
    tool_calls: list[Data]
    latency_ms: float | None
    cost: float | None
    error: str | None


class Divergence(BaseModel):
    turn: int
    kind: str
    detail: str


class Pair(BaseModel):
    config: str
    shadow_id: str
    input: str
    baseline: Answer
    candidate: Answer
    harms: dict[str, float]
    divergence: Divergence | None
    judge_reasoning: str


class Pairs(Result):
    matched: int
    pairs: list[Pair]


class Violation(BaseModel):
    rule_id: str
    kind: str
    severity: Literal["info", "warning", "error", "critical"]
    detail: str
    file: str
    run_id: str | None
    step: int | None
    pair_index: int | None
    fix: str


class Formula(BaseModel):
    """A false formula has the place of its first breach."""

    formula: str
    passed: bool
    file: str
    run_id: str | None
    step: int | None
    pair_index: int | None


class Gate(Result):
    passed: bool
    blocking: Annotated[bool, Field(description="A formula is false, or a violation is an error or critical.")]
    runs: int
    total_violations: int
    violations: list[Violation]
    ltl_results: list[Formula]


class Diagnosis(Result):
    verdict: Verdict
    reason: str
    finding: str
    tested: Annotated[bool, Field(description="False: nothing was replayed, so the changes are only suspects.")]
    total_traces: int
    affected_traces: int | None
    causes: list[Data]
    suspects: list[Data]
    revert: Data | None
    violations: list[Data]
    examples: list[Data]
    model_calls: int
    cost: float | None
    notes: list[str]


class Verification(Result):
    valid: Annotated[bool, Field(description="No check failed. Anyone can make a valid certificate.")]
    trusted: Annotated[bool, Field(description="Valid, and signed by one of the keys that were named.")]
    signature: Signature
    problems: list[str]
    files: list[CheckedFile]
    key_id: str | None
    agent_id: str | None
    released_at: str | None
    verdict: Verdict | None
    reason: str | None
    policy_passed: bool | None
