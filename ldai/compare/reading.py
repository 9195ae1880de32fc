"""Reduces a run to the little that a comparison needs, so that 100,000 pairs fit in memory."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from ldai.compare.options import Progress
from ldai.compare.result import Answer
from ldai.compare.texts import refuses, structure
from ldai.core.errors import InputError
from ldai.core.ids import digest
from ldai.core.messages import SYSTEM_ROLES, Message, Request, ToolCall, text_of
from ldai.core.prices import Prices
from ldai.core.run import REDACTED, Fingerprints, ModelStep, Run
from ldai.core.schema import Schema, parse_answer
from ldai.core.shadow import ShadowLink
from ldai.core.values import JsonObject, canonical

# Other recorders keep Anthropic's own word.
_FILTERED = ("content_filter", "refusal")
_NO_REQUEST = Request("")
_new = tuple.__new__


class Turn(NamedTuple):
    """One model call. None is unknown."""

    text: str
    calls: tuple[ToolCall, ...]
    stop_reason: str
    latency_ms: float | None
    cost: float | None
    output_tokens: int | None
    reasoning_tokens: int | None


class Reading(NamedTuple):
    """One side of a pair.

    `question` is the last thing that the user said. `input` hashes what was asked, and `stored` holds the hashes from
    before redaction. `schema` is the output's, and `functions` and `hosted_tools` say what the model was offered.
    `failure` says why the run counts as an error: failed, timed_out or empty.
    """

    answer: Answer
    turns: tuple[Turn, ...]
    question: str
    input: str
    context: str
    conversation: str
    started_at: float
    error_type: str | None
    stored: Fingerprints | None
    schema: Schema | None
    functions: bool
    hosted_tools: bool
    shadow: ShadowLink | None
    is_replay: bool
    position: int
    failure: str | None
    refused: bool

    @property
    def final_text(self) -> str | None:
        """The answer for the user, or None if the run ends by asking for a tool."""
        last = self.turns[-1]
        is_action = last.calls and (last.stop_reason != "end_turn" or not last.text.strip())
        return None if is_action else last.text

    def breaks_format(self, schema: Schema | None) -> bool:
        """Whether the final answer is off the schema or, without one, is not JSON."""
        if self.error_type == "OutputError":
            return True
        if (text := self.final_text) is None:
            return False
        if schema is None:
            return structure(text) is None
        try:
            # A redaction mark may break a pattern that the real value kept to.
            return schema.problem(parse_answer(text)) is not None and REDACTED not in text
        except ValueError:
            return True

    @property
    def compared_run(self) -> Run:
        """The kept run, without the steps that `first_turns` cut off."""
        run = self.answer.run
        assert run is not None
        starts = [index for index, step in enumerate(run.steps) if type(step) is ModelStep]
        if len(starts) <= len(self.turns):
            return run
        return run._replace(steps=run.steps[: starts[len(self.turns) - 1] + 1] if self.turns else ())

    def first_turns(self, count: int) -> Reading:
        """The run as it stood after `count` model calls."""
        if len(self.turns) <= count:
            return self
        turns, whole = self.turns[:count], self.answer
        answer = Answer(whole.run_id, "completed", *_totals(turns), None, whole.file, whole.run)
        failure, refused = _ending("completed", None, turns)
        return self._replace(answer=answer, turns=turns, error_type=None, failure=failure, refused=refused)


class Reader:
    """Reads runs at one table of prices."""

    def __init__(self, prices: Prices, keep_runs: bool, progress: Progress) -> None:
        self._prices, self._progress = prices, progress
        self.keep_runs = keep_runs
        self._positions = itertools.count(1)
        self._schemas: dict[str, Schema | None] = {}

    def read(self, run: Run, input_key: str | None = None) -> Reading:
        """`input_key` is the `messages_key` of the run's input, where the caller has it already."""
        if (position := next(self._positions)) % 1_000 == 0:
            self._progress("Reading", position, None)
        steps, stored, variation = run.model_steps, run.fingerprints, run.variation
        turns = tuple(map(self._turn, steps))
        request = steps[0].request if steps else _NO_REQUEST
        asked, question = request.messages if steps else input_of(run), ""
        for message in reversed(asked):
            if message.role == "user":
                question = message.text
                break
        schema = request.output_schema or (variation and variation.output_schema)
        details = (run.error, run.tags.get("file", ""), run if self.keep_runs else None)
        fields = (
            _new(Answer, (run.id, run.status, *_totals(turns), *details)),
            turns,
            question,
            (stored and stored.input) or input_key or messages_key(input_of(run)) or run.id,
            (stored and stored.context) or (run.context.key if run.context else ""),
            run.conversation_id or "",
            run.started_at,
            run.error_type,
            stored,
            self._schema(schema) if schema else None,
            bool(request.tools or (variation and variation.tools)),
            "tools" in (variation.parameters if variation else request.parameters),
            run.shadow,
            run.kind == "replay",
            position,
        )
        return _new(Reading, fields + _ending(run.status, run.error_type, turns))

    def _turn(self, step: ModelStep) -> Turn:
        # A file that holds no timings has zeros there.
        response, latency, cost = step.response, step.duration_ms or None, self._prices.of_step(step)
        if response is None:
            return Turn("", (), "error", latency, cost, None, None)
        output, reasoning = (usage.output, usage.reasoning) if (usage := response.usage) else (None, None)
        calls = tuple(response.tool_calls)
        return _new(Turn, (response.text, calls, response.stop_reason, latency, cost, output, reasoning))

    def _schema(self, schema: JsonObject) -> Schema | None:
        if (key := repr(schema)) not in self._schemas:
            try:
                self._schemas[key] = Schema(schema)
            except InputError:
                self._schemas[key] = None
        return self._schemas[key]


def input_of(run: Run) -> list[Message]:
    """The messages of the run's first request, but for system ones."""
    for step in run.steps:
        if type(step) is ModelStep:
            return [message for message in step.request.messages if message.role not in SYSTEM_ROLES]
    return [*run.input.history, Message("user", run.input.content)] if run.input else []


def messages_key(messages: Sequence[Message]) -> str:
    """Equal for equal messages, whatever their tool call ids; empty for none."""
    parts = []
    for message in messages:
        content, calls = message.content, message.tool_calls
        if not isinstance(content, str):
            content = text_of(content) if all(part.get("type") == "text" for part in content) else canonical(content)
        parts += [message.role, content, canonical([call[:2] for call in calls]) if calls else ""]
    return digest("\0".join(parts)) if parts else ""


def _ending(status: str, error_type: str | None, turns: Sequence[Turn]) -> tuple[str | None, bool]:
    """A reading's `failure` and `refused`."""
    failure, refused = "empty", False
    if turns:
        last = turns[-1]
        refused = last.stop_reason in _FILTERED or refuses(last.text)
        failure = "" if refused or last.calls or last.text.strip() else failure
    if status == "timed_out" or (status == "failed" and error_type != "OutputError"):
        failure = status
    return failure or None, refused


def _totals(
    turns: Sequence[Turn],
) -> tuple[str, tuple[ToolCall, ...], float | None, float | None, int | None, int | None]:
    if len(turns) == 1:
        text, calls, _, latency, cost, output, reasoning = turns[0]
        return text, calls, latency, cost, output, reasoning
    # A call that broke has no usage, and must not hide what the calls before it cost.
    billed = [turn for turn in turns if turn.stop_reason != "error" or turn.output_tokens is not None]
    return (
        "\n\n".join(turn.text for turn in turns if turn.text),
        tuple(call for turn in turns for call in turn.calls),
        _sum([turn.latency_ms for turn in turns if turn.latency_ms]),
        _sum([turn.cost for turn in billed]),
        _sum([turn.output_tokens for turn in billed]),
        _sum([turn.reasoning_tokens for turn in billed]),
    )


def _sum[Number: (int, float)](values: Sequence[Number | None]) -> Number | None:
    known = [value for value in values if value is not None]
    return sum(known) if known and len(known) == len(values) else None
