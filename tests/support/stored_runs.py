"""Runs as a client makes them, for the tests of the store."""

import time

from ldai.core.context import Context
from ldai.core.ids import child_id, new_id
from ldai.core.messages import Message, Response, ToolCall, Usage
from ldai.core.run import ModelStep, Run, ToolStep
from ldai.core.shadow import Shadow, ShadowLink
from ldai.core.variation import read_input
from ldai.core.variation_format import parse_variation


def variation(key="large", model="gpt-4o", prompt="You help {{name}} with orders.", config="support", **fields):
    value = {"model": {"name": model, "parameters": {"max_tokens": 512}}, "provider": {"name": "openai"}}
    return parse_variation({"_ldMeta": {"variationKey": key}, "instructions": prompt, **value, **fields}, config)


LARGE, SMALL = variation(), variation("small", "gpt-4o-mini")
USAGE = Usage(1000, 100)


def user(key="u1", **attributes):
    return Context(key, {"kind": "user", "key": key, **attributes})


def shadow(timeout_ms=30_000, name="s1"):
    return Shadow(ShadowLink(name, LARGE.key, LARGE.fingerprint, timeout_ms=timeout_ms), SMALL, 1.0)


def served(text="Where is it?", answer="On its way.", *, using=LARGE, usage=USAGE, at=None, variables=None, **fields):
    context = fields.setdefault("context", user())
    given = read_input(text, variables or {"name": "Ada"}, fields.pop("history", ()))
    at = time.time() if at is None else at
    step = ModelStep(using.request(using.render(given, context.attributes)), Response(answer, usage), at, 120.0)
    run = Run(new_id(), "primary", using.config_key, "completed", at, 125.0, (step,), variation=using, input=given)
    return run._replace(**fields)


def finished(primary, answer="Soon.", index=0, **fields):
    """The result of one of a primary's shadows."""
    sampled = primary.shadows[index]
    run = served(primary.input.content, answer, using=sampled.candidate, at=primary.started_at, context=primary.context)
    linked = run._replace(id=child_id(primary.id, sampled.name), kind="shadow", parent_id=primary.id)
    return linked._replace(shadow=sampled.link, **fields)


def agent(turns=2, result="shipped", argument="42", at=None):
    """A run that calls a tool in each turn but the last, and sends the whole conversation every time."""
    run = served(at=at)
    messages, steps = run.steps[0].request.messages, []
    for turn in range(turns):
        call, start = ToolCall("lookup", {"order": argument}, f"call_{turn}"), run.started_at + turn
        steps.append(ModelStep(LARGE.request(messages), Response("", USAGE, (call,), "tool_use"), start, 250.0))
        steps.append(ToolStep(call, f"{result} {turn}", start + 0.25, 750.0))
        messages += (Message("assistant", "", (call,)), Message("tool", f"{result} {turn}", tool_call_id=call.id))
    steps.append(ModelStep(LARGE.request(messages), Response("Done.", USAGE), run.started_at + turns, 500.0))
    return run._replace(steps=tuple(steps), duration_ms=turns * 1000 + 500.0)


def everything(store):
    """The text of every row of every table."""
    tables = ("runs", "marks", "variations", "scores", "spend", "documents")
    return repr([tuple(row) for table in tables for row in store.database.rows(f"SELECT * FROM ldai_{table}")])
