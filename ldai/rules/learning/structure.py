"""Proposes rules on the shape of a run: which tools it calls, how often and in what order, and how it ends."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import permutations
from statistics import fmean
from typing import NamedTuple

from ldai.rules.kinds.calls import longest_loop
from ldai.rules.kinds.kind import between
from ldai.rules.kinds.turns import step_total
from ldai.rules.learning.proposal import MIN_SUPPORT, Proposal, bounds, is_rare, is_usual, tightness, usual_range
from ldai.rules.policy import Severity
from ldai.rules.trace import Stretch

MAX_TOOLS = 40
_MAX_ORDERS = 40
_LUCK = 0.05

_proposal = partial(Proposal, "structural")


class _Use(NamedTuple):
    """Where a run first calls a tool, and how often."""

    first: int
    times: int


_Uses = Mapping[str, _Use]


def common_tools(sample: Sequence[Stretch]) -> list[str]:
    """The tools with enough runs to learn from, commonest first."""
    runs = Counter(name for run in sample for name in dict.fromkeys(call.name for call in run.calls))
    return [name for name, count in runs.most_common(MAX_TOOLS) if name and count >= MIN_SUPPORT]


def propose_structure(sample: Sequence[Stretch]) -> Iterator[Proposal]:
    yield from _ending(sample)
    low, high = bounds([step_total(run) for run in sample])
    described = f"A run takes {between(low, high, 'step')}."
    yield _proposal("step_count", "", {"min": low, "max": high}, described, "warning", tightness(low, high), 0.5)
    if not (tools := common_tools(sample)):
        return
    uses = [_uses(run) for run in sample]
    yield _loops(sample)
    yield from _known_tools(uses)
    for tool in tools:
        yield from _counts(tool, uses)
        yield from _never_last(tool, sample)
    opening = max(filter(None, (_opening(tool, uses) for tool in tools)), key=lambda found: found[0], default=None)
    yield from [opening[1]] if opening else ()
    yield from _orders(tools, uses, opening[1] if opening else None)


def _uses(run: Stretch) -> _Uses:
    names = [call.name for call in run.calls]
    return {name: _Use(names.index(name), times) for name, times in Counter(names).items()}


def _ending(sample: Sequence[Stretch]) -> Iterator[Proposal]:
    reasons = Counter(run.turns[-1].response.stop_reason for run in sample)
    allowed = sorted(reason for reason, count in reasons.items() if not is_rare(count, len(sample)))
    if allowed and "" not in allowed:
        described = f"A run ends with the stop reason {' or '.join(allowed)}."
        yield _proposal("required_stop_reason", "", {"allowed": allowed}, described, "error", 0.5 / len(allowed), 0.8)


def _loops(sample: Sequence[Stretch]) -> Proposal:
    most = int(usual_range([longest_loop(run.calls)[0] for run in sample if run.calls])[1])
    # One retry is never a loop.
    limit = max(2, most + (most - 1) // 2)
    described = f"The same calls come at most {limit} times in a row."
    return _proposal("max_repeats", "", {"limit": limit}, described, "critical", 2 / limit, 1.0)


def _known_tools(uses: Sequence[_Uses]) -> Iterator[Proposal]:
    runs = Counter(name for used in uses for name in used)
    # Tools that were seen only once suggest that there are more to come.
    if "" not in runs and len(runs) <= MAX_TOOLS and is_rare(list(runs.values()).count(1), len(uses)):
        described = f"No tool is called but {', '.join(sorted(runs))}."
        yield _proposal("only_calls", "", {"tools": sorted(runs)}, described, "warning", 0.5, 1.0)


def _counts(tool: str, uses: Sequence[_Uses]) -> Iterator[Proposal]:
    counts = [used[tool].times for used in uses if tool in used]
    if is_usual(len(counts), len(uses)):
        params = {"tool": tool, "min": 1}
        yield _proposal("call_count", f"min {tool}", params, f'Every run calls "{tool}".', "critical", 1.0, 1.0)
    low, high = bounds(counts)
    described = f'A run makes {between(0, high, "call")} to "{tool}".'
    params = {"tool": tool, "max": high}
    yield _proposal("call_count", f"max {tool}", params, described, "warning", tightness(low, high), 0.8)


def _beyond_luck(chances: Sequence[float], applied: int) -> float | None:
    """The specificity of a rule on order, or None if it does not hold or may hold by luck.

    `chances` has, for each run that keeps the rule, the chance that it would with its calls shuffled.
    """
    return 1 - fmean(chances) if is_usual(len(chances), applied) and math.prod(chances) <= _LUCK else None


def _never_last(tool: str, sample: Sequence[Stretch]) -> Iterator[Proposal]:
    runs = [names for run in sample if tool in (names := [call.name for call in run.calls])]
    chances = [1 - names.count(tool) / len(names) for names in runs if names[-1] != tool]
    if specificity := _beyond_luck(chances, len(runs)):
        described = f'"{tool}" is never the last call.'
        ceiling: Severity = "error" if is_usual(len(runs), len(sample)) else "warning"
        yield _proposal("never_last", tool, {"tool": tool}, described, ceiling, specificity, 0.8)


def _precedes(used: _Uses, first: str, then: str) -> bool:
    return first in used and used[first].first < used[then].first


def _order(first: str, later: Sequence[str], uses: Sequence[_Uses]) -> float | None:
    """The specificity of `first` coming before any of `later`, in the runs that call one of them."""
    runs = [(used, called) for used in uses if (called := [name for name in later if name in used])]
    chances = [
        used[first].times / sum(used[name].times for name in (first, *called))
        for used, called in runs
        if all(_precedes(used, first, name) for name in called)
    ]
    return _beyond_luck(chances, len(runs))


def _opening(tool: str, uses: Sequence[_Uses]) -> tuple[int, Proposal] | None:
    """One rule for all the tools that wait for `tool`, with their number. It pools tools that are each too rare."""
    runs = Counter(name for used in uses for name in used if name != tool)
    early = Counter(name for used in uses for name in used if name != tool and not _precedes(used, tool, name))
    exempt = sorted(name for name in early if not is_rare(early[name], runs[name]))
    later = [name for name in runs if name not in exempt]
    if len(later) < 2 or "" in exempt or not (specificity := _order(tool, later, uses)):
        return None
    described = f'"{tool}" comes before every other tool{" but " * bool(exempt)}{", ".join(exempt)}.'
    params = {"tool": tool, "exempt": exempt}
    ceiling: Severity = "critical" if all(is_usual(runs[name], len(uses)) for name in later) else "error"
    return len(later), _proposal("must_call_first", tool, params, described, ceiling, specificity, 1.0)


def _orders(tools: Sequence[str], uses: Sequence[_Uses], opening: Proposal | None) -> list[Proposal]:
    needed, ordered = {}, {}
    for first, then in permutations(tools, 2):
        if specificity := _order(first, [then], uses):
            needed[first, then] = specificity
        elif specificity := _order(first, [then], [used for used in uses if first in used]):
            ordered[first, then] = specificity
    proposals = []
    for (first, then), specificity in (needed | ordered).items():
        params, subject = {"first": first, "then": then}, f"{first} {then}"
        covered = opening and opening.params["tool"] == first and then not in opening.params["exempt"]
        if covered or any((first, middle) in needed and (middle, then) in needed for middle in tools):
            continue
        if (first, then) in needed:
            described = f'"{then}" is called only after "{first}".'
            proposals.append(_proposal("must_call_before", subject, params, described, "critical", specificity, 1.0))
        else:
            described = f'Where both are called, "{first}" comes before "{then}".'
            proposals.append(_proposal("call_order", subject, params, described, "error", specificity, 1.0))
    return proposals[:_MAX_ORDERS]
