import gzip
import json
from collections import Counter, defaultdict

import pytest

from ldai import Response, ToolCall
from ldai.core.messages import read_message
from tests.support.faces import USER, every_face, fates, serve

TOOLS = {"lookup": {}, "search": {"type": "web_search"}}
LOOKUP = ToolCall("lookup", {"order": 7, "full": True})


@pytest.fixture
def ran(sandbox):
    sandbox.serve("bot", tools=TOOLS, shadows={"small": {}})
    sandbox.script.answer("served", LOOKUP, "Served")
    return []


def options(ran):
    return {"shadow_tools": "replay", "tools": {"lookup": lambda **given: ran.append(given) or "sent"}}


@every_face
def test_a_candidate_sees_schemas_and_gets_the_primarys_results(sandbox, ran, face):
    sandbox.script.answer("small", ToolCall("lookup", '{"full": true, "order": 7.0}'), "Shadow")
    serve(sandbox, face, "Hi", client=options(ran))
    *_, primary, _, shadow = sandbox.script.requests
    assert (primary.parameters, shadow.parameters) == ({"tools": [{"type": "web_search"}]}, {})
    assert ([tool.name for tool in shadow.tools], shadow.messages[-1].content, len(ran)) == (["lookup"], "sent", 1)


def test_a_call_that_the_primary_never_made_diverges_and_is_kept(sandbox, ran):
    sandbox.script.answer("small", other := ToolCall("lookup", {"order": 8}, "c1"))
    client = sandbox.client(**options(ran))
    (task,) = client.config("bot", USER, skip_shadows=True).invoke("Hi").shadow_tasks
    outcome = client.run_shadow(json.loads(json.dumps(task)))
    assert (outcome.status, outcome.error, len(ran)) == ("diverged", None, 1)
    assert [(step.call, step.result) for step in outcome.run.tool_steps] == [(other, None)]
    assert sandbox.events("generation:error") == []


def test_equal_calls_get_the_primarys_results_in_order_and_then_the_last(sandbox, ran):
    sandbox.script.answer("served", LOOKUP, LOOKUP, "Served")
    sandbox.script.answer("small", LOOKUP, LOOKUP, LOOKUP, "Shadow")
    states = iter(["packed", "sent"])
    serve(sandbox, "invoke", client={"shadow_tools": "replay", "tools": {"lookup": lambda **_: next(states)}})
    assert [m.content for m in sandbox.script.requests[-1].messages if m.role == "tool"] == ["packed", "sent", "sent"]


def test_a_replayed_call_must_fit_the_candidates_own_schema(sandbox, ran):
    stricter = {"lookup": {"parameters": {"type": "object", "required": ["customer"]}}}
    sandbox.serve("bot", tools=TOOLS, shadows={"small": {"tools": stricter}})
    sandbox.script.answer("small", LOOKUP, "Shadow")
    serve(sandbox, "invoke", client=options(ran))
    told = sandbox.script.requests[-1].messages[-1]
    assert (told.is_error, "invalid arguments" in told.content) == (True, True)


def test_an_entry_can_ask_for_replay_and_the_default_is_stripped(sandbox):
    variation = {"provider": "OpenAI", "model": "m", "instructions": "Help.", "tools": {"lookup": {}}}
    entries = [{"variation": "b", "rate": 1, "tools": "replay"}, {"variation": "c", "rate": 1}]
    sandbox.load(
        {"configs": {"bot": {"serve": "a", "variations": dict.fromkeys("abc", variation), "shadows": entries}}}
    )
    serve(sandbox, "invoke", "Hi")
    assert {request.variation_key: len(request.tools) for request in sandbox.script.requests} == {
        "a": 1,
        "b": 1,
        "c": 0,
    }


def test_a_primary_that_is_abandoned_cancels_its_replay(sandbox, ran):
    sandbox.script.answer("served", ["a", "b"])
    client = sandbox.client(**options(ran))
    next(client.config("bot", USER).stream("Hi"))
    assert fates(client) == {"cancelled": 1}


def test_airline_agents_are_shadowed_without_running_a_tool(sandbox, shared):
    with gzip.open(shared / "data/taubench_airline/trajectories.jsonl.gz") as file:
        rows = [json.loads(line) for line in file]
    trials = defaultdict(list)
    for row in rows:
        trials[row["task_id"]].append([read_message(message) for message in row["messages"]])
    tool_names = {call.name for played in trials.values() for turns in played for m in turns for call in m.tool_calls}
    sandbox.serve("bot", tools={name: {} for name in tool_names}, shadows={"other": {}})
    client, ran, expected = sandbox.client(shadow_tools="replay"), Counter(), Counter()

    def calls(turns):
        return [call for message in turns for call in message.tool_calls]

    for played in trials.values():
        for primary, shadow in zip(played, played[1:] + played[:1], strict=True):
            results = iter([message.text for message in primary if message.role == "tool"])
            tools = {
                name: lambda name=name, results=results, **_: ran.update([name]) or next(results) for name in tool_names
            }
            sandbox.script.answer("served", *(Response(tool_calls=[call]) for call in calls(primary)), "Done")
            sandbox.script.answer("other", *(Response(tool_calls=[call]) for call in calls(shadow)), "Done")
            client.config("bot", USER, tools=tools, max_steps=60).invoke(primary[0].text)
            sandbox.wait()
            made = [call[:2] for call in calls(primary)]
            expected["completed" if all(call[:2] in made for call in calls(shadow)) else "diverged"] += 1
    assert ran == Counter(call.name for played in trials.values() for turns in played for call in calls(turns))
    assert fates(client) == expected
    assert (expected.total(), len(expected)) == (200, 2)
