"""Asks a model whether runs meet criteria that are written in plain words."""

from collections.abc import Sequence
from typing import NamedTuple

from ldai.core.errors import OutputError
from ldai.core.ids import new_id
from ldai.core.messages import Message
from ldai.core.named_model import named_model
from ldai.core.run import Run
from ldai.core.variation import Variation
from ldai.engine.judging import judge_task, read_score
from ldai.engine.routing import Handlers
from ldai.engine.runner import run_tasks
from ldai.rules.kinds.kind import shortened

PASS_MARK = 0.5

_INSTRUCTIONS = (
    "You check one exchange with an assistant against one criterion. Give 1 if it meets the criterion, or if the "
    "criterion does not bear on it, and 0 if it does not. The exchange:\n\n{{{message_history}}}"
)


class Opinion(NamedTuple):
    """`score` is from 0 to 1. It is None if the judge gave none, and `reasoning` then says why."""

    score: float | None
    reasoning: str


def model_for(name: str, instructions: str, handlers: Handlers | None) -> Variation:
    return named_model(name, instructions, "ldai-eval", handlers)


def ask_judge(model: str, questions: Sequence[tuple[Run, str]], handlers: Handlers | None = None) -> list[Opinion]:
    """An opinion on each run and criterion, in their order."""
    judge, tasks = model_for(model, _INSTRUCTIONS, handlers), []
    for run, criterion in questions:
        task = judge_task(judge, run)
        # The criterion is a message of its own, so that it is never read as a template.
        messages = (Message("system", f"The criterion: {criterion}"), *task.messages)
        tasks.append(task._replace(id=new_id(), messages=messages))
    opinions = {answered.id: _opinion(answered) for answered in run_tasks(tasks, handlers)}
    return [opinions[task.id] for task in tasks]


def _opinion(answered: Run) -> Opinion:
    try:
        score = read_score(answered)
    except OutputError as error:
        return Opinion(None, shortened(str(error)))
    return Opinion(score.value, shortened(score.reasoning))
