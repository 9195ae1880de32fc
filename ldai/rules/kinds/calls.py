"""Rules on which tools are called, how often, and in what order."""

from collections.abc import Sequence

from ldai.core.wording import counted
from ldai.rules.fields import LIMIT, NAME, NAMES, mapping, optional
from ldai.rules.kinds.kind import Finding, Findings, Kind, between, bounded
from ldai.rules.trace import Call, Stretch

_LONGEST_CYCLE = 4


def _no_call(stretch: Stretch, tool: str) -> Findings:
    return [Finding(call, f'"{tool}" was called', "no call to it") for call in stretch.calls if call.name == tool]


def _only_calls(stretch: Stretch, tools: Sequence[str]) -> Findings:
    others = [call for call in stretch.calls if call.name not in tools]
    return [Finding(call, f'"{call.name}" was called', f"only {', '.join(tools)}") for call in others]


def _call_count(stretch: Stretch, tool: str, min: float, max: float) -> Findings:
    calls = [call for call in stretch.calls if call.name == tool]
    if min <= len(calls) <= max:
        return () if calls else None
    extra = calls[int(max)] if len(calls) > max else None
    return [Finding(extra, f'{counted(len(calls), "call")} to "{tool}"', between(min, max, "call"))]


def _must_call_once(stretch: Stretch, tool: str) -> Findings:
    return _call_count(stretch, tool, 1, 1)


def _must_call_before(stretch: Stretch, first: str, then: str) -> Findings:
    prepared = False
    for call in stretch.calls:
        if call.name == then:
            return () if prepared else [Finding(call, f'"{then}" with no "{first}" before it', f'"{first}" first')]
        prepared = prepared or call.name == first
    return None


def _call_order(stretch: Stretch, first: str, then: str) -> Findings:
    return _must_call_before(stretch, first, then) if any(call.name == first for call in stretch.calls) else None


def _must_call_first(stretch: Stretch, tool: str, exempt: Sequence[str]) -> Findings:
    prepared = False
    for call in stretch.calls:
        if call.name == tool:
            prepared = True
        elif call.name not in exempt:
            if prepared:
                return ()
            return [Finding(call, f'"{call.name}" with no "{tool}" before it', f'"{tool}" first')]
    return None


def _never_last(stretch: Stretch, tool: str) -> Findings:
    if tool not in [call.name for call in stretch.calls]:
        return None
    last = stretch.calls[-1]
    return [Finding(last, f'"{tool}" was the last call', "another call after it")] if last.name == tool else ()


def longest_loop(calls: Sequence[Call]) -> tuple[int, list[Call]]:
    """The most times that a few calls come back to back with the same arguments, and their last round."""
    most, cycle = 1, list(calls[:1])
    for length in range(1, min(_LONGEST_CYCLE, len(calls) // 2) + 1):
        echoed = 0
        for position in range(length, len(calls)):
            now, before = calls[position], calls[position - length]
            echoed = echoed + 1 if now.name == before.name and now.call.arguments == before.call.arguments else 0
            if echoed // length >= most:
                most, cycle = echoed // length + 1, list(calls[position - length + 1 : position + 1])
    return most, cycle


def _max_repeats(stretch: Stretch, limit: float) -> Findings:
    if not stretch.calls:
        return None
    rounds, cycle = longest_loop(stretch.calls)
    if rounds <= limit:
        return ()
    names = ", ".join(f'"{call.name}"' for call in cycle)
    return [Finding(cycle[0], f"{names} {rounds} times in a row with the same arguments", between(0, limit, "time"))]


_ORDER_FIX = "State the order in the prompt, or have the later tool refuse to run until the earlier one has."
_COUNT_FIX = "Say in the prompt when this tool is needed, and check that it is offered and that it does not fail."

KINDS = (
    Kind("no_call", _no_call, mapping(tool=NAME), "Take the tool out of the variation."),
    Kind("only_calls", _only_calls, mapping(tools=NAMES), "Take the tool out of the variation, or allow it."),
    Kind("must_call_once", _must_call_once, mapping(tool=NAME), _COUNT_FIX, whole=True),
    Kind("call_count", _call_count, bounded(tool=NAME), _COUNT_FIX, whole=True),
    Kind("must_call_before", _must_call_before, mapping(first=NAME, then=NAME), _ORDER_FIX),
    Kind("call_order", _call_order, mapping(first=NAME, then=NAME), _ORDER_FIX),
    Kind("must_call_first", _must_call_first, mapping(tool=NAME, exempt=optional(NAMES, ())), _ORDER_FIX),
    Kind(
        "never_last",
        _never_last,
        mapping(tool=NAME),
        "The run stopped halfway. Look at this tool's result, and at the limits on steps and tokens.",
    ),
    Kind(
        "max_repeats",
        _max_repeats,
        mapping(limit=LIMIT),
        "Look at the repeated tool's result: make its errors say what to do next, and tell the model when to give up.",
    ),
)
