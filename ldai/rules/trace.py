"""Lays runs out as the turns and tool calls that rules look at."""

from collections.abc import Iterable
from typing import NamedTuple, cast

from ldai.core.messages import Response, ToolCall
from ldai.core.run import ModelStep, Run
from ldai.core.values import JsonObject

_new = tuple.__new__


class Turn(NamedTuple):
    """A model call that was answered. `pair_index` counts a trace's turns, and `step` its run's steps, from 0."""

    pair_index: int
    run: Run
    step: int
    response: Response
    requested_model: str
    parameters: JsonObject

    @property
    def model_step(self) -> ModelStep:
        """Not for a skimmed trace, whose runs have no steps."""
        return cast(ModelStep, self.run.steps[self.step])


class Call(NamedTuple):
    """A tool call. One that no response asked for has the `pair_index` of the next turn."""

    pair_index: int
    run: Run
    step: int
    name: str
    call: ToolCall


class Stretch(NamedTuple):
    """What one rule sees at a time: a whole trace, one session, or the turns of either that match a condition."""

    runs: list[Run]
    turns: list[Turn]
    calls: list[Call]


def sessions_of(runs: Iterable[Run]) -> list[Stretch]:
    """One stretch for each run of a trace."""
    sessions, index = [], 0
    for run in runs:
        turns: list[Turn] = []
        calls: list[Call] = []
        asked = set()
        for position, step in enumerate(run.steps):
            if isinstance(step, ModelStep):
                if (response := step.response) is not None:
                    request = step.request
                    turns.append(_new(Turn, (index, run, position, response, request.model, request.parameters)))
                    for call in response.tool_calls:
                        calls.append(_new(Call, (index, run, position, call.name, call)))
                        asked.add(call.id)
                        asked.add(call.name)
                    index += 1
            # A handler may give its calls no ids, and then only the name ties a step to the call.
            elif (step.call.id or step.call.name) not in asked:
                calls.append(_new(Call, (index, run, position, step.call.name, step.call)))
        sessions.append(_new(Stretch, ([run], turns, calls)))
    return sessions


def joined(stretches: list[Stretch]) -> Stretch:
    if len(stretches) == 1:
        return stretches[0]
    whole = Stretch([], [], [])
    for runs, turns, calls in stretches:
        whole.runs.extend(runs)
        whole.turns.extend(turns)
        whole.calls.extend(calls)
    return whole


def narrowed(stretch: Stretch, turns: list[Turn]) -> Stretch:
    """The stretch with only these turns, and their calls."""
    kept = {turn.pair_index for turn in turns}
    # A call after the last response has no turn of its own, and goes with that response.
    if (last := stretch.turns[-1].pair_index) in kept:
        kept.add(last + 1)
    return Stretch(stretch.runs, turns, [call for call in stretch.calls if call.pair_index in kept])
