import threading

import anyio
import pytest

import ldai
from ldai import Response, ToolCall, Usage
from tests.support.faces import USER, every_face, names, serve

SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
TOOLS = {"lookup": {"description": "Find an order.", "parameters": SCHEMA}}


def lookup(order):
    return {"order": order, "state": "sent"}


async def async_lookup(order):
    await anyio.sleep(0)
    return lookup(order)


@every_face
@pytest.mark.parametrize("function", [lookup, async_lookup])
def test_a_tool_runs_and_its_result_goes_back_to_the_model(sandbox, face, function):
    sandbox.serve("bot", tools=TOOLS, mode="agent")
    asking = Response("Wait.", Usage(10, 1), [ToolCall("lookup", '{"order": 7}', "c1")])
    sandbox.script.answer("served", asking, Response("Sent.", Usage(20, 2)))
    result = serve(sandbox, face, "Where?", config={"tools": {"lookup": function}})
    first, second = sandbox.script.requests
    assert (first.mode, first.tools[0].name, first.tools[0].parameters) == ("agent", "lookup", SCHEMA)
    asked, told = second.messages[-2:]
    assert (asked.content, asked.tool_calls[0].arguments) == ("Wait.", {"order": 7})
    assert (told.role, told.tool_call_id, told.content) == ("tool", "c1", '{"order":7,"state":"sent"}')
    assert (result.output, result.usage.total, len(result.run.steps)) == ("Sent.", 33, 3)
    assert [name for name in names(sandbox.events()) if name != "tokens:ttf"] == [
        *("tool_call", "duration:total", "generation:success", "tokens:total", "tokens:input", "tokens:output")
    ]
    assert sandbox.events("tool_call")[0].data["toolKey"] == "lookup"


@every_face
def test_calls_of_one_answer_run_together_and_answer_in_order(sandbox, face):
    barrier = threading.Barrier(3, timeout=20)
    sandbox.serve("bot", tools=TOOLS)
    sandbox.script.answer("served", Response(tool_calls=[ToolCall("lookup", {"order": n}) for n in range(3)]), "Done.")
    serve(sandbox, face, client={"tools": {"lookup": lambda order: (barrier.wait(), order)[1]}})
    assert [message.content for message in sandbox.script.requests[1].messages[-3:]] == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (ToolCall("delete_all"), 'there is no tool "delete_all"'),
        (ToolCall("lookup", {"order": "seven"}), "invalid arguments at /order"),
        (ToolCall("lookup", '{"order": '), "not a JSON object"),
        (ToolCall("unbound"), "not available"),
        (ToolCall("broken"), "ZeroDivisionError"),
    ],
)
def test_a_call_that_cannot_run_is_an_error_for_the_model(sandbox, call, told):
    ran = []
    sandbox.serve("bot", tools={**TOOLS, "unbound": {}, "broken": {}})
    sandbox.script.answer("served", call, "Sorry.")
    tools = {"delete_all": lambda: ran.append(1), "lookup": lambda order: ran.append(order), "broken": lambda: 1 / 0}
    assert sandbox.client(tools=tools).config("bot", USER).invoke().output == "Sorry."
    last = sandbox.script.requests[1].messages[-1]
    assert (told in last.content, last.is_error, ran) == (True, True, [])


def test_an_agent_that_never_stops_hits_the_step_limit(sandbox):
    sandbox.serve("bot", tools=TOOLS)
    sandbox.script.answer("served", ToolCall("lookup", {"order": 1}))
    with pytest.raises(ldai.StepLimitError, match="after 3 model calls"):
        sandbox.client(tools={"lookup": lookup}).config("bot", USER, max_steps=3).invoke()
    assert (len(sandbox.script.requests), len(sandbox.events("generation:error"))) == (3, 1)


def test_with_no_functions_the_calls_are_the_answer(sandbox):
    sandbox.serve("bot", tools=TOOLS, shadows={"small": {}})
    sandbox.script.answer("*", ToolCall("lookup", {"order": 1}))
    client = sandbox.client(shadow_tools="replay")
    assert client.config("bot", USER).invoke().tool_calls[0].arguments == {"order": 1}
    sandbox.wait()
    assert client.stats().shadows["completed"] == 1
