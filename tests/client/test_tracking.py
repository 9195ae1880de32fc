import asyncio

import openai
import pytest

import ldai
from examples.demo.simulated_model import SimulatedModel
from ldai import Response, ToolCall, Usage
from tests.support.faces import USER, fates, names


def test_a_request_is_rendered_without_running(sandbox):
    sandbox.serve("bot", instructions="Help {{name}}.", shadows={"small": {}})
    request = sandbox.client(handlers={}).config("bot", USER).request("Hi", {"name": "Ada"})
    assert [message.content for message in request.messages] == ["Help Ada.", "Hi"]
    assert sandbox.events() == []


def test_your_own_sdk_call_is_tracked_and_shadowed(sandbox):
    sandbox.serve("bot", shadows={"small": {}})
    client = sandbox.client()
    with SimulatedModel(delay=0) as model, client.config("bot", USER).track("Hi") as call:
        sdk = openai.OpenAI(base_url=model.base_url, api_key="none")
        messages = [{"role": message.role, "content": message.content} for message in call.request.messages]
        call.record(answer := sdk.chat.completions.create(model=call.request.model, messages=messages))
    assert call.result.output == answer.choices[0].message.content
    assert [event.value for event in sandbox.events("tokens:total", shadow=False)] == [answer.usage.total_tokens]
    assert fates(client) == {"completed": 1}


def test_your_own_stream_and_tool_loop_are_tracked(sandbox):
    with sandbox.client().config("bot", USER).track("Hi") as call:
        call.record(Response(usage=Usage(1, 1), tool_calls=[asked := ToolCall("lookup", {"order": 1}, "c1")]))
        call.tool(asked, {"state": "sent"})
        call.chunk("Se")
        call.chunk("nt.")
        call.record(Response(usage=Usage(2, 2)))
    assert (call.result.output, call.result.usage.total, len(call.result.run.steps)) == ("Sent.", 6, 3)
    assert {"tool_call", "tokens:ttf", "generation:success"} <= set(names(sandbox.events()))


def test_an_exception_in_the_block_is_tracked_as_an_error(sandbox):
    with pytest.raises(KeyError), sandbox.client().config("bot", USER).track("Hi") as call:
        with pytest.raises(ldai.InputError, match="after its"):
            _ = call.result
        raise KeyError
    assert names(sandbox.events()) == ["duration:total", "generation:error"]


def test_shadows_of_a_tracked_call_stay_on_the_loop_of_their_client(sandbox):
    loops = []

    async def handler(request):
        loops.append(asyncio.get_running_loop())
        return "Hello"

    async def main():
        async with sandbox.async_client(handlers=handler) as client:
            with client.config("bot", USER).track("Hi") as call:
                call.chunk("Hello")
        assert (loops, call.result.output) == ([asyncio.get_running_loop()], "Hello")

    sandbox.serve("bot", shadows={"small": {}})
    asyncio.run(main())


@pytest.mark.parametrize(
    "asked",
    [
        ToolCall("lookup", '{"order": 1}', "c1"),
        openai.types.chat.ChatCompletionMessageFunctionToolCall(
            id="c1", type="function", function={"name": "lookup", "arguments": '{"order": 1}'}
        ),
        {"type": "function_call", "id": "item", "call_id": "c1", "name": "lookup", "arguments": '{"order": 1}'},
        {"type": "tool_use", "id": "c1", "name": "lookup", "input": {"order": 1}},
    ],
)
def test_your_own_tool_call_is_replayed_in_whatever_form_the_sdk_gave_it(sandbox, asked):
    sandbox.serve("bot", tools={"lookup": {}}, shadows={"small": {}})
    sandbox.script.answer("small", parsed := ToolCall("lookup", {"order": 1}, "c1"), "Sent.")
    client = sandbox.client(shadow_tools="replay")
    with client.config("bot", USER).track("Hi") as call:
        call.record(Response(tool_calls=[asked]))
        call.tool(asked, "sent")
        call.record("Sent.")
    sandbox.wait()
    assert (call.result.run.tool_steps[0].call, fates(client)) == (parsed, {"completed": 1})
