"""Recordings, config files and scripted models for the tests of replay and bisect."""

import json

from ldai import Message, ModelStep, Request, Response, Run, Tool, ToolCall, ToolStep, Usage
from ldai.store.agentlog import write_runs

REFUSAL = "I can't help with that."
PROMPT = "You are a support agent."
USAGE = Usage(1_000, 100)
LOOKUP = Tool("lookup", "Find an order.", {"type": "object"})


def answer_to(question):
    return f"About {question} All is well."


def step(messages, response, tools=()):
    return ModelStep(Request("gpt-4o", tuple(messages), {"temperature": 0.2}, tools), response, 1.7e9, 200.0)


def run_of(name, *steps, **fields):
    return Run(f"run-{name}", "recorded", "bot", "completed", 1.7e9, 200.0, steps, **fields)


def exchange(question, answer=None, system=PROMPT, **fields):
    response = Response(answer or answer_to(question), USAGE, (), "end_turn")
    return run_of(question, step([Message("system", system), Message("user", question)], response), **fields)


def exchanges(count, **fields):
    return [exchange(f"order {number}?", **fields) for number in range(count)]


def tool_loop(order="A1", result="shipped"):
    call = ToolCall("lookup", {"id": order}, "call_1")
    asked = [Message("system", PROMPT), Message("user", f"Where is {order}?")]
    told = [*asked, Message("assistant", "", (call,)), Message("tool", result, (), call.id, call.name)]
    return run_of(
        order,
        step(asked, Response("", USAGE, (call,), "tool_use"), (LOOKUP,)),
        ToolStep(call, result, 1.7e9),
        step(told, Response(f"It is {result}.", USAGE, (), "end_turn"), (LOOKUP,)),
    )


def written(path, runs):
    path.parent.mkdir(exist_ok=True)
    write_runs(path, runs)
    return path


def config_file(path, **fields):
    if "system" in fields:
        fields["prompt"] = {"system": fields.pop("system")}
    path.write_text(json.dumps(fields, indent=2))
    return path


def system_of(request):
    return "\n".join(message.text for message in request.messages if message.role == "system")


def question_of(request):
    return next(message.text for message in reversed(request.messages) if message.role == "user")


class Model:
    """Keeps its requests. It gives the recorded answer, unless `script` returns another."""

    def __init__(self, script=lambda request: None):
        self.script, self.requests = script, []

    def __call__(self, request):
        self.requests.append(request)
        said = self.script(request)
        if isinstance(said, Response):
            return said
        return Response(answer_to(question_of(request)) if said is None else said, USAGE, (), "end_turn")


def refusing(when):
    return Model(lambda request: REFUSAL if when(request) else None)


def refuses_when_curt(request):
    """A handler for the command line."""
    return refusing(lambda request: "curt" in system_of(request))(request)
