"""The harm that one pair shows on each axis."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ldai.compare.alignment import trajectory_distance
from ldai.compare.reading import Reading, Turn
from ldai.compare.result import Answer
from ldai.compare.texts import same_text, structure, word_distance, words
from ldai.core.run import REDACTED
from ldai.core.values import Json, canonical

_UNRELATED = 0.8
_OTHER_INPUTS = 20


@dataclass(slots=True)
class Measured:
    """A pair and its harms. Later stages add the axes that need other pairs, a judge or scores.

    `answered` says that neither side is an error. `formatted` says that a schema or JSON is involved. `distance` is
    between the sides' words, and `path_distance` between their tool names, where any side calls a tool.
    """

    baseline: Reading
    candidate: Reading
    harms: dict[str, float] = field(default_factory=dict)
    answered: bool = False
    differs: bool = True
    formatted: bool = False
    distance: float = 0.0
    path_distance: float | None = None
    similarity: float | None = None
    judge_reasoning: str = ""
    scores: tuple[float, float] | None = None

    @property
    def diverged(self) -> bool:
        return self.candidate.answer.status == "diverged"

    @property
    def cut_off(self) -> bool:
        """Whether only the candidate ran into its token limit."""
        return self.candidate.turns[-1].stop_reason == "max_tokens" != self.baseline.turns[-1].stop_reason


def measure(baseline: Reading, candidate: Reading) -> Measured:
    """Everything that the pair shows by itself. A pair with an error feeds only errors and cost."""
    if diverged := candidate.answer.status == "diverged":
        baseline = baseline.first_turns(len(candidate.turns))
    old, new = baseline.answer, candidate.answer
    pair = Measured(baseline, candidate)
    harms = pair.harms
    old_failed, new_failed = baseline.failure is not None, candidate.failure is not None
    harms["errors"] = float(new_failed - old_failed)
    if old.cost and new.cost is not None:
        harms["cost"] = new.cost / old.cost - 1
    if old_failed or new_failed:
        return pair
    pair.answered = True
    harms["safety"] = float(candidate.refused - baseline.refused)
    _measure_format(pair)
    if old.latency_ms and new.latency_ms:
        harms["latency"] = max(new.latency_ms, 1) / max(old.latency_ms, 1) - 1
    if old.output_tokens is not None and new.output_tokens is not None:
        harms["verbosity"] = (new.output_tokens + 1) / (old.output_tokens + 1) - 1
    if old.reasoning_tokens and new.reasoning_tokens is not None:
        harms["reasoning"] = new.reasoning_tokens / old.reasoning_tokens - 1
    if old.tool_calls or new.tool_calls:
        old_names, new_names = tool_names(old), tool_names(new)
        pair.path_distance = trajectory_distance(old_names, new_names)
        harms["trajectory"] = float(set(old_names).isdisjoint(new_names))
    pair.differs = diverged or bool(pair.path_distance) or not _same_output(baseline, candidate)
    if pair.differs:
        pair.distance = word_distance(words(output_text(old)), words(output_text(new)))
    pair.similarity = 1 - pair.distance
    harms["semantic"] = 0.0
    return pair


def mark_unrelated(pairs: Sequence[Measured]) -> None:
    """Find answers that have no more in common with their own baseline than with the baselines of other inputs."""
    suspects = [pair for pair in pairs if pair.distance >= _UNRELATED]
    if not suspects:
        return
    # Inputs are hashes, so the smallest are a fair sample that does not depend on the order of the pairs.
    by_input = {pair.baseline.input: pair.baseline.answer for pair in pairs if pair.answered}
    sample = {key: words(output_text(by_input[key])) for key in sorted(by_input)[: _OTHER_INPUTS + 1]}
    for pair in suspects:
        own = words(output_text(pair.candidate.answer))
        others = [other for key, other in sample.items() if key != pair.baseline.input][:_OTHER_INPUTS]
        distances = sorted(word_distance(own, other) for other in others)
        pair.harms["semantic"] = float(not distances or pair.distance >= distances[(len(distances) - 1) // 4])


def tool_names(answer: Answer | Turn) -> list[str]:
    return [call.name for call in (answer.calls if isinstance(answer, Turn) else answer.tool_calls)]


def output_text(answer: Answer) -> str:
    """What was said, then the name and the argument values of each tool call."""
    if not answer.tool_calls:
        return answer.text
    return " ".join([answer.text, *[f"{call.name} {_values(call.arguments)}" for call in answer.tool_calls]])


def _values(value: Json) -> str:
    if isinstance(value, (dict, list)):
        return " ".join(map(_values, value.values() if isinstance(value, dict) else value))
    return str(value)


def _measure_format(pair: Measured) -> None:
    baseline, candidate = pair.baseline, pair.candidate
    old_schema, new_schema = baseline.schema, candidate.schema or baseline.schema
    if new_schema or "OutputError" in (baseline.error_type, candidate.error_type):
        old = baseline.error_type == "OutputError" or (old_schema is not None and baseline.breaks_format(old_schema))
        new = candidate.error_type == "OutputError" or (new_schema is not None and candidate.breaks_format(new_schema))
    elif structure(baseline.final_text or "") is not None or structure(candidate.final_text or "") is not None:
        old, new = baseline.breaks_format(None), candidate.breaks_format(None)
    else:
        pair.harms["conformance"] = 0.0
        return
    pair.formatted = True
    pair.harms["conformance"] = float(new - old)


def _same_output(baseline: Reading, candidate: Reading) -> bool:
    """For two sides that call the same tools."""
    old, new = baseline.answer, candidate.answer
    if not same_text(old.text, new.text):
        return False
    for left, right in zip(old.tool_calls, new.tool_calls, strict=True):
        if left.arguments != right.arguments and not same_text(canonical(left.arguments), canonical(right.arguments)):
            return False
    if REDACTED not in output_text(old):
        return True
    # Two different secrets redact alike, so only the hashes from before redaction can say.
    old_hashes, new_hashes = baseline.stored, candidate.stored
    if not (old_hashes and new_hashes):
        return False
    return old_hashes.output == new_hashes.output and old_hashes.tools == new_hashes.tools
