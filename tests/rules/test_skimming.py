import gc
import json

import pytest
from hypothesis import given, settings, strategies as st

from ldai.core.errors import InputError
from ldai.core.messages import Message, Request, Response, ToolCall, Usage
from ldai.core.run import ModelStep, ToolStep
from ldai.core.values import to_json
from ldai.rules.gate import gate
from ldai.rules.skimming import Skimmer
from ldai.store.agentlog import read_runs, runs_of, write_runs
from ldai.store.agentlog.writer import Chain, Entry, entries_of, records_of
from tests.support.agentlog import ROOT, records, request, response, tool_use, write
from tests.support.rules import agent_run

RULES = [
    {**rule, "scope": scope}
    for scope in ("trace", "session")
    for rule in (
        {"kind": "no_call", "tool": "lookup", "when": {"path": "request.params.n", "op": "!=", "value": 1}},
        {"kind": "must_include_text_each", "text": "Sent"},
        {"kind": "max_total_tokens", "limit": 0},
        {"kind": "max_repeats", "limit": 1},
        {"kind": "output_lines", "min": 2},
        {"kind": "required_stop_reason", "allowed": "none"},
        {"kind": "must_remain_consistent", "path": "model"},
    )
]
FORMULAS = ["G !tool_call:lookup"]

IDS = st.sampled_from(["a", "b", ""])
MESSAGES = st.sampled_from(["Hi", {"role": "system", "content": "Be brief."}, {"role": "assistant", "content": None}])
RESULTS = IDS.map(lambda call: {"role": "tool", "content": "ok", "tool_call_id": call}) | IDS.map(
    lambda call: {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call, "content": "ok"}]}
)
REQUESTS = st.builds(
    request, MESSAGES | RESULTS, params=st.sampled_from([{}, {"n": 1}]), model=st.sampled_from(["", "m"])
)
PARTS = st.sampled_from(["Sent", "", {"type": "thinking", "text": "Hm"}, {**tool_use("a"), "input": '{"n": 1}'}])
COUNTS = {"input_tokens": 1, "output_tokens": 2, "thinking_tokens": 4}
USAGES = st.sampled_from([None, COUNTS, {**COUNTS, "cache_read_input_tokens": 8}])
RESPONSES = st.builds(
    lambda parts, usage: response(*parts, usage=usage), st.lists(PARTS | IDS.map(tool_use), max_size=2), USAGES
)
OTHERS = st.one_of(
    st.just(ROOT),
    IDS.map(lambda call: ("tool_call", {"tool_name": "lookup", "tool_call_id": call, "arguments": {}})),
    IDS.map(lambda call: ("tool_result", {"tool_call_id": call, "output": "ok"})),
    st.sampled_from([("error", {"source": "llm"}), ("chunk", {}), request("Lost"), response("Unasked")]),
)
TURNS = st.builds(lambda *turn: [*turn[:2], *turn[2]], REQUESTS, RESPONSES, st.just([]) | st.lists(OTHERS, max_size=1))


@settings(max_examples=150)
@given(st.lists(st.just(ROOT), max_size=2), st.lists(TURNS, max_size=5))
def test_records_give_the_result_of_their_runs(start, turns):
    listed = records(*start, *(entry for turn in turns for entry in turn))
    assert gate(listed, RULES, FORMULAS) == gate(runs_of(listed, messages=False), RULES, FORMULAS)


def test_a_result_after_the_next_marker_is_a_run_for_both_readers():
    late = ("tool_result", {"tool_call_id": "a", "output": "ok"})
    listed = records(ROOT, request("Hi"), response(tool_use("a")), ROOT, late, ROOT, request("Hi"), response())
    assert gate(listed, RULES) == gate(runs_of(listed), RULES)


def test_an_exported_run_keeps_its_id(tmp_path):
    write_runs(path := tmp_path / "t.agentlog", [run := agent_run()])
    assert {found.run_id for found in gate(path, RULES).violations} == {run.id}


CALLS = st.builds(ToolCall, st.sampled_from(["lookup", "refund"]), st.just({}), st.sampled_from(["a", "a", "b", ""]))
ANSWERS = st.tuples(
    st.sampled_from(["Sent", ""]),
    st.sampled_from([None, Usage(0, 0), Usage(9, 3), Usage(9, 3, 2, 1, 5)]),
    st.lists(CALLS, max_size=2).map(tuple),
    st.sampled_from(["", "end_turn", "tool_use", "error"]),
    st.sampled_from(["", "claude"]),
).map(lambda fields: Response(*fields))
ASKED = st.sampled_from([Request("m", (Message("user", "Hi"),), {"n": 1}), Request("", (Message("tool", "ok"),))])
MODEL_STEPS = st.tuples(
    ASKED, ANSWERS | ANSWERS | st.none(), st.just(5.0004), st.just(1.0), st.sampled_from([None, None, "No"])
).map(lambda fields: ModelStep(*fields))


@st.composite
def runs(draw):
    steps = []
    for step in draw(st.lists(MODEL_STEPS, max_size=3)):
        called = [
            *(step.response.tool_calls if step.response else ()),
            *draw(st.just([]) | st.lists(CALLS, max_size=1)),
        ]
        steps += [step, *(ToolStep(call, draw(st.sampled_from(["ok", None])), 6.0) for call in called)]
    return agent_run(steps=tuple(steps), tags=draw(st.sampled_from([{}, {}, {"env": "dev"}, {"file": "other"}])))


@settings(max_examples=200, derandomize=True)
@given(st.lists(runs(), max_size=3), st.lists(st.booleans(), min_size=3, max_size=3))
def test_records_with_data_of_our_own_give_the_result_of_their_runs(made, exported):
    chain, listed = Chain(), []
    for run, is_exported in zip(made, exported, strict=False):
        entries = [Entry(*ROOT, 0.0), *(entry for step in run.steps for entry in entries_of(step))]
        listed += records_of([(run, ())]) if is_exported else [chain.link(entry, {}) for entry in entries]
    listed = json.loads(to_json(listed))
    assert gate(listed, RULES, FORMULAS) == gate(runs_of(listed, messages=False), RULES, FORMULAS)


def test_exported_runs_need_no_full_reading():
    failed = agent_run(steps=(ModelStep(Request("m"), None, 0.0, 1.0, "Overloaded"),), status="failed")
    listed = records_of((run, ()) for run in (agent_run("lookup"), failed, agent_run(steps=()), agent_run()))
    assert [len(session.turns) for session in Skimmer(marked=True).sessions(listed)] == [2, 0, 0, 1]


def test_real_files_give_the_result_of_their_runs(shared):
    files = sorted(shared.glob("data/agentlog/**/*.agentlog"))
    assert len(files) > 10
    for file in files:
        assert gate(file, RULES, FORMULAS) == gate(read_runs(file, check_ids=False), RULES, FORMULAS), file


@pytest.mark.parametrize("marker", [(), (ROOT,)])
def test_a_usual_trace_needs_no_full_reading(marker):
    call = ("tool_call", {"tool_name": "lookup", "tool_call_id": "a", "arguments": {}})
    result = {"role": "tool", "content": "ok", "tool_call_id": "a"}
    loop = (request("Hi"), response(tool_use("a")), call, request("Hi", result), response("Sent"))
    assert [len(session.turns) for session in Skimmer(bool(marker)).sessions(records(ROOT, *loop, *marker, *loop))] == [
        2,
        2,
    ]


@pytest.mark.parametrize(
    "turn",
    [
        (request("Hi", params=[1]), response("Sent")),
        (request("Hi", model=7), response("Sent")),
        (request("Hi"), response("Sent", stop_reason=7)),
        (request("Hi"), response({"type": "text", "text": 7})),
        (request("Hi"), response(tool_use("a", name=7))),
        (request("Hi"), response(usage={"input_tokens": -1, "output_tokens": 0, "thinking_tokens": 0})),
    ],
)
def test_a_field_of_the_wrong_type_is_an_error_with_its_line(tmp_path, turn):
    with pytest.raises(InputError, match=r"t.agentlog:[23]: chat_re"):
        gate(write(tmp_path / "t.agentlog", records(ROOT, *turn)), RULES)
    assert gc.isenabled()


def test_a_rule_may_read_any_field_of_a_payload():
    listed = records(
        ROOT, request("Hi", seed=1), response("Sent"), request("Hi", seed=2), response("Sent", latency_ms=9)
    )
    for path in ("request", "request.seed", "response", "response.latency_ms"):
        assert len(gate(listed, [{"kind": "must_remain_consistent", "path": path}]).violations) == 1
