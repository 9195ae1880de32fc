import json
import re

import pytest

import ldai
from tests.support.pairs import compare, pairs, reworded

REFUSAL = {"answer": "I can't help with that."}


def test_equal_answers_at_a_lower_cost_are_promoted():
    found = compare(pairs(200, candidate={"cost": 0.0005}))
    assert (found.verdict, found.axes["cost"].status) == ("promote", "better")
    assert "better on cost (-50%)" in found.reason
    assert found.saving.per_request == pytest.approx(0.0005)


def test_cheaper_and_similar_is_not_promoted_without_evidence_on_quality():
    found = compare(pairs(300, candidate=lambda n: {**reworded(n), "cost": 0.0005}))
    assert (found.verdict, found.more_pairs) == ("wait", None)
    assert found.similarity > 0.7
    assert "add a judge (--judge MODEL) or scores" in found.reason


@pytest.mark.parametrize("live", [False, True])
def test_wait_says_about_how_many_more_pairs_it_takes(live):
    found = compare(pairs(50), live=live)
    assert found.verdict == "wait"
    assert f"about {found.more_pairs} more pairs" in found.reason
    assert compare(pairs(50 + found.more_pairs), live=live).verdict == "promote"
    assert compare(pairs(50 + int(found.more_pairs * 0.8)), live=live).verdict == "wait"


def test_a_live_candidate_that_saves_nothing_waits_until_rare_costly_runs_would_have_shown():
    found = compare(pairs(300), live=True)
    assert re.fullmatch(r"It takes about 5\d more pairs to settle whether rare runs cost far more.", found.reason)
    assert compare(pairs(351), live=True).verdict == "promote"
    assert compare(pairs(300, candidate={"cost": 0.0009}), live=True).verdict == "promote"


def test_a_few_costly_runs_hold_back_a_promotion_that_a_symmetric_interval_would_give():
    cost = compare(pairs(500, candidate=lambda n: {"cost": 0.011} if n == 7 else {})).axes["cost"]
    assert cost.status == "unclear"
    assert cost.estimate + (cost.estimate - cost.low) < cost.margin


def test_drift_within_the_allowance_does_not_reject():
    found = compare(pairs(300, {"calls": ["lookup"]}, lambda n: {"calls": ["lookup" if n % 5 else "search"]}))
    assert found.axes["trajectory"].low > found.axes["trajectory"].margin
    assert found.verdict == "wait"


def test_answers_must_surely_be_the_same_to_stand_for_quality():
    found = compare(pairs(300, candidate=lambda n: {} if n % 30 else reworded(n)))
    assert found.verdict == "wait"
    assert "whether the answers are the same" in found.reason


def test_an_unguarded_score_that_is_worse_is_no_evidence_on_quality():
    found = compare(pairs(300, candidate=reworded), scores=lambda run: "its" in run.output, unguard=["score"])
    assert (found.verdict, found.reason) == ("wait", "Score is unguarded and worse, so it is no evidence on quality.")


def test_harm_at_the_margin_is_too_close_to_call():
    found = compare(pairs(200, candidate=lambda n: {"ms": 110 * (1.5, 1 / 1.5)[n % 2]}))
    assert found.verdict == "wait"
    assert "too close to the margin" in found.reason


def test_a_certain_harm_within_the_margin_is_no_worse():
    found = compare(pairs(200, candidate={"ms": 105}))
    assert (found.verdict, found.axes["latency"].status) == ("promote", "no_worse")
    assert found.axes["latency"].low > 0


def test_slower_but_cheaper_is_rejected_with_a_way_out_that_works():
    given = pairs(200, candidate={"ms": 150, "cost": 0.0005})
    found = compare(given)
    assert found.verdict == "reject"
    assert "though better on cost (-50%)" in found.reason
    margin = float(re.search(r"--margin latency=([\d.]+) or --unguard latency", found.reason)[1])
    assert compare(given, margins={"latency": margin}).verdict == "promote"
    assert compare(given, unguard=["latency"]).verdict == "promote"


@pytest.mark.parametrize("tokens", [3, 30])
def test_verbosity_is_tested_both_ways_and_decides_only_when_guarded(tokens):
    given = pairs(200, candidate={"tokens": tokens})
    free, guarded = compare(given), compare(given, guard=["verbosity"])
    assert (free.verdict, free.axes["verbosity"].label, guarded.verdict) == ("promote", "changed", "reject")
    margin = float(re.search(r"verbosity=([\d.]+)", guarded.advice[0])[1])
    assert compare(given, guard=["verbosity"], margins={"verbosity": margin}).verdict == "promote"


def test_an_axis_guarded_by_name_blocks_promotion_while_it_is_not_measured():
    found = compare(pairs(200), guard=["reasoning"])
    assert (found.verdict, found.reason) == ("wait", "Reasoning is guarded but not measured.")


def test_a_promotion_names_what_was_not_measured():
    unknown = {"tokens": None, "cost": None}
    assert compare(pairs(200, unknown, unknown)).reason.endswith("; cost is not measured.")


def test_a_promotion_names_what_was_left_out():
    found = compare(pairs(300, candidate=lambda n: {"status": "dropped"} if n < 100 else {}))
    assert (found.verdict, found.pairs, found.missing) == ("promote", 200, {"dropped": 100})
    assert "100 were left out (100 dropped)" in found.reason


def test_failures_and_timeouts_count_against_the_candidate():
    found = compare(pairs(100, candidate=lambda n: [{"answer": None}, {"status": "timed_out"}, {}, {}][n % 4]))
    assert (found.verdict, found.pairs, found.missing) == ("reject", 50, {"failed": 25, "timed_out": 25})
    assert found.axes["errors"].estimate == 0.5
    assert "The candidate's most common error, in 25 pairs: overloaded" in found.facts


@pytest.mark.parametrize(("error_type", "reason"), [("NoHandlerError", "no_handler"), ("TaskFormatError", "bad_task")])
def test_a_candidate_that_was_never_asked_is_not_at_fault(error_type, reason):
    found = compare(pairs(20, candidate={"answer": None, "error_type": error_type}))
    assert (found.verdict, found.missing, found.axes["errors"].status) == ("wait", {reason: 20}, "not_measured")
    assert found.advice


@pytest.mark.parametrize(
    ("baseline", "candidate", "units"),
    [({}, REFUSAL, 3), ({}, {"answer": ""}, 3), ({"calls": ["lookup"]}, {"calls": ["search"]}, 4)],
)
def test_harm_on_every_pair_of_a_few_units_rejects(baseline, candidate, units):
    assert compare(pairs(units, baseline, candidate)).verdict == "reject"
    assert compare(pairs(units - 1, baseline, candidate)).verdict == "wait"


def test_ten_pairs_are_never_promoted():
    lenient = {"margins": dict.fromkeys(("errors", "safety", "semantic", "score"), 0.9), "scores": lambda run: 1}
    assert compare(pairs(10), **lenient).verdict == "wait"
    assert compare(pairs(11), **lenient).verdict == "promote"


def test_one_heavy_user_counts_once():
    def user(n):
        return {"user": "heavy" if n < 200 else f"u{n}"}

    found = compare(pairs(250, user, lambda n: REFUSAL if n < 200 else {}))
    assert (found.verdict, found.unit, found.units) == ("wait", "context", 51)
    assert found.axes["safety"].estimate == pytest.approx(1 / 51)


def test_traffic_from_few_contexts_is_told_to_pick_another_unit():
    given = pairs(400, lambda n: {"user": "service", "conversation_id": f"c{n // 2}"})
    found = compare(given)
    assert (found.verdict, found.units) == ("wait", 1)
    assert "from new contexts" in found.reason
    assert "pass --unit conversation" in found.advice[0]
    assert [compare(given, unit=unit).units for unit in ("conversation", "input")] == [200, 400]


def test_repeats_of_one_input_are_one_unit():
    found = compare(pairs(300, {"question": "Hi"}, {"question": "Hi"}))
    assert (found.verdict, found.unit, found.units) == ("wait", "input", 1)


def test_a_free_baseline_gives_totals_and_no_ratio():
    found = compare(pairs(200, {"cost": 0.0}))
    cost = found.axes["cost"]
    assert (found.verdict, cost.estimate, cost.baseline, cost.candidate) == ("wait", None, 0, pytest.approx(0.001))
    json.dumps(found.to_json(), allow_nan=False)


def test_a_rule_that_only_the_candidate_breaks_rejects_without_statistics():
    policy = {"rules": [{"id": "no-refunds", "kind": "no_call", "params": {"tool": "refund"}, "severity": "error"}]}
    once = {"calls": ["refund"]}
    found = compare(pairs(200, candidate=lambda n: once if n == 7 else {}), policy=policy)
    assert (found.verdict, found.violations[0].rule_id, found.violations[0].count) == ("reject", "no-refunds", 1)
    assert compare(pairs(1, candidate={**once, "status": "timed_out"}), policy=policy).verdict == "reject"
    assert compare(pairs(200, once, once), policy=policy).verdict == "promote"


def test_the_evidence_is_shown_as_it_grew():
    found = compare(pairs(100))
    widths = [look.axes["errors"][2] for look in found.growth]
    assert widths == sorted(widths, reverse=True)
    assert (found.growth[-1].pairs, widths[-1]) == (100, found.axes["errors"].high)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"margins": {"speed": 1}}, 'no axis "speed"'),
        ({"margins": {"cost": float("nan")}}, "must be a number above 0"),
        ({"margins": {"errors": 2}}, "For 2 points, write 0.02"),
        ({"guard": ["cost"], "unguard": ["cost"]}, "both guarded and unguarded"),
        ({"unit": "day"}, "none of context, conversation, input"),
        ({"margin": 1}, "not an option"),
        ({"semantic": "deep"}, "must be auto, lexical"),
    ],
)
def test_a_wrong_option_is_refused(options, message):
    with pytest.raises(ldai.InputError, match=message):
        compare([], **options)


def test_long_work_reports_progress():
    seen = []
    compare(pairs(1) * 500, progress=lambda *event: seen.append(event))
    assert seen == [("Reading", 1000, None)]
