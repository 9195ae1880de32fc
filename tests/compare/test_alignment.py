import json

import pytest

import ldai


def cases(shared, name):
    found = json.loads((shared / "vectors" / f"{name}.json").read_text())["cases"]
    assert len(found) > 10
    return found


def test_trajectory_distance_matches_the_vectors_both_ways(shared):
    for case in cases(shared, "trajectory_distance"):
        for a, b in ((case["a"], case["b"]), (case["b"], case["a"])):
            assert ldai.trajectory_distance(a, b) == pytest.approx(case["expected"], abs=1e-12), case["name"]


def test_tool_arg_delta_matches_the_vectors(shared):
    for case in cases(shared, "tool_arg_delta"):
        assert ldai.tool_arg_delta(case["a"], case["b"]) == case["expected"], case["name"]


def test_a_name_is_one_step_however_it_is_spelled():
    assert ldai.trajectory_distance(["a", "search", "b"], ("a", "searches", "b")) == pytest.approx(1 / 3)


def test_arguments_nested_too_deeply_are_refused():
    old, new = [1], [2]
    for _ in range(500):
        old, new = [old], [new]
    with pytest.raises(ldai.InputError, match="nested more than 100"):
        ldai.tool_arg_delta(old, new)
