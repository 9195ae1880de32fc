"""Rules on the course of a conversation: its length, its end, and how one turn bears on another."""

from collections.abc import Mapping, Sequence

from ldai.core.values import Json
from ldai.core.wording import counted
from ldai.rules.conditions import CONDITIONS, PATH, Path, Test
from ldai.rules.fields import LIMIT, NAME, NAMES, TEXT, mapping, one_of, optional, then
from ldai.rules.kinds.kind import Finding, Findings, Kind, between, bounded, quoted
from ldai.rules.ltl import FORMULA, Formula, falsity
from ldai.rules.trace import Call, Stretch, Turn

ECHO = "the formula is false here too"
"""A false formula is listed at every turn where it is false. This marks the turns that are not to blame."""

_NEEDS = {"tool_call": "tool_name", "text_includes": "text"}


def _max_turns(stretch: Stretch, limit: float) -> Findings:
    turns = stretch.turns
    if len(turns) <= limit:
        return ()
    return [Finding(turns[int(limit)], counted(len(turns), "turn"), between(0, limit, "turn"))]


def step_total(stretch: Stretch) -> int:
    return len(stretch.turns) + len(stretch.calls)


def _step_count(stretch: Stretch, min: float, max: float) -> Findings:
    steps = step_total(stretch)
    return () if min <= steps <= max else [Finding(None, counted(steps, "step"), between(min, max, "step"))]


def _max_total_tokens(stretch: Stretch, limit: float) -> Findings:
    total, crossing = 0, None
    for turn in stretch.turns:
        if usage := turn.response.usage:
            total += usage.input + usage.output
            if total > limit and crossing is None:
                crossing = turn
    return [Finding(crossing, counted(total, "token"), between(0, limit, "token"))] if crossing else ()


def _required_stop_reason(stretch: Stretch, allowed: Sequence[str]) -> Findings:
    last = stretch.turns[-1] if stretch.turns else None
    if last and last.response.stop_reason in allowed:
        return ()
    observed = f'the last stop reason is "{last.response.stop_reason}"' if last else "no response"
    return [Finding(last, observed, " or ".join(f'"{reason}"' for reason in allowed))]


def _must_remain_consistent(stretch: Stretch, path: Path) -> Findings:
    first, findings = None, []
    for turn in stretch.turns:
        if (value := path.read(turn)) is None:
            continue
        if first is None:
            first, expected = value, ""
        elif value != first:
            expected = expected or f"{quoted(first)}, as at first"
            findings.append(Finding(turn, f"{path.text} is {quoted(value)}", expected))
    return findings


def _must_followup(stretch: Stretch, trigger: Test | None, must: Mapping[str, str]) -> Findings:
    tool, text = must["tool_name"], must["text"]
    expected = f'a call to "{tool}" in the turn after it' if tool else f'"{text}" in the turn after it'
    calling = {call.pair_index for call in stretch.calls if call.name == tool}
    findings = []
    for turn, following in zip(stretch.turns, [*stretch.turns[1:], None], strict=False):
        if trigger and not trigger(turn):
            continue
        if following is None:
            findings.append(Finding(turn, "the trigger was the last turn", expected))
        elif not (following.pair_index in calling if tool else text in following.response.text):
            findings.append(Finding(following, "no follow-up to the trigger", expected))
    return findings


def _follow_up(must: dict[str, Json]) -> dict[str, Json]:
    needed = _NEEDS[must["kind"]]
    if [name for name in _NEEDS.values() if must[name]] != [needed]:
        raise ValueError(f'the kind "{must["kind"]}" takes "{needed}" and nothing else')
    return must


def formula_findings(stretch: Stretch, formula: Formula) -> Sequence[Finding]:
    if not (false := falsity(formula, stretch)):
        return ()
    places: Sequence[Turn | Call | None] = stretch.turns or stretch.calls or (None,)
    breaches = set(false.breaches)
    return [
        Finding(places[position], "the formula is broken here" if position in breaches else ECHO, formula.text)
        for position in false.positions
    ]


_LENGTH_FIX = "Look for retries or needless tool calls, or for work that was skipped."
_MUST = then(mapping(kind=one_of(_NEEDS), tool_name=optional(NAME), text=optional(TEXT)), _follow_up)

KINDS = (
    Kind("max_turns", _max_turns, mapping(limit=LIMIT), _LENGTH_FIX, whole=True),
    Kind("step_count", _step_count, bounded(), _LENGTH_FIX, whole=True),
    Kind(
        "max_total_tokens",
        _max_total_tokens,
        mapping(limit=LIMIT),
        "Shorten the prompt, the history or the tool results.",
        whole=True,
    ),
    Kind(
        "required_stop_reason",
        _required_stop_reason,
        mapping(allowed=NAMES),
        "Raise the token limit if the answer was cut off; otherwise read the last response.",
        whole=True,
    ),
    Kind(
        "must_remain_consistent",
        _must_remain_consistent,
        mapping(path=PATH),
        "Set the value once, and pass it on unchanged.",
    ),
    Kind(
        "must_followup",
        _must_followup,
        mapping(trigger=CONDITIONS, must=_MUST),
        "Say in the prompt what must come next.",
    ),
    Kind("ltl_formula", formula_findings, mapping(formula=FORMULA), "Read the run up to this turn."),
)
