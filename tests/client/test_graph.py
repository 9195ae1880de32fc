import anyio
import pytest

import ldai
from ldai import Response, ToolCall, Usage
from tests.support.faces import USER, names

FORK = {"triage": [{"key": "billing", "description": "Invoices"}, "ship.ping"]}


def desk(sandbox, edges, **fields):
    def node(key):
        variation = {"provider": "OpenAI", "model": "m", "mode": "agent", "instructions": key, **fields}
        return {"variations": {key: variation}, "shadows": [{"variation": key, "rate": 1}]}

    configs = {key: node(key) for key in ("triage", "billing", "ship.ping")}
    sandbox.load({"configs": configs, "graphs": {"desk": {"root": "triage", "edges": edges}}})


def test_the_model_picks_a_handoff_and_the_graph_is_tracked(sandbox):
    desk(sandbox, FORK)
    sandbox.script.answer("triage", Response("A parcel.", Usage(1, 1), [ToolCall("__handoff_ship_ping")]))
    sandbox.script.answer("ship.ping", Response("Tomorrow.", Usage(2, 1)))
    history = [{"role": "user", "content": "Hello"}]
    result = sandbox.client().graph("desk", USER).invoke("Where?", history=history)
    assert (result.output, result.path, result.usage.total) == ("Tomorrow.", ["triage", "ship.ping"], 5)
    events = [event for event in sandbox.events() if ":graph:" in event.name]
    first, second = sandbox.script.requests
    assert (first.tools[0][:2], len(first.messages)) == (("__handoff_billing", "Invoices"), 3)
    assert [m.content for m in second.messages] == ["ship.ping", 'Where?\n\nThe agent "triage" replied:\nA parcel.']
    assert [name.removeprefix("graph:") for name in names(events)] == [
        *("node", "node", "handoff_success", "duration:total", "total_tokens", "path", "invocation_success")
    ]
    assert (events[1].data["nodeKey"], events[1].data["index"], events[4].value) == ("ship.ping", 1, 5)
    assert (events[2].data["sourceKey"], events[2].data["targetKey"]) == ("triage", "ship.ping")
    assert {event.data["graphKey"] for event in sandbox.events()} == {"desk"}
    assert sandbox.events("tool_call") == sandbox.events(shadow=True) == []


@pytest.mark.parametrize(
    ("answer", "failures"), [("Done.", 0), (Response("Done.", None, [ToolCall("__handoff_x")]), 1)]
)
def test_no_choice_or_an_unknown_one_ends_the_graph(sandbox, answer, failures):
    desk(sandbox, FORK)
    sandbox.script.answer("triage", answer)
    result = sandbox.client().graph("desk", USER).invoke("Hi")
    assert (result.output, result.path, len(sandbox.events("handoff_failure"))) == ("Done.", ["triage"], failures)


def test_cycles_are_bounded(sandbox):
    desk(sandbox, {"triage": ["billing"], "billing": ["triage"]})
    client = sandbox.client()
    assert client.graph("desk", USER).invoke("Hi").path == ["triage", "billing"]
    assert client.graph("desk", USER, max_visits=2).invoke("Hi").path == ["triage", "billing"] * 2
    with pytest.raises(ldai.StepLimitError, match="100 nodes"):
        client.graph("desk", USER, max_visits=1000).invoke("Hi")


def test_a_node_that_has_had_its_turn_is_not_offered(sandbox):
    desk(sandbox, {"triage": ["billing"], "billing": ["triage", "ship.ping"]})
    sandbox.client().graph("desk", USER).invoke("Hi")
    assert [tool.name for tool in sandbox.script.requests[1].tools] == ["__handoff_ship_ping"]


def test_a_node_runs_its_own_tools_before_it_hands_off(sandbox):
    desk(sandbox, FORK, tools={"lookup": {}})
    sandbox.script.answer("triage", ToolCall("lookup"), ToolCall("__handoff_billing"))
    result = sandbox.client().graph("desk", USER, tools={"lookup": lambda: "found"}).invoke("Hi")
    assert (result.path, result.nodes[0].run.tool_steps[0].result) == (["triage", "billing"], "found")


def test_a_disabled_node_fails_the_handoff_and_the_graph(sandbox):
    desk(sandbox, {"triage": ["billing"]})
    sandbox.load({"flagValues": {"billing": {"_ldMeta": {"enabled": False}}}})
    with pytest.raises(ldai.ConfigDisabledError, match="billing"):
        sandbox.client().graph("desk", USER).invoke("Hi")
    assert len(sandbox.events("handoff_failure")) == len(sandbox.events("invocation_failure")) == 1


def test_a_config_is_not_a_graph(sandbox):
    with pytest.raises(ldai.ConfigInvalidError, match="root"):
        sandbox.client().graph("bot", USER).invoke("Hi")


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_a_graph_streams_and_awaits(sandbox, backend):
    async def main():
        graph = sandbox.async_client().graph("desk", USER)
        return await graph.invoke("Hi"), [event async for event in graph.stream("Hi")]

    desk(sandbox, {"triage": ["billing"]})
    sandbox.script.answer("billing", ["Pa", "id."])
    result, awaited = anyio.run(main, backend=backend)
    for events in (awaited, list(sandbox.client().graph("desk", USER).stream("Hi"))):
        assert [event.type for event in events] == ["chunk", "node", "chunk", "chunk", "node", "done"]
        assert events[-1].result.output == result.output == "Paid."


def test_a_graph_that_is_cancelled_is_no_success(sandbox):
    desk(sandbox, FORK)
    sandbox.script.answer("triage", KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        sandbox.client().graph("desk", USER).invoke("Where?")
    assert [name for name in names(sandbox.events()) if "invocation" in name] == ["graph:invocation_failure"]
