"""A run is one request to a model or an agent. Its steps are the model calls and tool calls that it took."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple, get_args

from ldai.core.context import Context
from ldai.core.ids import child_id
from ldai.core.messages import Request, Response, ToolCall, Usage, total_usage
from ldai.core.shadow import Shadow, ShadowLink
from ldai.core.values import EMPTY
from ldai.core.variation import Input, Variation

Fate = Literal["completed", "failed", "timed_out", "diverged", "dropped", "cancelled", "paused", "over_budget", "lost"]
FATES: tuple[Fate, ...] = get_args(Fate)

Status = Fate | Literal["abandoned", "pending"]
"""A fate; or `abandoned` for a stream that its reader left; or `pending` for a shadow that has not ended yet."""

Kind = Literal["primary", "shadow", "judge", "replay", "recorded"]
SERVED_KINDS = ("primary", "recorded")
"""The runs whose answers users saw."""

REDACTED = "[REDACTED:"
"""How the mark starts that stands in for a secret."""


class ModelStep(NamedTuple):
    """One call to a model. Times are epoch seconds; `duration_ms` is the time spent waiting on the model.

    A call that broke midway has an `error`, and a `response` with what had arrived. `cost` is in USD: the store
    fills it in, and None means unpriced.
    """

    request: Request
    response: Response | None
    started_at: float
    duration_ms: float
    error: str | None = None
    first_token_ms: float | None = None
    cost: float | None = None


class ToolStep(NamedTuple):
    """One call to a tool. `result` is the text that the model got back, or None if the call was never answered."""

    call: ToolCall
    result: str | None
    started_at: float
    duration_ms: float = 0.0
    is_error: bool = False


Step = ModelStep | ToolStep


class Fingerprints(NamedTuple):
    """Hashes taken before redaction, keyed per store. Each is empty where the run has no such thing.

    `input` covers the first request's messages but for system ones, so it survives a change of model or prompt.
    `prompt` covers that whole request. `output` ignores case, spacing, JSON key order and tool call ids.
    `tools` covers the tool calls and their arguments.
    """

    input: str = ""
    prompt: str = ""
    output: str = ""
    context: str = ""
    tools: str = ""


class Run(NamedTuple):
    """One request, from start to end.

    `task_type` is the config's key, or the label given to a recording. `parent_id` is the primary of a shadow, the
    judged run of a judge, or the original of a replay. `shadows` lists those sampled for a primary. `private` holds
    private values that a task from another process has in its messages. `redacted` says that stored text was
    changed, and `captured` is false where the prompts were not kept. `tags` and `trace_id` are the application's.
    """

    id: str
    kind: Kind
    task_type: str
    status: Status
    started_at: float
    duration_ms: float = 0.0
    steps: tuple[Step, ...] = ()
    error: str | None = None
    error_type: str | None = None
    variation: Variation | None = None
    input: Input | None = None
    context: Context | None = None
    conversation_id: str | None = None
    graph_key: str | None = None
    parent_id: str | None = None
    shadow: ShadowLink | None = None
    shadows: tuple[Shadow, ...] = ()
    private: tuple[str, ...] = ()
    trace_id: str | None = None
    tags: Mapping[str, str] = EMPTY
    fingerprints: Fingerprints | None = None
    redacted: bool = False
    captured: bool = True

    @property
    def model_steps(self) -> list[ModelStep]:
        return [step for step in self.steps if type(step) is ModelStep]

    @property
    def tool_steps(self) -> list[ToolStep]:
        return [step for step in self.steps if type(step) is ToolStep]

    @property
    def response(self) -> Response | None:
        """What the last model call answered."""
        for step in reversed(self.steps):
            if type(step) is ModelStep:
                return step.response
        return None

    @property
    def output(self) -> str:
        return response.text if (response := self.response) else ""

    @property
    def usage(self) -> Usage | None:
        if len(self.steps) == 1 and type(step := self.steps[0]) is ModelStep:
            return step.response.usage if step.response else None
        return total_usage(step.response.usage for step in self.model_steps if step.response)

    @property
    def latency_ms(self) -> float:
        """The time spent waiting on the model: no tool, queue or stream-reader time."""
        return sum(step.duration_ms for step in self.model_steps)

    def shadow_run(self, shadow: Shadow, status: Status, error: str | None = None) -> Run:
        """One of this primary's shadows as a run without steps: pending, or ended before it began."""
        return Run(
            child_id(self.id, shadow.name),
            "shadow",
            self.task_type,
            status,
            self.started_at,
            error=error,
            variation=shadow.candidate,
            context=self.context,
            conversation_id=self.conversation_id,
            parent_id=self.id,
            shadow=shadow.link,
        )

    def pending_shadows(self) -> Iterator[Run]:
        return (self.shadow_run(shadow, "pending") for shadow in self.shadows)


class Score(NamedTuple):
    """A number about a run, where more is better.

    A judge's is from 0 to 1 and is named after the judge config; feedback is 1, 0 or the user's own number.
    """

    run_id: str
    source: Literal["judge", "feedback", "outside"]
    name: str
    value: float
    reasoning: str = ""
    created_at: float = 0.0
