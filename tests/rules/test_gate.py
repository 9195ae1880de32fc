import json

import pytest

from ldai.core.errors import InputError
from ldai.core.messages import Message, ToolCall
from ldai.core.run import ToolStep
from ldai.rules.changes import rule_changes
from ldai.rules.gate import gate
from ldai.rules.policy import parse_policy
from ldai.store.agentlog import read_records, write_runs
from tests.support.rules import agent_run

CONFIRM_FIRST = {"id": "confirm", "kind": "must_call_before", "first": "confirm", "then": "refund"}


def test_every_vector_passes(shared):
    vectors = json.loads((shared / "vectors/gate.json").read_text())
    assert len(vectors["cases"]) > 50
    for case in vectors["cases"]:
        try:
            result = gate(vectors["traces"][case["trace"]], rules=case["rules"], ltl_formulas=case["ltl_formulas"])
        except InputError:
            found = {"error": True}
        else:
            names = ("rule_id", "kind", "severity", "pair_index")
            violations = [{name: getattr(each, name) for name in names} for each in result.violations]
            found = {"passed": result.passed, "violations": violations, "ltl": [r.passed for r in result.ltl_results]}
        assert found == case["expected"], case["name"]


def test_a_violation_names_the_run_and_step():
    runs = [agent_run("confirm", "refund"), agent_run("lookup", "refund")]
    (found,) = gate(runs, [{**CONFIRM_FIRST, "scope": "session"}]).violations
    assert (found.run_id, found.step, found.pair_index) == (runs[1].id, 2, 4)
    (found,) = gate(runs, [{"kind": "max_turns", "limit": 4}]).violations
    assert (found.run_id, found.step, found.pair_index) == (runs[1].id, 2, None)


def test_records_runs_and_paths_give_the_same_result(tmp_path):
    runs = [agent_run("refund", question="now"), agent_run("refund", question="later")]
    write_runs(path := tmp_path / "t.agentlog", runs)
    when = {"path": "request.messages.0.content", "op": "==", "value": "later"}
    for trace in (runs, iter(runs), path, str(path), read_records(path)):
        found = gate(trace, [{"kind": "no_call", "tool": "refund", "when": when}]).violations
        assert [(each.run_id, each.pair_index) for each in found] == [(runs[1].id, 2)]


def test_each_file_of_a_folder_is_its_own_trace(tmp_path):
    write_runs(tmp_path / "a.agentlog", [agent_run("confirm", "refund")])
    write_runs(tmp_path / "b.agentlog", [agent_run("refund")])
    result = gate(tmp_path, [CONFIRM_FIRST], ["F tool_call:confirm", "F tool_call:refund"])
    assert [found.file for found in result.violations] == ["b.agentlog"]
    assert [ltl.passed for ltl in result.ltl_results] == [False, True]


@pytest.mark.parametrize(
    ("formula", "turns"),
    [
        ("G !tool_call:wipe", [2, 4]),
        ("G (tool_call:a -> X tool_call:a)", [1]),
        ("G !tool_call:b & G true", [3]),
        ("!tool_call:wipe U tool_call:b", [2]),
        ("!tool_call:wipe W tool_call:never", [2]),
        ("true U tool_call:never", [5]),
        ("F tool_call:never", [5]),
        ("tool_call:b", [0]),
    ],
)
def test_a_false_formula_names_the_turns_that_break_it(formula, turns):
    run = agent_run("a", "a", "wipe", "b", "wipe")
    result = gate([run], [{"kind": "ltl_formula", "formula": formula}], [formula])
    assert [found.pair_index for found in result.violations if not found.is_echo] == turns
    assert result.ltl_results == [(formula, False, turns[0], run.id, 2 * turns[0], "")]


def test_a_condition_can_read_the_text_of_a_response():
    rule = {"kind": "max_turns", "limit": 0, "when": {"path": "response.text", "op": "contains", "value": "sorry"}}
    assert [gate([agent_run(answer=text)], [rule]).passed for text in ("Fine", "So sorry")] == [True, False]


def test_an_empty_file_is_no_pass(tmp_path):
    write_runs(tmp_path / "a.agentlog", [agent_run()])
    (tmp_path / "b.agentlog").touch()
    with pytest.raises(InputError, match="b.agentlog: the file is empty"):
        gate(tmp_path, [CONFIRM_FIRST])


def test_the_flat_spelling_works():
    rules = [
        {"id": "a", "kind": "forbidden_text", "substring": "Done", "severity": "high"},
        {"id": "b", "kind": "no_call", "tool": "refund", "severity": "low"},
    ]
    result = gate([agent_run("refund")], rules)
    assert not result
    assert [(found.rule_id, found.severity) for found in result.violations] == [("a", "error"), ("b", "info")]


def test_a_call_without_an_id_is_counted_once():
    run = agent_run("refund")
    call = ToolCall("refund")
    asked = run.steps[0]._replace(response=run.steps[0].response._replace(tool_calls=(call,)))
    run = run._replace(steps=(asked, ToolStep(call, "ok", 0), run.steps[2]))
    assert gate([run], [{"kind": "must_call_once", "tool": "refund"}]).passed


def test_a_call_after_the_last_response_belongs_to_that_turn():
    run = agent_run()
    run = run._replace(steps=(*run.steps, ToolStep(ToolCall("wipe", {}, "late"), "ok", 0)))
    rule = {"kind": "no_call", "tool": "wipe", "when": {"path": "stop_reason", "op": "==", "value": "end_turn"}}
    result = gate([run], [rule], ["F tool_call:wipe"])
    assert ([found.step for found in result.violations], result.ltl_results[0].passed) == ([1], True)


@pytest.mark.parametrize(("role", "passed"), [("user", True), ("system", True), ("assistant", False)])
def test_an_invented_id_stays_invented_when_the_model_repeats_it(role, passed):
    first, *rest = (run := agent_run(("refund", {"id": "C888Z"}, "ok"))).steps
    request = first.request._replace(messages=(Message(role, "It is C888Z."), *first.request.messages))
    run = run._replace(steps=(first._replace(request=request), *rest))
    assert gate([run], [{"kind": "no_invented_ids"}]).passed == passed


def test_ids_are_not_checked_where_the_prompts_were_not_kept():
    runs = [agent_run(("refund", {"id": "C888Z"}, "ok"), captured=captured) for captured in (False, True)]
    assert [gate([run], [{"kind": "no_invented_ids"}]).passed for run in runs] == [True, False]


ORDER = ("lookup", {"order": "A1234X"}, '{"payment": "card_77", "note": "late\\nB777Z"}')
AGAIN = ("poll", {}, "wait")


@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        ({"kind": "call_count", "tool": "a", "min": 1, "max": 2}, ["a", "a"], ["a", "a", "a"]),
        ({"kind": "call_count", "tool": "a", "min": 1}, ["a"], ["b"]),
        ({"kind": "call_order", "first": "a", "then": "b"}, ["b"], ["b", "a"]),
        ({"kind": "must_call_first", "tool": "a", "exempt": ["b"]}, ["b", "a", "c"], ["b", "c", "a"]),
        ({"kind": "only_calls", "tools": ["a", "b"]}, ["b", "a"], ["a", "c"]),
        ({"kind": "never_last", "tool": "a"}, ["a", "b"], ["b", "a"]),
        ({"kind": "step_count", "max": 3}, ["a"], ["a", "b"]),
        ({"kind": "max_repeats", "limit": 2}, ["a", "a", "a", AGAIN, AGAIN], [AGAIN] * 3),
        ({"kind": "max_repeats", "limit": 2}, [ORDER, AGAIN] * 2, [ORDER, AGAIN] * 3),
        (
            {"kind": "must_flow", "source": "lookup", "into": "refund", "min_jaccard": 0.1},
            [ORDER, ("refund", {"to": "card_77"}, "ok")],
            [ORDER, ("refund", {"to": "cash"}, "ok")],
        ),
        ({"kind": "must_flow", "source": "lookup"}, [("lookup", {}, "done")], [("lookup", {}, "pending")]),
        (
            {"kind": "no_invented_ids"},
            [ORDER, ("refund", {"id": "B777Z", "at": "2026-01-20T09:00:00Z"}, "ok")],
            [ORDER, ("refund", {"id": "C888Z"}, "C888Z")],
        ),
        (
            {"kind": "no_invented_ids", "after": "lookup"},
            [("refund", {"id": "C888Z"}, "ok"), ORDER],
            [ORDER, ("refund", {"id": "C888Z"}, "ok")],
        ),
        (
            {"kind": "no_invented_ids", "arguments": ["reason"]},
            [ORDER, ("refund", {"reason": "late", "id": "C888Z"}, "ok")],
            [ORDER, ("refund", {"reason": "lost"}, "ok")],
        ),
        (
            {"kind": "must_flow", "source": "lookup"},
            [("lookup", {}, '{"state": "all_done"}')],
            [("lookup", {}, "[" * 900 + '"\\n"' + "]" * 900)],
        ),
    ],
)
def test_rules_on_calls_tell_good_runs_from_bad(rule, good, bad):
    assert gate([agent_run(*good, question="Order A1234X")], [rule]).passed
    assert len(gate([agent_run(*bad, question="Order A1234X")], [rule]).violations) == 1


@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        ({"kind": "output_lines", "min": 2, "max": 2}, "a\n\nb", "a"),
        ({"kind": "output_matches", "pattern": r"^\p{Lu}"}, "Été", "été \ud800"),
        ({"kind": "output_matches", "pattern": "^(a+)+$"}, "aaa", "a" * 100_000 + "!"),
        ({"kind": "output_lacks", "pattern": "(?i)sorry"}, "Fine", "SORRY"),
        ({"kind": "output_json", "schema": {"type": "object"}}, "{}", "[]"),
    ],
    ids=range(5),
)
def test_rules_on_the_output_look_at_the_last_answer(rule, good, bad):
    assert gate([agent_run("lookup", answer=good)], [rule]).passed
    assert len(gate([agent_run("lookup", answer=bad)], [rule]).violations) == 1


def test_a_secret_in_a_recorded_value_is_not_quoted():
    rule = {"kind": "must_remain_consistent", "path": "response.content.0.text"}
    (found,) = gate([agent_run(answer="hi"), agent_run(answer="ada@example.com")], [rule]).violations
    assert "ada@" not in found.detail
    assert "REDACTED" in found.detail


def test_changes_are_what_one_side_alone_breaks():
    policy = parse_policy([{**CONFIRM_FIRST, "scope": "session"}])
    baseline = [
        agent_run("refund", question="both"),
        agent_run("refund", question="fixed"),
        agent_run("confirm", "refund", question="broken"),
    ]
    candidate = [
        agent_run("refund", question="broken"),
        agent_run("lookup", "refund", question="both"),
        agent_run("confirm", "refund", question="fixed"),
    ]
    regressions, fixes = rule_changes(baseline, candidate, policy)
    assert [found.run_id for found in regressions] == [candidate[0].id]
    assert [found.run_id for found in fixes] == [baseline[1].id]


def test_a_formula_that_both_sides_break_is_no_regression():
    policy = parse_policy({"ltl_formulas": ["G !tool_call:wipe"]})
    assert rule_changes([agent_run("wipe")], [agent_run("a", "b", "wipe")], policy) == ([], [])
    (found,) = rule_changes([agent_run("a")], [agent_run("a", "b", "wipe")], policy).regressions
    assert found.pair_index == 2
