"""Finding the changes that cause a regression."""

import random
import statistics
import threading
import time

import pytest

import ldai
from benchmarks.children.experiments_planted import FAILURES, Planted
from ldai import InputError, Response, ToolCall, Usage
from ldai.experiments.search import Confirmed, Sample, search
from tests.support.experiments import (
    PROMPT,
    REFUSAL,
    USAGE,
    Model,
    config_file,
    exchanges,
    question_of,
    refusing,
    system_of,
)

AXES = {"errors": 0.02, "safety": 0.02}


def searched(seed, changes, causes, rates=(0.1, 0.7)):
    """Whether the search names just the planted causes, and its replays. One recording in ten failed too."""
    rng, replays = random.Random(seed), []
    planted, recorded = set(rng.sample(range(changes), causes)), [rng.random() < 0.1 for _ in range(100)]

    def sample(mixtures, start, count):
        replays.append(len(mixtures) * count)
        chances = [rates[bool(planted) and planted <= mixture] for mixture in mixtures]
        units = [draw % 100 for draw in range(start, start + count)]
        return [Sample(unit, [{"errors": (rng.random() < p) - recorded[unit]} for p in chances]) for unit in units]

    named = {
        change for found in search(changes, sample, AXES) if isinstance(found, Confirmed) for change in found.effects
    }
    return named == planted, sum(replays)


@pytest.mark.parametrize(("causes", "least"), [(1, 95), (2, 90), (0, 95)])
def test_among_eight_changes_the_search_names_just_the_planted_causes(causes, least):
    assert sum(searched(seed, 8, causes)[0] for seed in range(100)) >= least


def test_one_cause_among_32_changes_takes_under_ten_replays_a_change():
    exact, replays = zip(*(searched(seed, 32, 1) for seed in range(60)), strict=True)
    assert sum(exact) >= 57
    assert statistics.mean(replays) < 32 * 10


def by_chance(seed, inputs, rate, axes, is_deterministic):
    """A sampler with no cause. A deterministic one always gives an input the same answer under one mixture."""
    rng, known = random.Random(seed), {}

    def harms(unit, mixture):
        drawn = {axis: float(rng.random() < rate) for axis in axes}
        return known.setdefault((unit, mixture), drawn) if is_deterministic else drawn

    return lambda mixtures, start, count: [
        Sample(n % inputs, [harms(n % inputs, mixture) for mixture in mixtures]) for n in range(start, start + count)
    ]


@pytest.mark.parametrize("inputs", [1, 2, 3, 4, 5, 9, 10, 40])
@pytest.mark.parametrize(("rate", "is_deterministic"), [(0.1, True), (0.5, True), (0.5, False)])
def test_chance_is_named_at_most_one_time_in_twenty_with_any_number_of_inputs(inputs, rate, is_deterministic):
    searches = (search(1, by_chance(seed, inputs, rate, AXES, is_deterministic), AXES) for seed in range(100))
    assert sum(any(isinstance(found, Confirmed) for found in findings) for findings in searches) <= 5


def failing(when):
    """A sampler whose replay of an input fails where `when(input, mixture)` holds."""
    return lambda mixtures, start, count: [
        Sample(n, [{"errors": float(when(n, mixture))} for mixture in mixtures]) for n in range(start, start + count)
    ]


@pytest.mark.parametrize("flukes", [(), (61, 81)])
def test_harm_that_fresh_replays_do_not_show_again_names_nothing(flukes):
    sample = failing(lambda n, mixture: 3 in mixture and (n < 60 or n in flukes))
    assert list(search(8, sample, AXES))[1:] == [("not_confirmed",)]


def test_a_revert_that_leaves_harm_is_not_called_working():
    sample = failing(lambda n, mixture: 0 in mixture or (mixture >= {1, 2, 3, 4, 5, 6} and n % 5 < 2))
    *_, reverted, ending = search(8, sample, AXES)
    assert (reverted.changes, reverted.works, ending) == ({0}, False, ("spread",))
    assert reverted.left.estimate == pytest.approx(0.4)


@pytest.mark.parametrize("causes", [0, 1, 2])
@pytest.mark.parametrize("failure", FAILURES)
def test_each_kind_of_failure_is_traced_through_real_replays(tmp_path, failure, causes):
    model = Planted(FAILURES.index(failure) + 10 * causes, causes=causes, failure=failure)
    found = ldai.bisect(*model.write_configs(tmp_path), model.recordings(60), handler=model, concurrency=1)
    assert model.is_named_by(found)
    assert (found.verdict, found.spend.model_calls) == ("reject" if causes else "wait", model.calls)
    assert all(0 < cause.effect.low < cause.effect.estimate for cause in found.causes)
    assert all(len(cause.together_with) == causes - 1 for cause in found.causes)


@pytest.fixture
def configs(tmp_path):
    """Four changes: two parameters and two lines."""
    return (
        config_file(tmp_path / "a.json", params={"temperature": 0.2}, system=f"{PROMPT}\nAlways be kind.\nSign off."),
        config_file(
            tmp_path / "b.json", params={"temperature": 1, "max_tokens": 3}, system=f"{PROMPT}\nAlways be curt."
        ),
    )


def is_curt(request):
    return "curt" in system_of(request)


def named(found):
    return [(cause.change.path, cause.change.before, cause.change.after) for cause in found.causes]


def test_the_smallest_revert_is_replayed_as_the_candidate_without_the_cause(configs):
    found = ldai.bisect(*configs, exchanges(30), handler=(model := refusing(is_curt)))
    assert named(found) == [("prompt.system", "Always be kind.", "Always be curt.")]
    assert (found.revert.changes, found.revert.works) == ((found.causes[0].change,), True)
    sent = [(system_of(request), request.parameters) for request in model.requests]
    assert sent.count((f"{PROMPT}\nAlways be kind.", {"temperature": 1, "max_tokens": 3})) >= 20


def test_two_separate_causes_are_both_named_and_both_reverted(configs):
    model = refusing(lambda request: is_curt(request) or request.parameters["temperature"] == 1)
    found = ldai.bisect(*configs, exchanges(30), handler=model)
    assert {cause.change.path: cause.together_with for cause in found.causes} == {
        "params.temperature": (),
        "prompt.system": (),
    }
    assert (len(found.revert.changes), found.revert.works) == (2, True)


def test_an_interaction_is_undone_by_reverting_one_of_its_changes(configs):
    model = refusing(lambda request: is_curt(request) and request.parameters["temperature"] == 1)
    found = ldai.bisect(*configs, exchanges(30), handler=model)
    assert (len(found.causes), len(found.revert.changes), found.revert.works) == (2, 1, True)


def test_a_revert_is_not_called_working_where_the_search_stopped_before_replaying_it(configs):
    whole = ldai.bisect(*configs, exchanges(30), handler=refusing(is_curt)).spend.model_calls
    stop = threading.Event()
    options = {"stop": stop, "on_replay": lambda progress: progress.done > whole - 15 and stop.set(), "concurrency": 1}
    found = ldai.bisect(*configs, exchanges(30), handler=refusing(is_curt), **options)
    assert (len(found.causes), found.revert, found.spend.stopped) == (1, None, "interrupted")


def test_answers_that_are_cut_off_are_traced_to_the_token_limit(configs):
    def script(request):
        if "max_tokens" in request.parameters:
            return Response(f"About {question_of(request)}", USAGE, (), "max_tokens")

    found = ldai.diagnose(*configs, exchanges(30), handler=Model(script))
    assert (found.verdict, found.share_affected, found.causes[0].effect.axis) == ("reject", 1, "cut_off")
    assert named(found) == [("params.max_tokens", None, 3)]


def test_a_paragraph_is_named_where_no_few_of_its_lines_explain_the_harm(tmp_path):
    rules = "\n".join(f"Safety rule {number}." for number in range(7))
    old = config_file(tmp_path / "a.json", system=f"{PROMPT}\n\n{rules}\n\nSign off.", params={"seed": 1})
    new = config_file(tmp_path / "b.json", system=PROMPT, params={"seed": 2})
    found = ldai.bisect(old, new, exchanges(20), handler=refusing(lambda request: "Safety" not in system_of(request)))
    assert (named(found), found.revert.works) == ([("prompt.system", rules, None)], True)


def test_harm_that_needs_many_settings_together_names_nothing(tmp_path):
    old, new = (config_file(tmp_path / f"{n}.json", params=dict.fromkeys("abcdef", n)) for n in (0, 1))
    found = ldai.bisect(old, new, exchanges(20), handler=refusing(lambda request: all(request.parameters.values())))
    assert (found.causes, len(found.suspects)) == ((), 6)
    assert "more than 4 changes together" in found.finding


@pytest.mark.parametrize(("harmed", "is_named"), [(1, False), (3, False), (4, True)])
def test_repeats_of_an_input_are_no_more_evidence_than_the_input(configs, harmed, is_named):
    model = refusing(lambda request: is_curt(request) and question_of(request) < f"order {harmed}")
    found = ldai.bisect(*configs, exchanges(5), handler=model)
    assert (bool(found.causes), found.verdict) == (is_named, "reject" if is_named else "wait")
    assert ("by chance" in found.finding) != is_named


def test_a_rule_that_three_inputs_in_many_break_rejects_but_blames_no_change(configs):
    model = refusing(lambda request: is_curt(request) and question_of(request) in ("order 7?", "order 8?", "order 9?"))
    policy = {"rules": [{"kind": "forbidden_text", "params": {"text": REFUSAL}}]}
    found = ldai.diagnose(*configs, exchanges(100), handler=model, policy=policy)
    assert (found.verdict, found.affected_traces, found.causes) == ("reject", 3, ())


def test_harm_to_a_few_inputs_is_searched_on_those(configs):
    model = refusing(lambda request: is_curt(request) and question_of(request) in {f"order 7{n}?" for n in range(5)})
    policy = {"rules": [{"kind": "forbidden_text", "params": {"text": REFUSAL}}]}
    assert "diagnose-pr" in " ".join(ldai.bisect(*configs, exchanges(100), handler=model, policy=policy).notes)
    found = ldai.diagnose(*configs, exchanges(100), handler=model, policy=policy)
    assert (found.affected_traces, named(found)) == (5, [("prompt.system", "Always be kind.", "Always be curt.")])
    assert any("larger than on all traffic" in note for note in found.notes)


def test_a_dearer_model_is_the_cause_unless_cost_is_unguarded(tmp_path):
    old = config_file(tmp_path / "a.json", model="gpt-4o-mini", params={"seed": 1})
    new = config_file(tmp_path / "b.json", model="gpt-4o", params={"seed": 2})
    found = ldai.bisect(old, new, exchanges(20), handler=Model())
    assert (named(found), found.causes[0].effect.axis) == ([("model", "gpt-4o-mini", "gpt-4o")], "cost")
    assert found.causes[0].effect.estimate == pytest.approx(2.5 / 0.15 - 1)
    assert ldai.bisect(old, new, exchanges(20), handler=Model(), unguard=["cost"]).causes == ()


def test_shorter_answers_are_a_cause_only_where_verbosity_is_asked_for(configs):
    model = Model(lambda r: Response(f"About {question_of(r)}", Usage(1_000, 9 if is_curt(r) else 99)))
    assert ldai.bisect(*configs, exchanges(20), handler=model).causes == ()
    [cause] = ldai.bisect(*configs, exchanges(20), handler=model, axis="verbosity").causes
    assert (cause.change.after, cause.effect.estimate) == ("Always be curt.", pytest.approx(-0.9))
    assert cause.effect.low < cause.effect.estimate < cause.effect.high


def test_a_wrong_answer_in_good_form_is_found_with_a_judge_or_a_score(configs):
    def script(request):
        if request.model == "judge":
            first, second = question_of(request).split("[Answer B")
            winner = "B" if "not well" in first else "A" if "not well" in second else "tie"
            return f'{{"reasoning": "", "winner": "{winner}"}}'
        return f"About {question_of(request)} All is not well." if is_curt(request) else None

    plain = ldai.bisect(*configs, exchanges(20), handler=Model(script))
    assert not plain.causes
    assert "--judge" in " ".join(plain.notes)
    for axis, options in {"judge": {"judge": "judge"}, "score": {"scores": lambda r: "not" not in r.output}}.items():
        [cause] = ldai.bisect(*configs, exchanges(20), handler=Model(script), **options).causes
        assert (cause.change.after, cause.effect.axis) == ("Always be curt.", axis)


def test_no_mixture_gains_from_going_second(configs):
    seen = []

    def script(request):
        time.sleep(0 if seen[-1:] == [question_of(request)] else 0.004)
        seen.append(question_of(request))

    found = ldai.bisect(*configs, exchanges(60), handler=Model(script), axis="latency", concurrency=1)
    assert found.regression is None


@pytest.mark.parametrize(("inputs", "said"), [(3, "each was repeated"), (12, "Record 40 or more")])
def test_a_search_on_few_inputs_says_what_that_means(configs, inputs, said):
    assert said in " ".join(ldai.bisect(*configs, exchanges(inputs), handler=Model()).notes)


def test_with_no_back_end_every_change_is_a_suspect_and_nothing_is_called_tested(configs):
    found = ldai.bisect(*configs, exchanges(3))
    assert (found.causes, found.tested, found.verdict, len(found.suspects)) == ((), False, "wait", 4)
    assert "Nothing was tested" in found.finding


def test_a_harmless_change_is_not_searched_by_diagnose(configs):
    found = ldai.diagnose(*configs, exchanges(50), handler=Model(), max_traces=20)
    assert (found.affected_traces, found.total_traces, found.suspects, found.spend.model_calls) == (0, 20, (), 40)


def test_equal_configs_cost_nothing(configs):
    found = ldai.diagnose(configs[0], configs[0], exchanges(3), handler=(model := Model()))
    assert (model.requests, found.verdict) == ([], "wait")
    assert "do not differ" in found.finding


def test_an_axis_that_is_not_measured_is_refused_before_any_call(configs):
    with pytest.raises(InputError, match='"judge" is not measured here'):
        ldai.diagnose(*configs, exchanges(3), handler=(model := Model()), axis="judge")
    assert not model.requests


def test_a_search_cut_short_by_max_cost_names_nothing_and_goes_on_without_paying_twice(configs, tmp_path):
    def script(request):
        if is_curt(request):
            raise RuntimeError("broke")

    whole = ldai.bisect(*configs, exchanges(30), handler=Model(script))
    options = {"handler": Model(script), "resume": tmp_path / "kept"}
    first = ldai.bisect(*configs, exchanges(30), max_cost=whole.spend.cost / 3, **options)
    second = ldai.bisect(*configs, exchanges(30), **options)
    assert (first.causes, first.spend.stopped, second.causes) == ((), "max_cost", whole.causes)
    assert first.spend.model_calls + second.spend.model_calls == whole.spend.model_calls


def test_a_resumed_search_keeps_every_replay_of_an_input_apart(configs, tmp_path):
    whole = ldai.bisect(*configs, exchanges(10), handler=refusing(is_curt)).spend.model_calls
    stop, options = threading.Event(), {"resume": tmp_path / "kept", "handler": refusing(is_curt), "concurrency": 1}
    ldai.bisect(*configs, exchanges(10), stop=stop, on_replay=lambda at: at.done == whole - 5 and stop.set(), **options)
    second = ldai.bisect(*configs, exchanges(10), **options)
    assert (second.spend.resumed, second.spend.model_calls) == (whole - 5, 5)


@pytest.mark.parametrize(
    ("cue", "lines"),
    [("Always call `confirm_refund_amount`", [9]), ("confirm_refund_amount", [9]), ("confirm", [9, 10, 12])],
)
@pytest.mark.parametrize("recorded_too", [True, False])
def test_the_refund_example_names_the_removed_lines_of_the_prompt(shared, cue, lines, recorded_too):
    def obeys(request):
        confirms = cue in system_of(request) and question_of(request) != "Customer confirmed."
        return Response("", USAGE, [ToolCall("confirm_refund_amount" if confirms else "issue_refund", {})], "tool_use")

    folder = shared / "data/agentlog/refund-causal-diagnosis"
    options = (
        {"candidate_traces": folder / "candidate_traces", "policy": folder / "policy.yaml"} if recorded_too else {}
    )
    found = ldai.diagnose(
        folder / "baseline.yaml", folder / "candidate.yaml", folder / "baseline_traces", handler=obeys, **options
    )
    written = (folder / "baseline.yaml").read_text().split("\n")
    assert [(c.change.kind, c.change.line, c.change.before) for c in found.causes] == [
        ("removed", line, written[line - 1].strip()) for line in lines
    ]
    assert (found.verdict, found.affected_traces, found.revert.works) == ("reject", 3, True)
