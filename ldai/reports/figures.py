"""Words a comparison's figures, so that every view says the same thing."""

from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import PurePath

from ldai.compare.result import AXES, RELATIVE_AXES, Answer, Axis, BrokenRule, Comparison, Divergence, Pair
from ldai.core.messages import ToolCall
from ldai.core.values import as_text, to_json
from ldai.core.wording import counted, tally
from ldai.reports.amounts import duration, money

AXIS_HEADER = ("axis", "status", "baseline", "candidate", "harm", "interval", "margin")
NOTHING_TO_COMPARE = 'No shadows to compare yet. Add one with "ldai shadow add", and give the client a store.'

_FLAWS = {
    "errors": "error",
    "safety": "refusal",
    "conformance": "breaks format",
    "semantic": "unrelated",
    "trajectory": "other tools",
    "judge": "judged worse",
    "score": "lower score",
}


def change(axis: str, value: float, *, unit: bool = True, fine: bool = False) -> str:
    """A harm, as a percentage of the baseline or in points. A `fine` one keeps its decimal however large it is."""
    suffix = "%" if axis in RELATIVE_AXES else " pt" if unit else ""
    digits = f"{value * 100:+,.{1 if fine or abs(value) < 0.0995 else 0}f}"
    return ("0" if digits[1:] == "0.0" else digits) + suffix


def interval(axis: Axis) -> str:
    if axis.low is None or axis.high is None:
        return "no interval"
    low, high = axis.low, axis.high
    if axis.name not in RELATIVE_AXES:
        low, high = max(low, -1), min(high, 1)
    # Rounding must not close the interval, or carry an end across the margin.
    fine = high - low < 0.02 or abs(high - axis.margin) < 0.005
    return f"{change(axis.name, low, unit=False, fine=fine)} to {change(axis.name, high, fine=fine)}"


def margin(axis: Axis) -> str:
    return f"{axis.margin * 100:,g}{'%' if axis.name in RELATIVE_AXES else ' pt'}"


def _level(axis: str, value: float | None) -> str:
    if value is None:
        return ""
    if axis in RELATIVE_AXES:
        return duration(value) if axis == "latency" else money(value) if axis == "cost" else f"{value:,.0f} tok"
    return f"{value:,.2f}" if axis == "score" else f"{value:.1%}"


def axis_cells(axis: Axis) -> tuple[str, ...]:
    """A measured axis, under `AXIS_HEADER`."""
    name = axis.name
    return (
        *(name, axis.label, _level(name, axis.baseline), _level(name, axis.candidate)),
        "" if axis.estimate is None else change(name, axis.estimate),
        interval(axis),
        margin(axis) if axis.guarded else f"({margin(axis)})",
    )


def remarks(comparison: Comparison) -> list[str]:
    """What a reader needs in order to see how each measured axis came by its status."""
    lines = []
    for axis in measured(comparison):
        parts = [axis.note] if axis.note else []
        if axis.allowance:
            parts.append(f"an unchanged config may drift by {axis.allowance * 100:.0f} pt")
        if axis.label == "worse" and (axis.low is None or axis.low <= axis.allowance):
            parts.append("worse because every pair is, whatever the interval")
        if parts:
            lines.append(f"{axis.name}: {'; '.join(parts)}.")
    return lines


def measured(comparison: Comparison) -> list[Axis]:
    return [axis for axis in comparison.axes.values() if axis.status != "not_measured"]


def unmeasured(comparison: Comparison) -> list[Axis]:
    return [axis for axis in comparison.axes.values() if axis.status == "not_measured"]


def subject(comparison: Comparison) -> str:
    """What was compared with what. Two recordings are named without the folders that they share."""
    candidate, baseline = comparison.candidate, comparison.baseline
    if not comparison.shadow_id:
        new, old = PurePath(candidate), PurePath(baseline)
        if shared := next((folder for folder in new.parents if folder in old.parents), None):
            new, old = new.relative_to(shared), old.relative_to(shared)
        return f"{new} against {old}"
    kind = ", A/A control" * comparison.is_control + ", before an edit" * comparison.superseded
    return f"{comparison.config}: {candidate} against {baseline} (shadow {comparison.shadow_id}{kind})"


def evidence(comparison: Comparison) -> str:
    held = "hold however often you look" if comparison.live else "are for one look"
    source = ", ".join(filter(None, (counted(comparison.units, comparison.unit), period(comparison))))
    return f"{counted(comparison.pairs, 'pair')} from {source}. Intervals {held}."


def period(comparison: Comparison) -> str:
    """The days of a live comparison's traffic, in UTC."""
    if not (comparison.shadow_id and comparison.ranked):
        return ""
    times = [pair.started_at for pair in comparison.ranked]
    return " to ".join(dict.fromkeys(f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d}" for at in (min(times), max(times))))


def similarity(comparison: Comparison) -> list[str]:
    if comparison.similarity is None:
        return []
    measure = f"{comparison.similarity_measure} similarity"
    return [f"The mean {measure} of the answers is {comparison.similarity:.2f}. It shows drift, not quality."]


def findings(comparison: Comparison) -> list[str]:
    """What was found beside the axes, a sentence each."""
    found = [*comparison.facts, *similarity(comparison)]
    if saving := comparison.saving:
        scale, per = (saving.monthly_requests, "a month at this traffic")
        if scale is None:
            scale, per = 1000, "per 1,000 requests"
        sign = -1 if saving.per_request < 0 else 1
        sentence = f"Serving it would {'save' if sign > 0 else 'add'} {money(abs(saving.per_request) * scale)} {per}"
        if saving.low is not None and saving.high is not None:
            low, high = sorted((saving.low * scale * sign, saving.high * scale * sign))
            sentence += f" ({money(low)} to {money(high)})" if money(low) != money(high) else ""
        found.append(sentence + ".")
    if comparison.sampled:
        found.append(f"{counted(comparison.sampled, 'shadow')} sampled: {tally(comparison.fates)}.")
    if left_out := tally(comparison.missing):
        found.append(f"Missing: {left_out}.")
    return found


def rule_summary(rule: BrokenRule) -> str:
    kind = "learned invariant" if rule.learned else rule.kind
    cases = counted(rule.count, "new violation") + (f", {rule.fixed:,} fixed" if rule.fixed else "")
    return f"{rule.rule_id} ({kind}, {rule.severity}): {cases}"


def flaws(pair: Pair) -> list[str]:
    """A few words for each harm in a pair. A quarter more time or cost is worth a mention."""
    axes = [axis for axis, harm in pair.harms.items() if harm > 0 and (harm >= 0.25 or axis in _FLAWS)]
    axes.sort(key=AXES.index)
    words = [_FLAWS.get(axis) or f"{axis} {change(axis, pair.harms[axis])}" for axis in axes]
    return ["cut off", *words] if pair.divergence and pair.divergence.kind == "cut_off" else words


def parting(divergence: Divergence) -> str:
    return f"First differs at turn {divergence.turn}: {divergence.detail}"


def examples(comparison: Comparison, limit: int) -> list[Pair]:
    """The worst pairs, if there is anything to see in them."""
    return [pair for pair in comparison.ranked[:limit] if pair.divergence or flaws(pair)]


def transcript(answer: Answer) -> str:
    """All that one side did: its tool calls, its text, and how it failed."""
    if not answer.tool_calls and not answer.error and answer.status == "completed":
        return answer.text
    lines = list(map(_call, answer.tool_calls))
    lines.append(answer.text)
    if answer.error or answer.status != "completed":
        lines.append(f"[{answer.status.replace('_', ' ')}{': ' + answer.error if answer.error else ''}]")
    return "\n".join(filter(None, lines))


def _call(call: ToolCall) -> str:
    # In order of name, since the order of arguments is no difference.
    if isinstance(given := call.arguments, Mapping):
        return f"→ {call.name}({', '.join(f'{name}={to_json(given[name])}' for name in sorted(given))})"
    return f"→ {call.name}({as_text(given)})"


def spent(answer: Answer) -> str:
    """The time, tokens and money that one side took, where they are known."""
    parts = []
    if answer.latency_ms is not None:
        parts.append(duration(answer.latency_ms))
    if answer.output_tokens is not None:
        parts.append(counted(answer.output_tokens, "token"))
    if answer.cost is not None:
        parts.append(money(answer.cost))
    return " · ".join(parts)
