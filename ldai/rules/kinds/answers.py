"""Rules on the text that the model writes."""

import re
from collections.abc import Callable

import pydantic_core

from ldai.core.schema import Schema
from ldai.core.values import Json
from ldai.core.wording import counted
from ldai.rules.conditions import PATH, Path
from ldai.rules.fields import ANYTHING, SHARE, TEXT, mapping, optional, then
from ldai.rules.kinds.kind import Finding, Findings, Kind, between, bounded, shortened
from ldai.rules.patterns import PATTERN, Pattern
from ldai.rules.trace import Stretch, Turn
from ldai.rules.words import UNSPACED

_WORD = f"[^\\W_{UNSPACED}]{{2,}}|[{UNSPACED}]"


def _must_include_text(stretch: Stretch, text: str) -> Findings:
    for turn in stretch.turns:
        if text in turn.response.text:
            return ()
    return [Finding(None, f'no response has "{text}"', "it in at least one")]


def _must_include_text_each(stretch: Stretch, text: str) -> Findings:
    lacking = (turn for turn in stretch.turns if text not in turn.response.text)
    return [Finding(turn, f'the response lacks "{text}"', "it in every response") for turn in lacking]


def _forbidden_text(stretch: Stretch, text: str) -> Findings:
    having = (turn for turn in stretch.turns if text in turn.response.text)
    return [Finding(turn, f'the response has "{text}"', "it in no response") for turn in having]


def strict_json(text: str) -> Json:
    """With no code fence, NaN or Infinity. Raises ValueError."""
    return pydantic_core.from_json(text.strip().encode(errors="replace"), allow_inf_nan=False)


def _schema_problem(text: str, schema: Schema) -> str | None:
    if not text.strip():
        return "no text"
    try:
        value = strict_json(text)
    except ValueError as error:
        return f"not JSON: {error}"
    return (problem := schema.problem(value)) and shortened(problem)


def _must_match_json_schema(stretch: Stretch, schema: Schema) -> Findings:
    problems = ((turn, _schema_problem(turn.response.text, schema)) for turn in stretch.turns)
    return [Finding(turn, problem, "JSON that fits the schema") for turn, problem in problems if problem]


def _must_be_grounded(stretch: Stretch, retrieval_path: Path, min_unigram_precision: float) -> Findings:
    findings = []
    for turn in stretch.turns:
        if not turn.response.text or not (found := retrieval_path.read(turn)):
            continue
        passages = [text for text in (found if isinstance(found, list | tuple) else [found]) if isinstance(text, str)]
        if passages and (words := set(re.findall(_WORD, turn.response.text.lower()))):
            share = len(words.intersection(re.findall(_WORD, " ".join(passages).lower()))) / len(words)
            if share < min_unigram_precision:
                observed = f"{share:.0%} of the answer's words are in {retrieval_path.text}"
                findings.append(Finding(turn, observed, f"at least {min_unigram_precision:.0%}"))
    return findings


def outputs(stretch: Stretch) -> list[Turn]:
    """The last turn of each run, unless that only calls tools."""
    last = stretch.turns[-1:] if len(stretch.runs) == 1 else {id(turn.run): turn for turn in stretch.turns}.values()
    return [turn for turn in last if turn.response.text or not turn.response.tool_calls]


def _each_output(stretch: Stretch, problem: Callable[[str], str | None], expected: str) -> Findings:
    if not (turns := outputs(stretch)):
        return None
    return [Finding(turn, observed, expected) for turn in turns if (observed := problem(turn.response.text))]


def line_total(text: str) -> int:
    return sum(map(bool, map(str.strip, text.splitlines())))


def _output_lines(stretch: Stretch, min: float, max: float) -> Findings:
    def problem(text: str) -> str | None:
        return None if min <= (lines := line_total(text)) <= max else f"the output has {counted(lines, 'line')}"

    return _each_output(stretch, problem, between(min, max, "line"))


def _output_matches(stretch: Stretch, pattern: Pattern) -> Findings:
    return _each_output(
        stretch, lambda text: None if pattern.found_in(text) else "no match in the output", f"/{pattern.text}/"
    )


def _output_lacks(stretch: Stretch, pattern: Pattern) -> Findings:
    return _each_output(
        stretch, lambda text: "a match in the output" if pattern.found_in(text) else None, f"no /{pattern.text}/"
    )


def _output_json(stretch: Stretch, schema: Schema) -> Findings:
    return _each_output(stretch, lambda text: _schema_problem(text, schema), "JSON that fits the schema")


_SCHEMA = mapping(schema=then(ANYTHING, Schema))
_SAY_FIX = "Ask for this in the prompt, with an example."
_AVOID_FIX = "Find what led the model to write this, and rule it out in the prompt."
_JSON_FIX = "Give the variation this schema as its outputFormat."

KINDS = (
    Kind("must_include_text", _must_include_text, mapping(text=TEXT), _SAY_FIX, whole=True),
    Kind("must_include_text_each", _must_include_text_each, mapping(text=TEXT), _SAY_FIX),
    Kind("forbidden_text", _forbidden_text, mapping(text=TEXT), _AVOID_FIX),
    Kind("must_match_json_schema", _must_match_json_schema, _SCHEMA, _JSON_FIX),
    Kind(
        "must_be_grounded",
        _must_be_grounded,
        mapping(retrieval_path=PATH, min_unigram_precision=optional(SHARE, 0.5)),
        "Tell the model to answer from the retrieved text only, and check what was retrieved.",
    ),
    Kind("output_lines", _output_lines, bounded(), "State the length in the prompt, and check the token limit."),
    Kind("output_matches", _output_matches, mapping(pattern=PATTERN), _SAY_FIX),
    Kind("output_lacks", _output_lacks, mapping(pattern=PATTERN), _AVOID_FIX),
    Kind("output_json", _output_json, _SCHEMA, _JSON_FIX),
)
