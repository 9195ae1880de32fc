"""Follows words through a run: from the prompt and the tools' results into later calls and answers."""

import contextlib
import re
from collections.abc import Container, Iterator, Set
from functools import lru_cache
from typing import NamedTuple

from ldai.core.run import ToolStep
from ldai.core.values import Json, from_json
from ldai.rules.trace import Call, Stretch, Turn

# Chinese and Japanese have no spaces, so each of their characters counts as a word.
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
# Such ranges are slow to compile, so that is left to the first text that needs them.
_WORD = f"[^\\W{UNSPACED}]+|[{UNSPACED}]"
_ASCII_WORD = re.compile(r"\w+", re.ASCII)


class Flow(NamedTuple):
    """An input that came after results of the tool `source`: the arguments of the tool `into`, or else an answer.

    `returned` holds the words of all those results, and grows as the run is read.
    """

    source: str
    into: str | None
    at: Turn | Call
    returned: Set[str]
    given: Set[str]


def jaccard(small: Set[str], large: Set[str]) -> float:
    shared = len(small & large)
    return shared and shared / (len(small) + len(large) - shared)


def words_in(value: Json) -> frozenset[str]:
    """The lower-case words of a text, or of the values in some JSON."""
    texts, waiting = [], [value]
    while waiting:
        if type(item := waiting.pop()) is str:
            texts.append(item)
        elif isinstance(item, dict):
            waiting += item.values()
        elif isinstance(item, (list, tuple)):
            waiting += item
        elif item is not None:
            texts.append(str(item))
    return _words(" ".join(texts))


@lru_cache(maxsize=256)
def _words(text: str) -> frozenset[str]:
    words = frozenset((_ASCII_WORD if text.isascii() else re.compile(_WORD)).findall(text.lower()))
    # An escape such as \n or \u00e9 in a JSON result would otherwise become part of a word.
    if "\\" in text and text.startswith(("{", "[")):
        with contextlib.suppress(ValueError):
            return words | words_in(from_json(text))
    return words


def _in_prose(words: frozenset[str]) -> frozenset[str]:
    """An answer says "basic economy" where a result says "basic_economy"."""
    return frozenset(text.replace("_", " ").split()) if "_" in (text := " ".join(words)) else words


def _events(stretch: Stretch) -> Iterator[Turn | Call | ToolStep]:
    """The turns, the calls and the answered tool steps, in the order in which they happened."""
    turns, calls = iter(stretch.turns), iter(stretch.calls)
    turn, call = next(turns, None), next(calls, None)
    for run in stretch.runs:
        for position, step in enumerate(run.steps):
            if turn and turn.step == position and turn.run is run:
                yield turn
                turn = next(turns, None)
            while call and call.step == position and call.run is run:
                yield call
                call = next(calls, None)
            if type(step) is ToolStep and step.result is not None:
                yield step


def flows_of(stretch: Stretch, sources: Container[str], targets: Container[str | None]) -> Iterator[Flow]:
    """Every call to a target after a result of a source. The target None is the first answer after each result."""
    returned: dict[str, set[str]] = {}
    spelt_out: dict[str, set[str]] = {}
    unanswered: dict[str, set[str]] = {}
    for event in _events(stretch):
        if isinstance(event, ToolStep):
            if (name := event.call.name) in sources and not event.is_error and (words := _words(event.result)):
                returned.setdefault(name, set()).update(words)
                if None in targets:
                    unanswered[name] = spelt_out.setdefault(name, set())
                    spelt_out[name] |= _in_prose(words)
        elif isinstance(event, Call):
            if returned and event.name in targets and (given := words_in(event.call.arguments)):
                yield from (Flow(source, event.name, event, known, given) for source, known in returned.items())
        elif unanswered and None in targets and event.response.text and not event.response.tool_calls:
            given = _in_prose(_words(event.response.text))
            yield from (Flow(source, None, event, known, given) for source, known in unanswered.items())
            unanswered = {}


def calls_with_sources(stretch: Stretch) -> Iterator[tuple[Call, Set[str], Set[str]]]:
    """Each call, with the words that the model had been given by then, and the tools that had answered.

    What the model wrote itself is no source. Both sets grow as the run is read.
    """
    known: set[str] = set()
    answered: set[str] = set()
    run, read = None, 0
    for event in _events(stretch):
        if isinstance(event, ToolStep):
            known |= _words(event.result)
            if not event.is_error:
                answered.add(event.call.name)
        elif isinstance(event, Call):
            yield event, known, answered
        else:
            request, opening = event.model_step.request, event.run is not run
            # Within a run, each request repeats the one before.
            for message in request.messages[0 if opening or len(request.messages) <= read else read :]:
                if message.role != "assistant":
                    known |= _words(message.text)
            if opening and request.tools:
                known |= words_in([(tool.description, tool.parameters) for tool in request.tools])
            run, read = event.run, len(request.messages)
