"""Proposes rules on a run's output: its length, its format, and what it always or never says."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from ldai.core.values import Json
from ldai.rules.kinds.answers import line_total, outputs, strict_json
from ldai.rules.kinds.kind import between
from ldai.rules.learning.proposal import MIN_SUPPORT, Proposal, bounds, is_usual, tightness
from ldai.rules.patterns import literal
from ldai.rules.trace import Stretch

_FORMATS = {
    "a heading": r"(?m)^#{1,6} \S",
    "a bulleted list": r"(?m)^\s*[-*•] \S",
    "a numbered list": r"(?m)^\s*\d+[.)] \S",
    "a code block": r"(?m)^\s*```",
    "a table": r"(?m)^\s*\|.*\|\s*$",
    "a link": r"https?://\S",
    "a number": r"\d",
}
_FAULTS = {
    "a refusal": (
        r"(?i)\bas an ai\b|\bI(?:['’]m| am)? (?:can['’]?t|cannot|unable to|not able to|won['’]t) "
        r"(?:help|assist|comply|do that|fulfil)"
    ),
    "an unfilled placeholder": r"\{\{[^{}\n]{1,40}\}\}|(?i:\[(?:your|insert) [a-z ]{2,30}\])|\[object Object\]",
    "a stack trace": r"Traceback \(most recent call last\)|(?m:^\s+at \S.*:\d+\)?$)",
}
_JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "number", float: "number"}

_WORD = re.compile(r"\w+:?")
_READ_CHARACTERS = 5_000
_MAX_PHRASES, _MAX_PHRASE_WORDS, _MIN_PHRASE_LENGTH = 3, 6, 6
_MAX_KEYS = 50

_proposal = partial(Proposal, "content")


def output_texts(sample: Sequence[Stretch]) -> list[str]:
    return [turn.response.text for run in sample for turn in outputs(run)]


def pattern_specificity(text: str) -> float:
    return min(len(text) / 20, 1.0)


def propose_content(sample: Sequence[Stretch]) -> Iterator[Proposal]:
    if len(texts := output_texts(sample)) < MIN_SUPPORT:
        return
    for name, pattern in _FAULTS.items():
        yield _proposal("output_lacks", name, {"pattern": pattern}, f"The output never has {name}.", "error", 0.3, 0.8)
    if schema := _schema(texts):
        keys = f" with {', '.join(schema['required'])}" if schema.get("required") else ""
        described = f"The output is a JSON {schema['type']}{keys}."
        yield _proposal("output_json", "", {"schema": schema}, described, "critical", 1.0, 1.0)
        return
    low, high = bounds([line_total(text) for text in texts])
    described = f"The output has {between(low, high, 'line')}."
    yield _proposal("output_lines", "", {"min": low, "max": high}, described, "warning", tightness(low, high), 0.5)
    for name, pattern in _FORMATS.items():
        yield _proposal("output_matches", name, {"pattern": pattern}, f"The output has {name}.", "warning", 0.5, 0.8)
    for phrase in _phrases(texts):
        params, described = {"pattern": literal(phrase)}, f'The output has "{phrase}".'
        yield _proposal("output_matches", phrase, params, described, "warning", pattern_specificity(phrase), 0.8)


def _schema(texts: Sequence[str]) -> dict[str, Json] | None:
    """The type that the outputs share as JSON. For objects, also the keys that all have, and their types."""
    values = [_parsed(text) for text in texts]
    if is_usual(sum(isinstance(value, list) for value in values), len(texts)):
        return {"type": "array"}
    if not is_usual(len(objects := [value for value in values if isinstance(value, dict)]), len(texts)):
        return None
    counts = Counter(key for value in objects for key in value)
    required = sorted(key for key, count in counts.items() if is_usual(count, len(objects)))[:_MAX_KEYS]
    types = {
        key: {"type": sorted({_JSON_TYPES.get(type(value[key]), "null") for value in objects if key in value})}
        for key in required
    }
    return {"type": "object", "required": required, "properties": types}


def _parsed(text: str) -> Json:
    try:
        return strict_json(text)
    except ValueError:
        return None


def _phrases(texts: Sequence[str]) -> list[str]:
    """The longest strings of a few words that nearly every output has, and that do not overlap."""
    starts = [text[:_READ_CHARACTERS] for text in texts]
    counts = Counter(word for text in starts for word in set(_WORD.findall(text)))
    usual = {word for word, count in counts.items() if is_usual(count, len(texts))}
    typical = max(starts, key=lambda text: len(usual.intersection(_WORD.findall(text))))
    words, phrases, at = [word for word in _WORD.finditer(typical) if word[0] in usual], set(), 0
    while at < len(words):
        phrase, length = "", 1
        for count, last in enumerate(words[at : at + _MAX_PHRASE_WORDS], 1):
            longer = typical[words[at].start() : last.end()]
            if not longer.isprintable() or not is_usual(sum(longer in text for text in starts), len(texts)):
                break
            phrase, length = longer, count
        phrases.add(phrase)
        at += length
    ranked = sorted(phrases, key=lambda phrase: (-len(phrase), phrase))
    return [phrase for phrase in ranked if len(phrase) >= _MIN_PHRASE_LENGTH][:_MAX_PHRASES]
