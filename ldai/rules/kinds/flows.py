"""Rules on how what a tool returned flows into later steps."""

import re
from collections.abc import Sequence

from ldai.rules.fields import NAME, NAMES, SHARE, mapping, optional
from ldai.rules.kinds.kind import Finding, Findings, Kind, quoted
from ldai.rules.trace import Call, Stretch
from ldai.rules.words import calls_with_sources, flows_of, jaccard, words_in

# Letters and digits together, as in an order number; but not an ordinal, or a piece of a timestamp such as 20t09.
_IDENTIFIER = re.compile(r"(?!\d+(?:st|nd|rd|th|z|t\d+z?)$)(?=\w*\d)(?=\w*[a-z])\w{5,}")


def _must_flow(stretch: Stretch, source: str, into: str | None, min_jaccard: float) -> Findings:
    called = {call.name for call in stretch.calls}
    if source not in called or (into and into not in called):
        return None
    found = [(flow.at, jaccard(flow.given, flow.returned)) for flow in flows_of(stretch, (source,), (into,))]
    if not found:
        return None
    if not (weak := [(at, value) for at, value in found if value < min_jaccard or not value]):
        return ()
    target = f'the arguments of "{into}"' if into else "the answer"
    expected = f"at least {min_jaccard:.2g}" if min_jaccard else "more than 0"
    return [
        Finding(at, f'a similarity of {value:.2g} between the result of "{source}" and {target}', expected)
        for at, value in weak
    ]


def identifiers_in(call: Call, arguments: Sequence[str] = ()) -> set[str]:
    given = call.call.arguments
    if arguments:
        return set(words_in([given.get(name) for name in arguments] if isinstance(given, dict) else None))
    return set(filter(_IDENTIFIER.fullmatch, words_in(given)))


def _no_invented_ids(stretch: Stretch, tool: str | None, arguments: Sequence[str], after: str | None) -> Findings:
    called = [call for call in stretch.calls if tool in (None, call.name)]
    if not called or not all(run.captured for run in stretch.runs):
        return None
    checked, findings = False, []
    for call, known, answered in calls_with_sources(stretch):
        applies = tool in (None, call.name) and (after is None or after in answered)
        if applies and (identifiers := identifiers_in(call, arguments)):
            checked = True
            if invented := identifiers - known:
                observed = f'"{call.name}" was given {quoted(min(invented))}, which came from nowhere'
                findings.append(Finding(call, observed, "a value from the prompt, the user or a tool's result"))
        if call is called[-1]:
            break
    return findings if checked else None


KINDS = (
    Kind(
        "must_flow",
        _must_flow,
        mapping(source=NAME, into=optional(NAME), min_jaccard=optional(SHARE, 0.0)),
        "The result seems to be ignored. Check that it reaches the model whole, and ask for it to be used.",
    ),
    Kind(
        "no_invented_ids",
        _no_invented_ids,
        mapping(tool=optional(NAME), arguments=optional(NAMES, ()), after=optional(NAME)),
        "Tell the model to look values up or ask for them, and check that the look-up ran.",
    ),
)
