"""Background work that has been decided on. Its task is rendered later, off the caller's thread."""

from time import time
from typing import NamedTuple

from ldai.core.ids import child_id
from ldai.core.run import Run, Status, ToolStep
from ldai.core.shadow import Shadow
from ldai.core.task import Task
from ldai.core.values import EMPTY, JsonObject
from ldai.core.variation import Input, Variation
from ldai.engine.judging import judge_id, judge_task


class ShadowOrder(NamedTuple):
    """One shadow of a primary's task."""

    primary: Task
    shadow: Shadow
    traceparent: str | None
    tool_results: tuple[ToolStep, ...]
    max_steps: int

    @property
    def timeout_ms(self) -> float:
        return self.shadow.link.timeout_ms

    def task(self) -> Task:
        primary, (link, candidate, _) = self.primary, self.shadow
        context = primary.context
        return Task(
            child_id(primary.id, self.shadow.name),
            "shadow",
            candidate,
            candidate.render(primary.input or Input(), context.attributes if context else EMPTY),
            primary.input,
            context,
            primary.conversation_id,
            parent_id=primary.id,
            shadow=link,
            tool_results=self.tool_results,
            max_steps=self.max_steps,
            traceparent=self.traceparent,
        )

    def unstarted(self, status: Status, error: str | None) -> Run:
        return self.primary.as_run("pending", time()).shadow_run(self.shadow, status, error)


class JudgeOrder(NamedTuple):
    """One judge of a finished run. `judged` is that run's event data."""

    judge: Variation
    run: Run
    judged: JsonObject
    traceparent: str | None
    timeout_ms: float

    def task(self) -> Task:
        return judge_task(self.judge, self.run)._replace(judged=self.judged, traceparent=self.traceparent)

    def unstarted(self, status: Status, error: str | None) -> Run:
        judge, run = self.judge, self.run
        task = Task(judge_id(run.id, judge.config_key), "judge", judge, (), context=run.context, parent_id=run.id)
        return task.as_run(status, time(), error=error)


class GivenOrder(NamedTuple):
    """A task that came from a queue or from another process."""

    given: Task
    timeout_ms: float

    def task(self) -> Task:
        return self.given

    def unstarted(self, status: Status, error: str | None) -> Run:
        return self.given.as_run(status, time(), error=error)


Order = ShadowOrder | JudgeOrder | GivenOrder
