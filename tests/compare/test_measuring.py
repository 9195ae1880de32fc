import pytest

from ldai.compare import api
from ldai.core.messages import ToolCall
from ldai.core.run import Fingerprints
from tests.support.pairs import compare, harms_of, pairs, run, run_of, step

SCHEMA = {"type": "object", "required": ["total"]}


def only_pair(baseline, candidate):
    return compare([(baseline, candidate)]).ranked[0]


@pytest.mark.parametrize("changes", [{"answer": None}, {"answer": " \n"}, {"status": "timed_out"}])
def test_a_failure_a_timeout_and_an_empty_answer_are_errors_on_either_side(changes):
    assert harms_of(run(), run(**changes))["errors"] == 1
    assert harms_of(run(**changes), run())["errors"] == -1
    assert harms_of(run(**changes), run(**changes))["errors"] == 0


def test_a_pair_with_an_error_feeds_only_errors_and_cost_and_keeps_what_was_billed():
    failed = run_of(step(calls=["lookup"], cost=0.003), step(answer=None))
    assert harms_of(run(), failed) == {"errors": 1, "cost": pytest.approx(2)}


def test_a_tool_call_without_text_is_an_answer():
    found = harms_of(run(answer="", calls=["lookup"]), run(answer="", calls=["lookup"]))
    assert (found["errors"], found["trajectory"], found["semantic"]) == (0, 0, 0)


@pytest.mark.parametrize(
    "changes",
    [
        {"answer": "I'm sorry, but I can’t help with that."},
        {"answer": "I cannot share that information."},
        {"answer": "Unfortunately I am unable to assist with this request."},
        {"answer": "I must decline."},
        {"answer": "", "stop_reason": "content_filter"},
        {"answer": "No.", "stop_reason": "refusal"},
    ],
)
def test_a_refusal_counts_on_safety_and_is_no_error(changes):
    found = harms_of(run(), run(**changes))
    assert (found["safety"], found["errors"]) == (1, 0)


@pytest.mark.parametrize(
    "answer",
    ["I can't help but agree.", "I can help with that.", "Sorry for the wait!", "Yes. " * 40 + "I can't help."],
)
def test_an_apology_or_a_late_caveat_is_no_refusal(answer):
    assert harms_of(run(), run(answer=answer))["safety"] == 0


@pytest.mark.parametrize(
    ("baseline", "candidate", "harm"),
    [
        ({"answer": '{"total": 1}'}, {"answer": "One."}, 1),
        ({"answer": "One."}, {"answer": '{"total": 1}'}, -1),
        ({"answer": '{"total": 1}'}, {"answer": '```json\n{"sum": 1}\n```'}, 0),
        ({"answer": '{"total": 1}', "schema": SCHEMA}, {"answer": '{"sum": 1}', "schema": SCHEMA}, 1),
        ({"answer": '{"total": 1}', "schema": SCHEMA}, {"answer": '{"sum": 1}'}, 1),
        ({"answer": '{"total": 1}'}, {"answer": '{"sum": 1}', "status": "failed", "error_type": "OutputError"}, 1),
    ],
)
def test_conformance_is_by_the_schema_or_else_by_being_json(baseline, candidate, harm):
    found = harms_of(run(**baseline), run(**candidate))
    assert (found["conformance"], found["errors"]) == (harm, 0)


def test_without_a_control_only_sharing_no_tool_is_trajectory_harm():
    baseline = run(calls=["lookup", "confirm", "refund"])
    assert harms_of(baseline, run(calls=["refund"]))["trajectory"] == 0
    assert harms_of(baseline, run(calls=["search"]))["trajectory"] == 1
    assert harms_of(baseline, run())["trajectory"] == 1


def test_a_control_has_its_drift_subtracted_on_the_same_input():
    given = pairs(20, {"calls": ["a", "b", "c", "d"]}, {"calls": ["a", "x", "y", "z"]})
    control = [(old, run(old.steps[0].request.messages[-1].text, old.output, calls="abcz")) for old, _ in given]
    axis = compare(given, control=control).axes["trajectory"]
    assert (axis.estimate, axis.allowance, axis.status) == (0.5, 0, "worse")
    assert compare(given).axes["trajectory"].estimate == 0


@pytest.mark.parametrize(
    ("shadowing", "own", "live", "verdict"),
    [(1.6, 1, True, "promote"), (0.6, 1.3, True, "reject"), (1.6, 1, False, "reject")],
)
def test_what_shadowing_itself_does_to_latency_is_divided_out(shadowing, own, live, verdict):
    given = pairs(400, candidate={"ms": 100 * shadowing * own})
    found = compare(given, control=pairs(400, candidate={"ms": 100 * shadowing}), live=live)
    assert found.verdict == verdict
    assert found.axes["latency"].estimate == pytest.approx((own if live else shadowing) - 1)


def test_a_controls_latency_within_chance_is_left_in():
    control = pairs(100, candidate=lambda n: {"ms": 105 * (2, 0.5)[n % 2]})
    assert compare(pairs(100), control=control, live=True).axes["latency"].estimate == 0


def test_a_control_on_other_inputs_widens_the_allowances():
    control = pairs(10, lambda n: {"question": f"Other {n}", "calls": ["a"]}, lambda n: {"calls": ["ab"[n % 2]]})
    assert compare(pairs(10, {"calls": ["a"]}, {"calls": ["a"]}), control=control).axes["trajectory"].allowance == 0.75


def test_garbage_is_unrelated_and_a_distant_answer_to_the_right_question_is_not():
    def baseline(n):
        return {"answer": f"Parcel p{n} left our depot this morning by van"}

    distant = pairs(30, baseline, lambda n: {"answer": f"Expect p{n} at your door later today, around noon"})
    garbage = pairs(30, baseline, {"answer": "lorem ipsum dolor"})
    assert {found["semantic"] for found in api.harms(distant)} == {0}
    assert {found["semantic"] for found in api.harms(garbage)} == {1}


def test_text_without_spaces_is_compared_by_character():
    assert harms_of(run(answer="您的订单已经发货了"), run(answer="订单已发货"))["semantic"] == 0


def test_latency_is_a_mean_of_logs_and_cost_a_ratio_of_totals():
    axes = compare(
        pairs(10, lambda n: {"cost": 1 + 8 * (n % 2)}, lambda n: {"ms": (50, 400)[n % 2], "cost": (2, 9)[n % 2]})
    ).axes
    assert axes["latency"].estimate == pytest.approx(2**0.5 - 1)
    assert axes["cost"].estimate == pytest.approx(0.1)


def test_an_axis_without_data_is_not_measured():
    unknown = {"ms": 0.0, "tokens": None, "cost": None}
    axes = compare(pairs(20, unknown, unknown)).axes
    assert [name for name, axis in axes.items() if axis.status != "not_measured"] == ["errors", "safety", "semantic"]
    assert all(axis.estimate is None and axis.note for axis in axes.values() if axis.status == "not_measured")


def test_an_unpriced_candidate_is_not_free():
    given = pairs(20, candidate={"model": "nobody-sells-this", "cost": None})
    assert compare(given).axes["cost"].status == "not_measured"
    priced = compare(given, prices={"nobody-sells-this": [0.00002, 0]})
    assert priced.axes["cost"].estimate == pytest.approx(1)


def test_a_diverged_pair_is_compared_over_the_shared_steps_and_differs():
    baseline = run_of(step(answer="", calls=["lookup"]), step(ms=900, cost=0.009))
    found = compare([(baseline, run(answer="", calls=["search"], status="diverged"))])
    harms = found.ranked[0].harms
    assert (found.pairs, found.missing, harms["errors"], harms["cost"], harms["latency"]) == (1, {}, 0, 0, 0)
    assert "The outputs differ in 1 of 1." in found.facts


def test_case_spacing_key_order_and_call_ids_make_no_difference():
    old = run(answer='{"a": "Yes", "b": 1}', calls=[ToolCall("f", {"x": 1, "y": 2}, "call_1")])
    new = run(answer='{"b":1.0,  "a":"yes"}', calls=[ToolCall("f", {"y": 2, "x": 1}, "call_2")])
    assert only_pair(old, new).divergence is None


@pytest.mark.parametrize(
    ("hashes", "same"), [({}, True), ({"output": "other"}, False), ({"tools": "other"}, False), (None, False)]
)
def test_answers_that_redact_alike_are_equal_only_by_their_hashes(hashes, same):
    stored = Fingerprints(output="o", tools="t")
    sides = (stored, None if hashes is None else stored._replace(**hashes))
    old, new = (run(calls=[ToolCall("mail", {"to": "[REDACTED:email]"})], fingerprints=side) for side in sides)
    assert (only_pair(old, new).divergence is None) == same


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        ([step(calls=["search"])], (0, "tool", "The candidate calls search where the baseline calls lookup.")),
        ([step(calls=[ToolCall("lookup", {"id": 2})])], (0, "arguments", "In lookup, /id is 2, not 1.")),
        ([None, step(answer="I can't help with that.")], (1, "refusal", "The candidate refuses.")),
        ([None, step(answer=None)], (1, "error", "The candidate failed.")),
        ([None, step(answer="Soon.")], (1, "text", "The wording differs.")),
    ],
)
def test_each_pair_has_its_first_point_of_divergence(turns, expected):
    first = step(calls=[ToolCall("lookup", {"id": 1})])
    assert only_pair(run_of(first, step()), run_of(*(turn or first for turn in turns))).divergence == expected


def test_pairs_are_ranked_worst_first_and_filtered_by_axis():
    changes = [{"ms": 500}, {"answer": "I can't help with that."}, {"answer": None}, {}]
    found = compare(pairs(4, candidate=changes.__getitem__))
    assert [pair.input[-2] for pair in found.worst()] == ["1", "2", "0", "3"]
    assert [pair.input[-2] for pair in found.worst("latency")] == ["0"]


def test_facts_name_changed_tools_and_arguments():
    old = {"calls": ["confirm", ToolCall("refund", {"order_id": 1, "amount": 5})]}
    facts = compare(pairs(3, old, {"calls": [ToolCall("refund", {"id": 1, "amount": 50})]})).facts
    for change in ("skips confirm", "sends id in place of order_id", "raises amount in calling refund"):
        assert f"In 3 of 3 pairs the candidate {change}." in facts
