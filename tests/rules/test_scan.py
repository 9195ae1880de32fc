import random
from itertools import permutations
from statistics import fmean, pvariance

import pytest

from ldai.core.variation import Input
from ldai.rules.scan.scanner import scan
from ldai.rules.scan.sightings import Coincidence
from ldai.rules.scan.significance import History, excesses
from tests.support.rules import MODELS, agent_run, traffic


@pytest.mark.parametrize("model", MODELS)
def test_an_unchanged_model_raises_at_most_5_percent_false_alarms(model):
    scans = [scan(traffic(lambda chance, *_: MODELS[model](chance), 110, seed=seed)) for seed in range(60)]
    assert sum(found.status != "no_change" for found in scans) <= 3


@pytest.mark.parametrize("model", MODELS)
def test_a_switch_midway_is_found_and_dated(model):
    for seed in range(3):
        [change] = scan(traffic(lambda chance, at, _: f"{MODELS[model](chance)} {at >= 100}", seed=seed)).changes
        assert abs(change.began_at - 100) <= (0 if model == "steady" else 5)
        assert change.last_before < change.began_at
        assert change.z > 5


def test_a_model_that_never_repeats_itself_is_no_anomaly():
    found = scan(traffic(lambda chance, *_: str(chance.random())))
    assert (found.status, found.changes, found.unsettled) == ("too_variable", [], [])


def test_new_inputs_with_new_outputs_are_no_change():
    runs = [agent_run(question=f"q{at // 10}", answer=f"a{at // 10}", at=at) for at in range(100)]
    assert scan(runs).status == "no_change"
    assert scan(runs[::10]).status == "no_repeats"


def test_runs_with_other_variables_have_other_inputs():
    runs = traffic(lambda _, at, __: str(at >= 100), input=lambda _, at, __: Input("", {"late": at >= 100}))
    assert scan(runs).status == "no_change"


def test_case_and_spacing_are_no_change():
    assert scan(traffic(lambda _, at, __: "All  good" if at < 100 else "all good")).status == "no_change"


def test_a_change_names_its_runs_and_the_model_version_that_came_with_it():
    runs = traffic(lambda _, at, q: "new" if at >= 150 and q < 4 else "old", model=lambda _, at, __: f"m-{at // 150}")
    [change] = scan(random.Random(0).sample(runs, len(runs))).changes
    assert change.also_changed == [Coincidence("reported_model", "m-0", "m-1")]
    assert sorted(changed[:3] for changed in change.inputs) == [(f"q{q}", "old", "new") for q in range(4)]
    flagged = {run_id for changed in change.inputs for run_id in changed.run_ids}
    assert flagged == {run.id for run in runs if run.output == "new"}


def test_a_setting_that_varies_all_along_is_not_blamed():
    runs = traffic(lambda _, at, __: str(at >= 100), model=lambda chance, at, _: f"build-{at}")
    assert scan(runs).changes[0].also_changed == []


def test_a_tool_that_returns_something_else_is_named():
    runs = [agent_run(("price", {}, f"{at // 10} EUR"), answer=f"{at // 10} EUR", at=at) for at in range(20)]
    assert scan(runs).changes[0].also_changed == [Coincidence("tool_results")]


def test_an_old_change_does_not_hide_a_new_one():
    runs = traffic(lambda _, at, __: f"{at >= 100} {at >= 185}", model=lambda _, at, __: f"m-{at // 185}")
    changes = scan(runs).changes
    assert [(change.began_at, len(change.also_changed)) for change in changes] == [(100, 0), (185, 1)]


def test_a_few_changed_inputs_are_dated_among_many_noisy_ones():
    runs = traffic(lambda chance, at, q: str(at >= 2000) if q < 20 else chance.choice("abc"), 4000, 200)
    assert [abs(change.began_at - 2000) < 50 for change in scan(runs).changes] == [True]


def test_one_steady_input_that_changed_is_listed_but_not_flagged():
    found = scan([agent_run(answer=answer, at=at) for at, answer in enumerate("aaaab")])
    assert found.status == "no_change"
    assert [(changed.before, changed.after, changed.since) for changed in found.unsettled] == [("a", "b", 4)]


@pytest.mark.parametrize("outputs", [(0, 0, 1), (0, 0, 1, 1), (0, 0, 0, 1, 1, 2)])
def test_the_z_score_is_that_of_all_shuffles(outputs):
    for cut in range(1, len(outputs)):
        counts = [sum(a != b for a in order[:cut] for b in order[cut:]) for order in permutations(outputs)]
        [excess] = excesses([History(range(len(outputs)), outputs)], [cut])
        assert excess.z == pytest.approx((counts[0] - fmean(counts)) / (pvariance(counts) ** 0.5 or 1))
