import json
from collections import Counter

import pytest
from hypothesis import given, settings, strategies as st

from ldai.core.errors import OutputError, ProviderError
from ldai.core.messages import Response
from ldai.rules.evaluation import evaluate
from ldai.rules.gate import gate
from ldai.rules.invariants import DIMENSIONS, Learned
from ldai.rules.learning.learner import SAMPLE_RUNS, learn
from tests.support.rules import agent_run, refund_calls, refund_run
from tests.support.taubench import FAULTS, held_out, successful_conversations

HEALTHY = [refund_run(number) for number in range(30)]
FIND, REFUND, NOTIFY = refund_calls(77)


def learned_from(runs, **options):
    return Learned("support", len(runs), 0.0, tuple(learn(runs, "support", **options).invariants))


def broken(run, learned):
    return {found.kind: found.severity for found in reversed(evaluate(run, learned).violations)}


@pytest.fixture(scope="module")
def refunds():
    return learned_from(HEALTHY)


def test_held_out_taubench_runs_pass_and_planted_faults_are_caught(shared):
    conversations = successful_conversations(shared)
    assert len(conversations) == 84
    splits = [held_out(conversations, seed) for seed in range(6)]
    assert all(split["normal", "critical"] <= 0.05 * 42 for split in splits)
    total = sum(splits, Counter())
    assert total["faults", "blocked"] >= 0.9 * total["faults", "runs"]
    for name in (fault.__name__ for fault in FAULTS):
        assert total[name, "flagged"] >= 0.85 * total[name, "runs"] > 85


def test_a_new_healthy_run_passes_in_all_three_dimensions(refunds):
    passed = evaluate(refund_run(77), refunds).having("passed")
    assert len(passed) == len(refunds.invariants)
    assert {check.invariant.dimension for check in passed} == set(DIMENSIONS[:3])


@pytest.mark.parametrize(
    ("change", "kind", "severity"),
    [
        ({"calls": [FIND, REFUND]}, "call_count", "critical"),
        ({"calls": [FIND, REFUND]}, "never_last", "error"),
        ({"calls": [REFUND, FIND, NOTIFY]}, "must_call_first", "critical"),
        ({"calls": [FIND, NOTIFY, REFUND]}, "must_call_before", "critical"),
        ({"calls": [FIND, FIND, FIND, REFUND, NOTIFY]}, "max_repeats", "critical"),
        ({"calls": [FIND, REFUND, REFUND, NOTIFY]}, "call_count", "warning"),
        ({"calls": [FIND, REFUND, "wipe", NOTIFY]}, "only_calls", "warning"),
        ({"calls": [FIND, REFUND, "wipe", NOTIFY]}, "step_count", "warning"),
        ({"calls": [FIND, ("refund", {"card": "cash", "amount": 5}, REFUND[2]), NOTIFY]}, "must_flow", "error"),
        (
            {"calls": [FIND, ("refund", {"card": "card_1", "amount": 97}, REFUND[2]), NOTIFY]},
            "no_invented_ids",
            "error",
        ),
        ({"answer": "All good.\n- Number R7799"}, "output_matches", "warning"),
        ({"answer": "Your refund is on its way.\n- Reference R7799\nBye"}, "output_lines", "warning"),
        ({"answer": "I'm sorry, but I can't help with that."}, "output_lacks", "error"),
    ],
)
def test_a_fault_breaks_the_invariant_of_its_kind(refunds, change, kind, severity):
    assert broken(refund_run(77, **change), refunds)[kind] == severity


def test_a_run_that_failed_is_a_critical_violation_even_if_its_steps_are_normal(refunds):
    failed = refund_run(77, status="failed", error="No mailbox for ada@example.com")
    [found] = evaluate(failed, refunds).violations
    assert (found.severity, found.observed) == ("critical", "failed: No mailbox for [REDACTED:email]")


def test_a_json_format_is_learned_with_its_usual_keys():
    answers = [json.dumps({"label": "ok", "score": n / 2, **({"note": "x"} if n % 2 else {})}) for n in range(20)]
    learned = learned_from([agent_run(answer=answer) for answer in answers])
    assert not broken(agent_run(answer='{"score": 1, "label": "bad"}'), learned)
    for answer in ('{"label": "ok"}', '{"label": "ok", "score": "1"}', "Sure!"):
        assert broken(agent_run(answer=answer), learned) == {"output_json": "critical"}


def test_a_phrase_is_matched_as_text_and_not_as_a_pattern():
    learned = learned_from([agent_run(answer=f"Total (in $) due: {chr(97 + n)}") for n in range(20)])
    assert not broken(agent_run(answer="Total (in $) due: z"), learned)
    assert "output_matches" in broken(agent_run(answer="Total in due: z"), learned)


def test_the_score_is_the_weighted_sum_and_the_threshold_cuts_by_it(refunds):
    scores = {each.description: each.score for each in refunds.invariants}
    assert scores['Every run calls "refund".'] == pytest.approx(0.4 * 31 / 32 + 0.25 + 0.25)
    assert scores["The output never has a refusal."] == pytest.approx(0.4 * 31 / 32 + 0.25 * 0.3 + 0.25 * 0.8 - 0.01)
    strict = learn(HEALTHY, threshold=0.8)
    assert {each.description for each in strict.invariants} == {text for text, score in scores.items() if score > 0.8}
    assert strict.below_threshold == len(scores) - len(strict.invariants) > 0


def test_too_few_completed_runs_teach_nothing():
    lesson = learn([*HEALTHY[:9], *(run._replace(status="failed") for run in HEALTHY[9:])])
    assert (lesson.too_few, lesson.runs, lesson.invariants) == (True, 9, [])


def test_thin_evidence_or_an_exception_lowers_the_severity():
    skipping = refund_run(77, [FIND, REFUND])
    assert broken(skipping, learned_from(HEALTHY[:10]))["call_count"] == "error"
    assert broken(skipping, learned_from([*HEALTHY, *HEALTHY, skipping]))["call_count"] == "error"
    assert broken(skipping, learned_from([*HEALTHY, skipping]))["call_count"] == "warning"
    assert "call_count" not in broken(skipping, learned_from([*HEALTHY, *[skipping] * 3]))


def test_an_order_that_may_be_luck_is_not_learned():
    runs = [agent_run(*["a"] * 30, "b") for _ in range(10)]
    assert not {each.kind for each in learn(runs).invariants} & {"must_call_before", "call_order"}


def test_runs_past_the_sample_can_refute_a_rule():
    lesson = learn([agent_run("a")] * SAMPLE_RUNS + [agent_run()] * 50)
    assert lesson.runs == SAMPLE_RUNS + 50
    assert 'Every run calls "a".' not in [each.description for each in lesson.invariants]


TEXTS = st.text('a1_ \n\\"{}[](*.\u00e9\u4e2d\0', max_size=12)
CALLS = st.tuples(st.sampled_from(["a", "b", "", "a b"]), TEXTS | st.dictionaries(TEXTS, TEXTS, max_size=2), TEXTS)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.lists(CALLS, max_size=4), TEXTS), min_size=1, max_size=3))
def test_what_is_learned_is_a_policy_that_its_own_runs_pass(shapes):
    runs = [agent_run(*calls, answer=answer) for calls, answer in shapes] * 10
    assert gate(runs, json.loads(json.dumps(learned_from(runs).policy))).passed


class Model:
    """Proposes what it is given. As a judge, it finds a criterion met if its last word is in the answer."""

    def __init__(self, **proposals):
        self.proposals, self.judged = proposals, 0

    def __call__(self, request):
        if not request.messages[0].text.startswith("The criterion"):
            return json.dumps(self.proposals)
        self.judged += 1
        met = request.messages[0].text.split()[-1] in request.messages[-1].text
        return json.dumps({"score": int(met), "reasoning": "Looked for the word."})


@pytest.fixture(scope="module")
def with_model():
    present, criteria = [r"R\d+99", "thanks", "(?<=a)b", ".*", 7], ["It gives a Reference", "It is a poem"]
    model = Model(present=present, absent=["(?i)voucher", "refund"], criteria=criteria)
    return learned_from(HEALTHY, model="m", handlers={"*": model})


def test_a_models_proposals_are_kept_only_if_the_runs_bear_them_out(with_model):
    kept = [each.params for each in with_model.invariants if each.model]
    assert kept == [{"pattern": r"R\d+99"}, {"pattern": "(?i)voucher"}, {"criterion": "It gives a Reference"}]
    assert "judge" not in [rule["kind"] for rule in with_model.policy["rules"]]


def test_the_proposing_model_sees_redacted_outputs():
    seen = []
    runs = [agent_run(answer="Write to ada@example.com") for _ in range(10)]
    learn(runs, model="m", handlers={"*": lambda request: seen.append(request.messages[-1].text) or "{}"})
    assert json.loads(*seen) == ["Write to [REDACTED:email]"] * 10


def test_a_model_that_fails_to_propose_is_an_error():
    with pytest.raises(OutputError, match="did not answer with a JSON object"):
        learn(HEALTHY, model="m", handlers={"*": lambda _: "Happy to help!"})
    with pytest.raises(ProviderError, match="could not be asked"):
        learn(HEALTHY, model="m", handlers={"*": lambda _: 1 / 0})


def test_the_judge_comes_last_and_is_skipped_after_a_critical_violation(with_model):
    handlers = {"*": (model := Model())}
    runs = (refund_run(77), refund_run(77, answer="Sent R7799."), refund_run(77, [FIND, REFUND]))
    last = [evaluate(run, with_model, handlers=handlers).checks[-1] for run in runs]
    assert [check.status for check in last] == ["passed", "failed", "skipped"]
    assert "Looked for the word." in last[1].violations[0].observed
    assert evaluate(runs[0], with_model, False, handlers).checks[-1].status == "skipped"
    assert model.judged == 2


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (Response("", stop_reason="max_tokens"), "token"),
        (Response('{"score": 1, "reas', stop_reason="max_tokens"), "token"),
        (Response('{"reasoning": "Fine."}'), "no score"),
    ],
)
def test_a_judge_without_a_score_is_never_a_pass(refunds, reply, why):
    check = evaluate(refund_run(77), refunds, "m", {"*": lambda _: reply}).checks[-1]
    assert check.status == "unjudged"
    assert why in check.note
