"""A task is a run that has not happened yet. Primaries, shadows, judges and replays are all executed as one."""

from typing import NamedTuple

from ldai.core.context import Context
from ldai.core.messages import Message
from ldai.core.run import Kind, Run, Status, Step, ToolStep
from ldai.core.shadow import Shadow, ShadowLink
from ldai.core.values import EMPTY, JsonObject
from ldai.core.variation import Input, Variation

DEFAULT_MAX_STEPS = 25


class Task(NamedTuple):
    """A rendered request, and who it is for. Fields that a Run has too mean the same.

    `tool_results` answers the tool calls of a shadow or a replay, whose tools never run. `judged` is the event data
    of the run that a judge scores. `traceparent` names the span that this task's span links to.
    """

    id: str
    kind: Kind
    variation: Variation
    messages: tuple[Message, ...]
    input: Input | None = None
    context: Context | None = None
    conversation_id: str | None = None
    graph_key: str | None = None
    parent_id: str | None = None
    shadow: ShadowLink | None = None
    private: tuple[str, ...] = ()
    tool_results: tuple[ToolStep, ...] = ()
    judged: JsonObject | None = None
    max_steps: int = DEFAULT_MAX_STEPS
    traceparent: str | None = None

    def as_run(
        self,
        status: Status,
        started_at: float,
        duration_ms: float = 0.0,
        steps: tuple[Step, ...] = (),
        error: str | None = None,
        error_type: str | None = None,
        shadows: tuple[Shadow, ...] = (),
    ) -> Run:
        run_id, kind, variation, _, given, context, conversation_id, graph_key, parent_id, link, private = self[:11]
        return tuple.__new__(
            Run,
            (
                *(run_id, kind, variation.config_key, status, started_at, duration_ms, steps, error, error_type),
                *(variation, given, context, conversation_id, graph_key, parent_id, link, shadows, private),
                *(None, EMPTY, None, False, True),
            ),
        )
