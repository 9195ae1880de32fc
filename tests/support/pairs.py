"""Small runs and pairs of them, for the tests of comparisons."""

from ldai.compare import api
from ldai.core.context import Context
from ldai.core.ids import new_id
from ldai.core.messages import Message, Request, Response, ToolCall, Usage
from ldai.core.run import ModelStep, Run


def step(question="Where is it?", answer="On its way.", *, calls=(), ms=100.0, tokens=10, cost=0.001, **fields):
    """`answer=None` is a call that broke. `calls` holds tool names, or ToolCall values."""
    asked = (Message("system", fields.pop("system", "Help.")), *fields.pop("history", ()), Message("user", question))
    request = Request(fields.pop("model", "large"), asked, output_schema=fields.pop("schema", None))
    if answer is None:
        return ModelStep(request, None, 0.0, ms, "overloaded")
    calls = tuple(ToolCall(call) if isinstance(call, str) else call for call in calls)
    usage = None if tokens is None else Usage(100, tokens, reasoning=fields.pop("reasoning", 0))
    stop_reason = fields.pop("stop_reason", "tool_use" if calls else "end_turn")
    assert not fields, fields
    return ModelStep(request, Response(answer, usage, calls, stop_reason), 0.0, ms, cost=cost)


def run_of(*steps, user=None, **fields):
    failed = steps and steps[-1].error
    whole = Run(
        new_id(), "recorded", "shop", "failed" if failed else "completed", 0.0, steps=steps, error=failed or None
    )
    return whole._replace(context=user and Context(user, {}), **fields)


def run(question="Where is it?", answer="On its way.", **fields):
    of_run = {name: fields.pop(name) for name in list(fields) if name in (*Run._fields, "user")}
    return run_of(step(question, answer, **fields), **of_run)


def pairs(count, baseline=None, candidate=None):
    """Equal pairs on distinct inputs. Each side's changes are a mapping, or a function of the pair's number."""

    def side(number, changes):
        usual = {"question": f"Where is order {number}?", "answer": f"Order {number} is on its way."}
        return run(**{**usual, **((changes(number) if callable(changes) else changes) or {})})

    return [(side(number, baseline), side(number, candidate)) for number in range(count)]


def reworded(number):
    return {"answer": f"Your order {number} is on the way."}


def compare(given, **options):
    return api.compare(given, **{"semantic": "lexical", **options})


def diff(baseline, candidate, **options):
    return api.diff(baseline, candidate, **{"semantic": "lexical", **options})


def harms_of(baseline, candidate):
    return api.harms([(baseline, candidate)])[0]
