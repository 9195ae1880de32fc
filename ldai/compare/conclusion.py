"""From the evidence to a Comparison: axes, verdict, facts, and the pairs in order of harm."""

from collections.abc import Sequence
from statistics import fmean
from typing import Literal

from ldai.compare.axes import ALLOWANCES, rules_for, units_of, weigh
from ldai.compare.divergence import first_divergence
from ldai.compare.evidence import Evidence
from ldai.compare.facts import facts_of
from ldai.compare.measuring import Measured
from ldai.compare.options import Criteria
from ldai.compare.result import Axis, BrokenRule, Comparison, Pair, Saving
from ldai.compare.verdict import Decision, decide
from ldai.core.wording import counted

_SEVERITY = {"errors": 8, "safety": 6, "conformance": 5, "judge": 4, "score": 4, "semantic": 3, "trajectory": 2}
_WHY_NOT_MEASURED = {
    "conformance": "no output schema, and no JSON answers",
    "trajectory": "no tool calls",
    "judge": "no judge: pass --judge MODEL",
    "score": "no scores: pass --scores FILE",
    "latency": "no timings",
    "cost": "no token counts, or a model has no price: pass --prices FILE",
    "reasoning": "no reasoning tokens",
    "verbosity": "no token counts",
}
_FEW_UNITS = 200


def conclude(
    evidence: Evidence,
    criteria: Criteria,
    violations: Sequence[BrokenRule] = (),
    similarity_measure: Literal["lexical", "embedding"] = "lexical",
) -> Comparison:
    pairs = evidence.pairs
    units = units_of(pairs, criteria.unit)
    if not any(pair.formatted for pair in pairs):
        for pair in pairs:
            pair.harms.pop("conformance", None)
    # Drift is a guard only until a judge or a score says more, and a control's drift is the noise floor itself.
    rated = any("judge" in pair.harms or "score" in pair.harms for pair in pairs)
    rules = rules_for(criteria.margins, criteria.guards, evidence.allowances, not (rated or evidence.is_control))
    axes, growth = weigh(pairs, units, rules, evidence.live)
    axes = {name: axis._replace(note=_note(axis, evidence)) for name, axis in axes.items()}
    unit = criteria.unit if not pairs or any(getattr(pair.baseline, criteria.unit) for pair in pairs) else "input"
    decision = decide(evidence, axes, units, criteria._replace(unit=unit), violations)
    similarities = [pair.similarity for pair in pairs if pair.similarity is not None]
    return Comparison(
        verdict=decision.verdict,
        reason=_control_reason(evidence, decision) if evidence.is_control else decision.reason,
        pairs=evidence.compared,
        axes=axes,
        missing=dict(evidence.missing.most_common()),
        fates=evidence.fates,
        facts=(*facts_of(pairs), *evidence.facts),
        advice=(
            *decision.advice,
            *_control_advice(evidence, axes["latency"]),
            *_unit_advice(pairs, units, criteria, decision.verdict),
            *evidence.advice,
        ),
        more_pairs=decision.more_pairs,
        violations=tuple(violations),
        saving=_saving(axes["cost"], evidence),
        growth=growth,
        ranked=tuple(map(_as_pair, sorted(pairs, key=_severity, reverse=True))),
        unit=unit,
        units=len(set(units)),
        live=evidence.live,
        similarity_measure=similarity_measure,
        similarity=fmean(similarities) if similarities else None,
        baseline=evidence.baseline,
        candidate=evidence.candidate,
        config=evidence.config,
        shadow_id=evidence.shadow_id,
        is_control=evidence.is_control,
        superseded=evidence.superseded,
    )


def _note(axis: Axis, evidence: Evidence) -> str:
    if axis.status != "not_measured":
        if axis.name in ALLOWANCES and not axis.allowance:
            return "less the control's, on the same inputs"
        return {"semantic": "answers unrelated to the baseline's", "trajectory": "pairs that share no tool"}.get(
            axis.name, ""
        )
    if evidence.stripped and axis.name in ("cost", "trajectory"):
        return "the shadow's tools were stripped"
    if not any(pair.answered for pair in evidence.pairs):
        return "no pair has two answers"
    if axis.name == "judge" and evidence.judge_missed:
        return "the judge rated no pair"
    return _WHY_NOT_MEASURED.get(axis.name, "")


def _control_reason(evidence: Evidence, decision: Decision) -> str:
    reason = f"{decision.reason[0].lower()}{decision.reason[1:]}"
    if decision.verdict == "reject":
        return f"This is an A/A control, so any difference comes from chance or from shadowing itself: {reason}"
    if evidence.stripped or not evidence.compared:
        return f"This is an A/A control: {reason}"
    differing = sum(pair.differs for pair in evidence.pairs) / len(evidence.pairs)
    return (
        f"This is an A/A control: the served variation differs from itself in {differing:.0%} of "
        f"{counted(len(evidence.pairs), 'pair')}, and its axes are the noise floor for the other shadows."
    )


def _control_advice(evidence: Evidence, latency: Axis) -> list[str]:
    if not (evidence.shadow_id and latency.guarded and latency.status == "worse"):
        return []
    advice = "A busy process slows shadows more than primaries. To rule that out, also shadow the served variation."
    return [] if evidence.has_control or evidence.is_control else [advice]


def _unit_advice(pairs: Sequence[Measured], units: Sequence[int], criteria: Criteria, verdict: str) -> list[str]:
    count = len(set(units))
    if verdict != "wait" or criteria.unit == "input" or count >= _FEW_UNITS:
        return []
    for finer in ("conversation", "input"):
        others = len({getattr(pair.baseline, finer) for pair in pairs})
        if others >= max(3 * count, 5):
            return [
                f"The {counted(len(pairs), 'pair')} come from only {counted(count, criteria.unit)}, and each counts "
                f"once. If their {others:,} {finer}s are independent of one another, pass --unit {finer}."
            ]
    return []


def _saving(cost: Axis, evidence: Evidence) -> Saving | None:
    if cost.baseline is None or cost.candidate is None:
        return None
    low, high = (None if bound is None else -bound * cost.baseline for bound in (cost.high, cost.low))
    return Saving(cost.baseline - cost.candidate, low, high, evidence.monthly_requests)


def _severity(pair: Measured) -> float:
    """Faults come first, then how little the answers resemble each other; time and money only break ties."""
    severity = 1 - (pair.similarity or 0) + (pair.path_distance or 0) if pair.answered else 0.0
    for axis, harm in pair.harms.items():
        if harm > 0:
            severity += _SEVERITY[axis] * harm if axis in _SEVERITY else min(harm, 10) / 1_000
    return severity


def _as_pair(pair: Measured) -> Pair:
    baseline = pair.baseline
    return Pair(
        baseline.question,
        baseline.answer,
        pair.candidate.answer,
        pair.harms,
        pair.similarity,
        first_divergence(pair),
        baseline.started_at,
        pair.judge_reasoning,
    )
