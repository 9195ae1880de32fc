"""The tasks that replay one recorded run, one after another, and the run that they add up to."""

from collections.abc import Generator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from ldai.core.errors import StepLimitError
from ldai.core.ids import child_id
from ldai.core.messages import Message, ToolCall
from ldai.core.run import ModelStep, Run, Step, ToolStep
from ldai.core.task import Task
from ldai.core.values import canonical
from ldai.experiments.configs import Config
from ldai.experiments.rendering import Renderer
from ldai.experiments.stand_ins import StandIns

STUB_RESULT = '{"status": "ok", "note": "a placeholder: the tool was not run"}'


class Walk(NamedTuple):
    """How a replay goes through a recorded tool loop.

    In `lock_step` every recorded request is sent again; otherwise the candidate drives. `novel` answers a call that the
    recording lacks: not at all, with a placeholder, or with the result of that tool's most similar call.
    `stub_all` treats every call so.
    """

    lock_step: bool = False
    novel: Literal["strict", "stub", "fuzzy"] = "strict"
    stub_all: bool = False
    max_turns: int = 32


class Order(NamedTuple):
    """One replay to make. `name` tells it from others of the same run and config. The first `keep` turns stay."""

    recorded: Run
    config: Config
    name: str = ""
    keep: int = 0


def rerun(order: Order, walk: Walk, renderer: Renderer) -> Generator[Task, Run, Run]:
    """Yields each task and is sent its run. Returns the whole replay, which stops at a task that does not complete."""
    recorded, config, name, keep = order
    run_id = child_id(recorded.id, f"replay/{config.fingerprint}/{name}")
    places = [index for index, step in enumerate(recorded.steps) if isinstance(step, ModelStep)]
    steps = list(recorded.steps[: places[keep]]) if keep else []
    ran, stand_ins = None, StandIns(recorded)
    for stretch in _stretches(recorded, places[keep:], walk.lock_step):
        turns = [step for step in stretch if isinstance(step, ModelStep)]
        request, last = turns[0].request, turns[-1].response
        ends_asking = bool(last and last.tool_calls) and walk.novel == "strict"
        # Where the recording stops at a tool call so does the replay, or it would have a turn more to be judged on.
        answered = stretch[: stretch.index(turns[-1])] if ends_asking else recorded.steps
        results = () if walk.stub_all else stand_ins.results([s for s in answered if isinstance(s, ToolStep)])
        variation = renderer.variation(config, recorded, request)
        messages = stand_ins.messages(renderer.messages(config, recorded, request))
        limit = 1 if walk.lock_step else walk.max_turns
        task = Task(run_id, "replay", variation, messages, parent_id=recorded.id, tool_results=results, max_steps=limit)
        ran = yield from _drive(task, walk)
        if ran.status == "diverged" and ends_asking and len(ran.model_steps) >= len(turns):
            ran = ran._replace(status="completed")
        steps += ran.steps
        if ran.status != "completed":
            break
    assert ran is not None, "an order keeps fewer turns than were recorded"
    return ran._replace(
        steps=tuple(steps),
        task_type=recorded.task_type,
        started_at=steps[0].started_at if steps else ran.started_at,
        duration_ms=sum(step.duration_ms for step in steps),
        conversation_id=recorded.conversation_id,
        tags=recorded.tags,
    )


def _stretches(run: Run, places: Sequence[int], lock_step: bool) -> list[tuple[Step, ...]]:
    """The steps, cut at each request that does more than bring tool results. A call that was retried is left out."""
    asked = [(place, step) for place in places if isinstance(step := run.steps[place], ModelStep)]
    asked = [(place, step) for place, step in asked if not step.error or place == places[-1]]
    starts = [
        place
        for number, (place, step) in enumerate(asked)
        if lock_step or not number or step.request.messages[-1].role != "tool"
    ]
    return [run.steps[start:stop] for start, stop in pairwise([*starts, len(run.steps)])]


def _drive(task: Task, walk: Walk) -> Generator[Task, Run, Run]:
    """Run a task, and go on past each call that the recording lacks if the walk has an answer for those."""
    steps: list[Step] = []
    while (ran := (yield task)).status == "diverged" and walk.novel != "strict":
        turns = ran.model_steps
        request, response = turns[-1].request, turns[-1].response
        assert response is not None, "a run diverges at a call that it made"
        asked = len(response.tool_calls)
        answers = [
            step if step.result is not None else step._replace(result=_made_up(step.call, task.tool_results, walk))
            for step in ran.tool_steps[-asked:]
        ]
        steps += [*ran.steps[:-asked], *answers]
        said = Message("assistant", response.text, tuple(response.tool_calls), native=response.native)
        told = [Message("tool", s.result or "", (), s.call.id, s.call.name, s.is_error) for s in answers]
        task = task._replace(messages=(*request.messages, said, *told), max_steps=task.max_steps - len(turns))
    # With one step to go, the engine takes a tool call for the answer.
    if steps and ran.status == "completed" and ran.response and ran.response.tool_calls:
        error = f"It still asked for tools after {walk.max_turns} model calls (--max-turns)."
        ran = ran._replace(status="failed", error=error, error_type=StepLimitError.__name__)
    return ran._replace(steps=(*steps, *ran.steps))


def _made_up(call: ToolCall, recorded: Sequence[ToolStep], walk: Walk) -> str:
    def parts(other: ToolCall) -> set[str]:
        arguments = other.arguments if isinstance(other.arguments, dict) else {}
        return {*arguments, *map(canonical, arguments.items())}

    same_tool = [step for step in recorded if step.call.name == call.name and step.result is not None]
    if walk.novel != "fuzzy" or not same_tool:
        return STUB_RESULT
    return max(same_tool, key=lambda step: len(parts(step.call) & parts(call))).result or ""
