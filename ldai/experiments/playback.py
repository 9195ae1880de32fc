"""shadow-diff's `mock` and `positional` back ends: the candidate's requests, with answers that are recorded already."""

from collections.abc import Sequence

from ldai.core.errors import InputError
from ldai.core.ids import child_id
from ldai.core.redaction import default_redactor
from ldai.core.run import ModelStep, Run, Step
from ldai.experiments.rendering import Renderer
from ldai.experiments.rerun import Order


def playback(orders: Sequence[Order], reference: Sequence[Run] | None) -> tuple[Run, ...]:
    """Each turn gets the answer at its position in `reference`, or without one its own."""
    own = [step for order in orders for step in order.recorded.model_steps]
    answers = own if reference is None else [step for run in reference for step in run.model_steps]
    if len(answers) < len(own):
        raise InputError(f"--reference holds {len(answers):,} answers, and the baseline needs {len(own):,}.")
    renderer, given, runs = Renderer(), iter(answers), []
    for recorded, config, _, keep in orders:
        steps: list[Step] = []
        turn = 0
        for step in recorded.steps:
            if isinstance(step, ModelStep):
                answer, turn = next(given), turn + 1
                if turn > keep:
                    variation = renderer.variation(config, recorded, step.request)
                    step = answer._replace(request=variation.request(renderer.messages(config, recorded, step.request)))
            elif reference is not None and turn > keep:
                continue
            steps.append(step)
        made = Run(child_id(recorded.id, "playback"), "replay", recorded.task_type, "completed", recorded.started_at)
        status = recorded.status if reference is None else "completed"
        made = made._replace(status=status, steps=tuple(steps), parent_id=recorded.id, tags=recorded.tags)
        runs.append(default_redactor().run(made))
    return tuple(runs)
