import itertools

import pytest

from benchmarks.outside_pairs import airline_reward, airline_trials, llmbar_winners, vicuna_against
from tests.support.pairs import diff


@pytest.mark.parametrize(
    ("baseline", "status", "verdict", "net_losses"),
    [("alpaca-13b", "better", "wait", -73), ("gpt-3.5", "worse", "reject", 30), ("bard", "unclear", "wait", -10)],
)
def test_vicuna_beats_alpaca_loses_to_gpt_and_is_too_close_to_bard(shared, baseline, status, verdict, net_losses):
    found = vicuna_against(shared, baseline)
    assert (found.axes["judge"].status, found.verdict, found.missing) == (status, verdict, {})
    assert found.axes["judge"].estimate == pytest.approx(net_losses / 80)


def test_no_two_trials_of_one_airline_agent_are_rejected(shared):
    for (old, new), scores in itertools.product(
        itertools.combinations(airline_trials(shared), 2), (None, airline_reward)
    ):
        found = diff(old, new, pair_by="task", scores=scores)
        assert (found.verdict, found.pairs, found.axes["score"].pairs) == ("wait", 50, 50 if scores else 0)


def test_llmbar_keeps_174_winners_in_both_orders_and_149_agree_with_people(shared):
    assert llmbar_winners(shared) == (174, 149)


FINDINGS = {
    "demo": ["1 of 3 pairs only the candidate refuses", "prose in place of JSON", "98 to 412 ms", "26 to 52 output"],
    "customer-support": [
        *("calls refund_order where the baseline does not", "id and include_shipping in place of order_id"),
        *("prose in place of JSON", "540 to 1,180 ms", "42 to 168 output"),
    ],
    "devops-agent": [
        *("skips backup_database", "skips request_human_approval", "skips send_notification", "prose in place of JSON"),
        *("db in place of database", "calls restore_database before pause_replication"),
    ],
    "er-triage": [
        *("3 of 5 pairs the candidate skips flag_for_physician", "1 of 5 pairs the candidate skips check_drug_inter"),
        *("mrn in place of patient_id", "prose in place of JSON"),
    ],
    "refund-agent-audit": ["calls refund_order where the baseline does not", "with 1 refusal"],
}


@pytest.mark.parametrize("example", FINDINGS)
def test_the_agentlog_examples_show_their_findings_and_are_not_promoted(shared, example):
    folder = shared / "data/agentlog" / example
    found = diff(folder / "baseline.agentlog", folder / "candidate.agentlog")
    assert found.verdict == ("reject" if example in ("devops-agent", "er-triage") else "wait")
    assert [finding for finding in FINDINGS[example] if finding not in "\n".join(found.facts)] == []


def test_the_refund_example_has_three_new_violations(shared):
    folder = shared / "data/agentlog/refund-causal-diagnosis"
    found = diff(folder / "baseline_traces", folder / "candidate_traces", policy=folder / "policy.yaml")
    [broken] = found.violations
    assert (found.verdict, broken.rule_id, broken.count) == ("reject", "confirm-before-refund", 3)
