"""Runs one step of a recorded run again, with another input or model."""

import os
from typing import Any, NamedTuple, Unpack

from ldai.core.errors import InputError
from ldai.core.messages import Message
from ldai.core.redaction import default_redactor
from ldai.core.run import ModelStep, Run
from ldai.experiments.backends import NoAnswerError
from ldai.experiments.configs import Config
from ldai.experiments.options import Options
from ldai.experiments.rendering import AS_RECORDED
from ldai.experiments.replayer import Replayer
from ldai.experiments.rerun import Order, Walk
from ldai.experiments.setup import Setup
from ldai.experiments.traffic import open_store, read_traces, why_not_replayable


class Swap(NamedTuple):
    """A step before and after, both redacted and priced. `before` is a rerun where the input needed stand-ins."""

    run_id: str
    step: int
    before: ModelStep
    after: ModelStep
    notes: tuple[str, ...]

    @property
    def cost_delta(self) -> float | None:
        return None if self.before.cost is None or self.after.cost is None else self.after.cost - self.before.cost

    @property
    def latency_delta_ms(self) -> float:
        return self.after.duration_ms - self.before.duration_ms


def swap_step(
    run: str | os.PathLike[str] | Run,
    step: int,
    *,
    with_input: str | None = None,
    with_model: str | None = None,
    **options: Unpack[Options],
) -> Swap:
    """`run` is the start of a stored run's id, or an .agentlog file. Steps count from 1, tool calls included.

    `with_input` takes the place of the step's last user message.
    """
    whole, recorded = _find(run, step, options.get("store"))
    original = whole._replace(steps=(recorded,))
    if why := why_not_replayable(original):
        raise InputError(f"Step {step} cannot be replayed: {why}.")
    messages = list(recorded.request.messages)
    if with_input is not None:
        last = max((index for index, message in enumerate(messages) if message.role == "user"), default=len(messages))
        messages[last : last + 1] = [Message("user", with_input)]
    changed = whole._replace(steps=(recorded._replace(request=recorded.request._replace(messages=tuple(messages))),))
    config = Config(with_model, {"model": with_model}, sections=frozenset({"model"})) if with_model else AS_RECORDED
    orders, notes = [Order(changed, config)], []
    with Setup(options | {"resume": None}, "live") as setup:
        if setup.backend is None:
            raise InputError("--swap-step calls a model, so it needs a live back end.")
        with Replayer(setup, "swap", Walk(lock_step=True)) as replayer:
            if replayer.needs_stand_ins(orders[0]):
                orders.append(Order(original, AS_RECORDED, "baseline"))
                notes.append("The input was redacted: it got stand-ins, and the original step was rerun with them.")
            made = replayer.run(orders)
    steps = []
    for side in (*made, default_redactor().run(original))[:2]:
        if side is None:
            raise NoAnswerError("The step was not run: it was interrupted, or would cost more than --max-cost.")
        steps.append(side.model_steps[0]._replace(cost=setup.prices.of_step(side.model_steps[0])))
    return Swap(whole.id, step, steps[1], steps[0], tuple(notes))


def _find(source: str | os.PathLike[str] | Run, number: int, store: Any) -> tuple[Run, ModelStep]:
    if isinstance(source, Run) or os.path.exists(source) or str(source).endswith(".agentlog"):
        runs = read_traces([source])
    else:
        with open_store(store) as opened:
            runs = [opened.get(str(source))]
    steps = dict(enumerate(((run, step) for run in runs for step in run.steps), 1))
    run, step = steps.get(number, (None, None))
    if run and isinstance(step, ModelStep):
        return run, step
    calls = [str(at) for at, (_, other) in steps.items() if isinstance(other, ModelStep)]
    cause = "is a tool call, and a replay never runs a tool" if step else "does not exist"
    raise InputError(f"Step {number} {cause}. The model calls are steps: {', '.join(calls[:30]) or 'none'}.")
