"""Small runs for the tests of rules."""

import random

from ldai.core.ids import new_id
from ldai.core.messages import Message, Request, Response, ToolCall, Usage
from ldai.core.run import ModelStep, Run, ToolStep


def agent_run(*calls, answer="Done.", question="Help me.", task="support", at=1_767_225_600.0, model="m-1", **fields):
    """A run with one turn for each call, given as a name or as (name, arguments, result), and then the answer."""
    messages, steps = (Message("user", question),), []
    for number, given in enumerate(calls):
        name, arguments, result = (given, {"n": number}, "ok") if isinstance(given, str) else given
        call = ToolCall(name, arguments, f"c{number}")
        steps += [
            ModelStep(Request("m", messages), Response("", Usage(10, 5), (call,), "tool_use", model), at, 5),
            ToolStep(call, result, at),
        ]
        messages += (Message("assistant", "", (call,)), Message("tool", result, (), call.id))
    steps.append(ModelStep(Request("m", messages), Response(answer, Usage(10, 5), (), "end_turn", model), at, 5))
    return Run(new_id(), "recorded", task, "completed", at, steps=tuple(steps))._replace(**fields)


def refund_calls(number):
    order, card = f"A{number:04}X", f"card_{number}7"
    return [
        ("find_order", {"order": order}, f'{{"order": "{order}", "card": "{card}", "total": {number + 20}}}'),
        ("refund", {"card": card, "amount": number + 20}, f"refund R{number}99 sent"),
        ("notify", {"text": f"refund R{number}99"}, "ok"),
    ]


def refund_run(number, calls=None, answer=None, **fields):
    """A healthy run of a refund agent, unless other calls or another answer are given."""
    answer = f"Your refund is on its way.\n- Reference R{number}99" if answer is None else answer
    fields = {"question": f"Refund order A{number:04}X.", "at": 1_767_225_600.0 + number, **fields}
    return agent_run(*(refund_calls(number) if calls is None else calls), answer=answer, **fields)


MODELS = {
    "steady": lambda chance: "same",
    "rare slips": lambda chance: str(chance.random()) if chance.random() < 0.03 else "same",
    "one-offs": lambda chance: str(chance.random()) if chance.random() < 0.3 else "same",
    "three wordings": lambda chance: chance.choice("abc"),
}


def traffic(answer, runs=200, inputs=10, seed=0, **settings):
    """One run a second. `answer` and each setting are functions of the chance, the time and the input."""
    chance, made = random.Random(seed), []
    for at in range(runs):
        given = (chance, at, chance.randrange(inputs))
        fields = {name: setting(*given) for name, setting in settings.items()}
        made.append(agent_run(question=f"q{given[2]}", answer=answer(*given), at=float(at), **fields))
    return made
