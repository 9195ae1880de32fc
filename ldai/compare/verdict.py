"""From the axes to promote, reject or wait, with the reason and what to do next."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ldai.compare.axes import Tally, factors, rounded_up
from ldai.compare.evidence import Evidence
from ldai.compare.options import Criteria
from ldai.compare.result import RELATIVE_AXES, Axis, BrokenRule, Verdict
from ldai.core.wording import counted, listed

_MOST_THAT_MAY_DIFFER = 0.05
_TOO_FEW_TO_PROMOTE = 10
_ADD_A_JUDGE = "add a judge (--judge MODEL) or scores (--scores FILE)"
# Runs that cost 10 times the usual extra may be absent by luck: where 3.5 are due, none comes 3% of the time.
_UNSEEN_COST = 10 * 3.5
_FEW_LEFT_OUT = 0.05
_TO_LEAVE_OUT_FEWER = {
    "dropped": "Dropped shadows found no room. Lower the sampling rate, or raise max_shadows and max_queued_shadows.",
    "lost": "Lost runs never reported back. Check that their process, or the queue's worker, runs to the end.",
    "no_handler": "Some shadows ran where no handler serves the candidate's provider. Give that process one.",
    "bad_task": "A worker could not read some tasks. Run the same release of ldai there as in the server.",
}


class Decision(NamedTuple):
    verdict: Verdict
    reason: str
    advice: tuple[str, ...] = ()
    more_pairs: int | None = None


class _Quality(NamedTuple):
    """The evidence on quality: what it is, or what it lacks, or how many more pairs would make it."""

    shown: str = ""
    lacking: str = ""
    more_pairs: int | None = None


def decide(
    evidence: Evidence,
    axes: Mapping[str, Axis],
    units: Sequence[int],
    criteria: Criteria,
    violations: Sequence[BrokenRule],
) -> Decision:
    if evidence.candidate_is_empty:
        return Decision("reject", "The candidate has no runs.", ("Check that the candidate ran, and was recorded.",))
    worse = [axis for axis in axes.values() if axis.guarded and axis.status == "worse"]
    broken = [rule for rule in violations if rule.rejects]
    gains = [_figure(axis) for axis in axes.values() if axis.status == "better"]
    if worse or broken:
        return _reject(worse, broken, gains)
    if not evidence.pairs and not evidence.stripped:
        none = "There are no pairs to compare yet" if evidence.live else "No runs could be compared"
        return Decision("wait", f"{none}{_left_out(evidence)}.", _left_out_advice(evidence))
    quality = _quality(evidence, axes, units)
    unclear = [axis for axis in axes.values() if axis.guarded and axis.status == "unclear"]
    lacking, advice = _lacking(evidence, axes, criteria)
    if quality.lacking and not evidence.stripped:
        lacking.append(quality.lacking)
    needs = {axis.name: axis.more_pairs for axis in unclear if axis.more_pairs}
    if unseen := _more_for_unseen_costs(evidence, axes["cost"]):
        needs["whether rare runs cost far more"] = unseen
    if not (lacking or unclear or needs) and quality.shown and len(evidence.pairs) > _TOO_FEW_TO_PROMOTE:
        return _promote(evidence, axes, gains, quality.shown, violations)
    if quality.more_pairs:
        needs["whether the answers are the same"] = quality.more_pairs
    if not evidence.live and len(evidence.pairs) <= _TOO_FEW_TO_PROMOTE:
        advice.append(
            "So few pairs seldom settle anything. Read the facts, and write rules (--policy) for CI to fail on."
        )
    if not needs and len(evidence.pairs) <= _TOO_FEW_TO_PROMOTE and not lacking:
        needs["more than a handful of cases"] = _TOO_FEW_TO_PROMOTE + 1 - len(evidence.pairs)
    more = max(needs.values(), default=None)
    if more:
        # More pairs from the same units would add nothing.
        source = f", from new {criteria.unit}s," if 2 * len(set(units)) <= len(units) else ""
        lacking.append(f"it takes about {more:,} more pairs{source} to settle {listed(list(needs))}")
    for axis in unclear:
        if axis.estimate is None:
            lacking.append(f"the baseline has no {axis.name} to take a ratio of")
            advice.append(f"If that is expected, pass --unguard {axis.name}.")
        elif not axis.more_pairs:
            lacking.append(f"{_figure(axis)} is too close to the margin to call")
            advice.append(f"More pairs will hardly settle {axis.name}. Decide what you accept: {_ways_out(axis)}.")
    reason = "; ".join([*lacking, f"so far the candidate is better on {listed(gains)}"] if gains else lacking)
    return Decision("wait", f"{reason[0].upper()}{reason[1:]}.", (*advice, *_left_out_advice(evidence)), more)


def _promote(
    evidence: Evidence, axes: Mapping[str, Axis], gains: Sequence[str], quality: str, violations: Sequence[BrokenRule]
) -> Decision:
    rest = f"is better on {listed(gains)} and no worse on the other guards" if gains else "is no worse on any guard"
    reason = f"Over {counted(evidence.compared, 'pair')} the candidate {rest}, and {quality}"
    if unknown := [name for name in ("latency", "cost") if axes[name].guarded and axes[name].status == "not_measured"]:
        reason += f"; {listed(unknown)} {'is' if len(unknown) == 1 else 'are'} not measured"
    if lesser := [rule for rule in violations if rule.count > rule.fixed]:
        reason += (
            f"; it breaks {counted(len(lesser), 'rule')} more often than the baseline, though not enough to reject"
        )
    return Decision("promote", f"{reason}{_left_out(evidence)}.", _left_out_advice(evidence))


def _left_out(evidence: Evidence) -> str:
    """A clause on what no axis saw, where that is enough to qualify the verdict."""
    reasons = evidence.left_out
    if (total := sum(reasons.values())) <= _FEW_LEFT_OUT * len(evidence.pairs):
        return ""
    why = listed([f"{count:,} {reason.replace('_', ' ')}" for reason, count in reasons.items()], most=3)
    return f"; {total:,} {'was' if total == 1 else 'were'} left out ({why})"


def _left_out_advice(evidence: Evidence) -> tuple[str, ...]:
    if not _left_out(evidence):
        return ()
    return tuple(_TO_LEAVE_OUT_FEWER[reason] for reason in evidence.left_out if reason in _TO_LEAVE_OUT_FEWER)


def _reject(worse: Sequence[Axis], broken: Sequence[BrokenRule], gains: Sequence[str]) -> Decision:
    harmed = [_figure(axis) for axis in worse if axis.name != "verbosity"]
    faults = [f"is worse on {listed(harmed)}"] if harmed else []
    faults += [f"changes {_figure(axis)}" for axis in worse if axis.name == "verbosity"]
    if broken:
        names = listed([f'"{rule.rule_id}"' for rule in broken], most=3)
        faults.append(f"breaks the {'rule' if len(broken) == 1 else 'rules'} {names} where the baseline does not")
    reason = f"The candidate {' and '.join(faults)}"
    if gains:
        reason += f", though better on {listed(gains)}"
    # Only a price in time or money is something that a team might choose to pay.
    trades = [axis for axis in worse if axis.name in RELATIVE_AXES]
    if gains and len(trades) == len(worse) and not broken:
        return Decision("reject", f"{reason}; to accept that trade, pass {', and '.join(map(_ways_out, trades))}.")
    advice = [f"To accept that {axis.name}, pass {_ways_out(axis)}." for axis in trades]
    return Decision("reject", f"{reason}.", tuple(advice))


def _lacking(evidence: Evidence, axes: Mapping[str, Axis], criteria: Criteria) -> tuple[list[str], list[str]]:
    lacking, advice = [], []
    if evidence.stripped:
        lacking.append('this shadow\'s tools were stripped, so it cannot be promoted: use shadow_tools="replay"')
        advice.append(
            'With shadow_tools="replay" a shadow sees the tools and gets the primary\'s results, and no tool runs. '
            "Tools that the provider runs, such as web search, are never replayed."
        )
    errors = axes["errors"]
    if errors.guarded and evidence.shortfall > errors.margin * (len(evidence.pairs) + evidence.shortfall):
        lacking.append(
            f"the candidate has {counted(evidence.shortfall, 'run')} fewer than the baseline, "
            "which may be failures that left no record"
        )
        advice.append("Record both sides on the same inputs. If the gap is expected, pass --unguard errors.")
    for name, guarded in criteria.guards.items():
        if guarded and axes[name].status == "not_measured":
            lacking.append(f"{name} is guarded but not measured")
    return lacking, advice


def _quality(evidence: Evidence, axes: Mapping[str, Axis], units: Sequence[int]) -> _Quality:
    lacking = ""
    for axis in (axes["judge"], axes["score"]):
        if axis.status == "not_measured":
            continue
        if not _covers_diverged(evidence, axis.name):
            lacking = f"the pairs that diverged lack a {axis.name}, and promotion needs them rated like the rest"
        elif axis.name == "judge" and evidence.judge_follows_order:
            lacking = "the judge picks by position and not by answer, so its ties are no evidence: use another"
        elif axis.name == "judge" and _failures_could_matter(axis, evidence.unjudged_share):
            lacking = f"the judge failed on {evidence.unjudged_share:.0%} of its pairs: run it again, or use another"
        elif axis.guarded or axis.status in ("better", "no_worse"):
            part = f" in {axis.pairs:,} of them" if axis.pairs < evidence.compared else ""
            return _Quality(f"its quality is {'judged' if axis.name == 'judge' else 'scored'}{part}")
        else:
            lacking = f"{axis.name} is unguarded and {axis.label}, so it is no evidence on quality"
    differing = Tally("differs")
    differing.add(units, [float(pair.differs) if pair.answered else None for pair in evidence.pairs])
    found = differing.spread()
    if found.interval(1.0, evidence.live).high < _MOST_THAT_MAY_DIFFER:
        return _Quality(f"{1 - found.estimate:.0%} of its answers are the same as the baseline's")
    if not lacking and differing.pairs:
        for factor in factors(found):
            if found.grown(factor).interval(1.0, evidence.live).high < _MOST_THAT_MAY_DIFFER:
                return _Quality(more_pairs=rounded_up(len(evidence.pairs) * (factor - 1)))
    shown = f"{found.estimate:.0%} of answers differ" if differing.pairs else "no pair has two answers"
    way_out = " and the judge rated no pair" if evidence.judge_missed else f": {_ADD_A_JUDGE}"
    return _Quality(lacking=lacking or f"there is no evidence on quality, since {shown}{way_out}")


def _more_for_unseen_costs(evidence: Evidence, cost: Axis) -> int:
    """Whoever looks continuously promotes at the first chance, which is often before the first costly run."""
    if not (evidence.live and cost.guarded and cost.status in ("better", "no_worse")):
        return 0
    needed = _UNSEEN_COST / (cost.margin - (cost.estimate or 0))
    return rounded_up(max(needed / cost.pairs - 1, 0) * len(evidence.pairs))


def _failures_could_matter(judge: Axis, unjudged: float) -> bool:
    """Whether a passing judge axis would fail, had every failed judgement gone against the candidate."""
    passing = judge.status in ("better", "no_worse")
    return passing and (judge.high or 0) * (1 - unjudged) + unjudged >= judge.margin


def _covers_diverged(evidence: Evidence, axis: str) -> bool:
    """Whether diverged pairs are rated at least half as often as the others, or are too few to matter."""
    rated = [(pair.diverged, axis in pair.harms) for pair in evidence.pairs if pair.answered]
    diverged = [is_rated for has_diverged, is_rated in rated if has_diverged]
    if len(diverged) <= len(rated) * _MOST_THAT_MAY_DIFFER / 5:
        return True
    others = [is_rated for has_diverged, is_rated in rated if not has_diverged] or diverged
    return 2 * sum(diverged) / len(diverged) >= sum(others) / len(others)


def _figure(axis: Axis) -> str:
    if axis.estimate is None:
        return axis.name
    if axis.name in RELATIVE_AXES:
        return f"{axis.name} ({axis.estimate:+.0%})"
    return f"{axis.name} ({axis.estimate * 100:+.0f} points)"


def _ways_out(axis: Axis) -> str:
    reach = axis.high or axis.estimate or axis.margin
    if axis.name == "verbosity" and axis.low is not None:
        reach = max(reach, 1 / max(1 + axis.low, 1e-9) - 1)
    enough = min(rounded_up(110 * abs(reach)) / 100, math.inf if axis.name in RELATIVE_AXES else 1)
    return f"--margin {axis.name}={enough:g} or --unguard {axis.name}"
