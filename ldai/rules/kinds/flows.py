"""Rules on how what a tool returned flows into later steps."""

import contextlib
import re
from collections.abc import Iterator
from functools import lru_cache

from ldai.core.run import ToolStep
from ldai.core.values import Json, from_json
from ldai.rules.fields import NAME, SHARE, mapping, optional
from ldai.rules.kinds.kind import Finding, Findings, Kind, quoted
from ldai.rules.trace import Call, Stretch, Turn

_WORD = re.compile(r"\w+")
# Letters and digits together, as in an order number; but not an ordinal, or a piece of a timestamp such as 20t09.
_IDENTIFIER = re.compile(r"(?!\d+(?:st|nd|rd|th|z|t\d+z?)$)(?=\w*\d)(?=\w*[a-z])\w{5,}")


@lru_cache(maxsize=512)
def _words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.lower()))


def _values(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)
    elif value is not None:
        yield str(value)


def _argument_words(call: Call) -> frozenset[str]:
    return _words(" ".join(_values(call.call.arguments)))


def _result_words(result: str) -> frozenset[str]:
    # An escape such as \n or \u00e9 in a JSON result would otherwise become part of a word.
    if "\\" in result:
        with contextlib.suppress(ValueError):
            return _words(result) | _words(" ".join(_values(from_json(result))))
    return _words(result)


def _events(stretch: Stretch) -> Iterator[Turn | Call | ToolStep]:
    """The turns, the calls and the answered tool steps, in the order in which they happened."""
    placed: dict[tuple[int, int], list[Turn | Call]] = {}
    for item in (*stretch.turns, *stretch.calls):
        placed.setdefault((id(item.run), item.step), []).append(item)
    for run in stretch.runs:
        for position, step in enumerate(run.steps):
            yield from placed.get((id(run), position), ())
            if isinstance(step, ToolStep) and step.result is not None:
                yield step


def similarities(stretch: Stretch, source: str, into: str | None) -> Iterator[tuple[Turn | Call, float]]:
    """The Jaccard similarity between the words of all results of `source` so far and those of each later input.

    The inputs are the arguments of calls to `into`; without it, the first text after each result.
    """
    returned: set[str] = set()
    unanswered = False
    for event in _events(stretch):
        if isinstance(event, ToolStep):
            if event.call.name == source and not event.is_error:
                returned |= _result_words(event.result or "")
                unanswered = True
            continue
        words = None
        if isinstance(event, Call):
            if returned and event.name == into:
                words = _argument_words(event)
        elif into is None and returned and unanswered and event.response.text and not event.response.tool_calls:
            words, unanswered = _words(event.response.text), False
        if words is not None:
            shared = len(words & returned)
            yield event, shared / (len(words) + len(returned) - shared)


def _must_flow(stretch: Stretch, source: str, into: str | None, min_jaccard: float) -> Findings:
    if all(call.name != source for call in stretch.calls) or not (found := list(similarities(stretch, source, into))):
        return None
    target = f'the arguments of "{into}"' if into else "the answer"
    expected = f"at least {min_jaccard:.2g}" if min_jaccard else "more than 0"
    return [
        Finding(at, f'a similarity of {value:.2g} between the result of "{source}" and {target}', expected)
        for at, value in found
        if value < min_jaccard or not value
    ]


def _no_invented_ids(stretch: Stretch, tool: str | None) -> Findings:
    if not all(run.captured for run in stretch.runs) or all(tool not in (None, call.name) for call in stretch.calls):
        return None
    known: set[str] = set()
    run, read, checked, findings = None, 0, False, []
    for event in _events(stretch):
        if isinstance(event, ToolStep):
            known |= _result_words(event.result or "")
        elif isinstance(event, Turn):
            request, opening = event.model_step.request, event.run is not run
            # Within a run each request repeats the one before, and what the model wrote is no source.
            for message in request.messages[0 if opening or len(request.messages) <= read else read :]:
                if message.role != "assistant":
                    known |= _result_words(" ".join(_values(message.content)))
            if opening:
                known |= _words(" ".join(_values([(tool.description, tool.parameters) for tool in request.tools])))
            run, read = event.run, len(request.messages)
        elif tool in (None, event.name):
            identifiers = {word for word in _argument_words(event) if _IDENTIFIER.fullmatch(word)}
            checked = checked or bool(identifiers)
            if invented := identifiers - known:
                observed = f'"{event.name}" was given {quoted(min(invented))}, which came from nowhere'
                findings.append(Finding(event, observed, "ids from the prompt, the user or a tool's result"))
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
        mapping(tool=optional(NAME)),
        "Tell the model to look ids up or ask for them, and check that the look-up ran.",
    ),
)
