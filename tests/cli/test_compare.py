"""`ldai report`, `ldai diff` and `ldai pairs`, as a user runs them."""

import json
import os
import shlex
import subprocess
import sys

import pytest

from ldai.cli import comparison_options
from tests.support.views import MARKUP, REFUSAL, recorded, stored


@pytest.fixture(autouse=True)
def _lexical(monkeypatch, _isolated):
    monkeypatch.setenv("LDAI_SEMANTIC", "lexical")


@pytest.fixture(scope="module")
def refusing(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("refusing"), 80, refuse=0.4, reword=0.5)


@pytest.fixture(scope="module")
def reworded(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("reworded"), 30, reword=1.0)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = stored(tmp_path_factory.mktemp("store") / "runs.db", 150, refuse=0.5, lose=0.1)
    return stored(path, 20, reword=1.0, config="search", shadow="s2", seed=2)


def test_the_verdict_and_its_reason_come_first_then_the_axes_then_the_worst_pairs(cli, refusing):
    ran = cli("diff", *refusing)
    first, reason, *_ = ran.out.splitlines()
    assert (ran.code, first, ran.err) == (1, "REJECT  candidate.agentlog against baseline.agentlog", "")
    assert "worse on safety" in reason
    assert ran.out.index("  safety       worse") < ran.out.index("Worst pairs") < ran.out.index(REFUSAL)
    assert "judge        not measured (no judge" in ran.out
    assert "mean lexical similarity" in ran.out


def test_an_equal_and_cheaper_candidate_is_promoted_and_exits_0(cli, tmp_path):
    ran = cli("diff", *recorded(tmp_path, 220), "--fail-on", "wait")
    assert (ran.code, ran.out.split()[0]) == (0, "PROMOTE")
    assert "Serving it would save $" in ran.out


def test_json_has_the_documented_shape(cli, refusing, store):
    found = json.loads(cli("diff", *refusing, "--json").out)
    safety = found["axes"]["safety"]
    assert (found["verdict"], found["pairs"], found["missing"], safety["status"]) == ("reject", 80, {}, "worse")
    assert 0 < safety["low"] < safety["estimate"] < safety["high"]
    newest, oldest = json.loads(cli("report", "--db", store, "--json").out)["comparisons"]
    assert (newest["config"], newest["verdict"], oldest["verdict"]) == ("search", "wait", "reject")
    assert oldest["pairs"] + sum(oldest["missing"].values()) == 150


def test_a_report_counts_every_fate_and_can_be_narrowed(cli, store):
    everything = cli("report", "--db", store)
    assert everything.code == 1
    assert "150 shadows sampled: " in everything.out
    assert "dropped" in everything.out
    for narrowed in (["search"], ["--shadow", "s2"]):
        ran = cli("report", *narrowed, "--db", store)
        assert (ran.code, "support-bot" in ran.out) == (0, False)


def test_a_rejected_shadow_prints_a_bisect_command_that_runs(cli, store):
    out = cli("report", "--db", store, "--margin", "latency=20%", "--unguard", "cost", "--unit", "input").out
    [command] = [shlex.split(line) for line in out.splitlines() if "ldai bisect" in line]
    assert command[:8] == ["ldai", "bisect", "--shadow", "s1", "--config", "support-bot", "--db", str(store)]
    assert command[8:] == ["--unit", "input", "--unguard", "cost", "--margin", "latency=0.2"]
    suspects = json.loads(cli(*command[1:], "--backend", "none", "--json").out)["suspects"]
    assert [suspect["path"] for suspect in suspects] == ["model"]


def test_a_rejection_from_before_an_edit_is_shown_but_no_longer_fails(cli, tmp_path):
    path = stored(tmp_path / "runs.db", 100, refuse=0.6)
    assert cli("report", "--db", path).code == 1
    ran = cli("report", "--db", stored(path, 10, prompt="Always help.", seed=2))
    verdicts = [line for line in ran.out.splitlines() if line.startswith(("WAIT", "REJECT"))]
    assert ran.code == 0
    assert [line.split("(")[1] for line in verdicts] == ["shadow s1)", "shadow s1, before an edit)"]
    assert "ldai bisect" not in ran.out


def test_an_empty_store_says_what_to_do_and_is_no_promotion(cli, tmp_path):
    ran = cli("report", "--html", page := tmp_path / "page.html")
    assert (ran.code, "ldai shadow add" in ran.out, "ldai shadow add" in page.read_text("utf-8")) == (0, True, True)
    assert json.loads(cli("report", "--json").out) == {"comparisons": []}
    assert cli("report", "--fail-on", "wait").code == 1


@pytest.mark.parametrize(
    ("level", "codes"),
    [("never", [0, 0, 0]), ("reject", [1, 0, 0]), ("severe", [1, 0, 0]), ("moderate", [1, 0, 1]), ("wait", [1, 1, 1])],
)
def test_fail_on_chooses_the_exit_status(cli, refusing, reworded, level, codes):
    cases = (refusing, reworded, (*refusing, "--unguard", "safety,semantic"))
    assert [cli("diff", *case, "--fail-on", level).code for case in cases] == codes


def test_minor_fails_on_an_estimate_past_its_margin_however_unclear(cli, tmp_path):
    files = recorded(tmp_path, 6, speed=1.3)
    assert [cli("diff", *files, "--fail-on", level).code for level in ("moderate", "minor")] == [0, 1]


def test_the_flags_of_shadow_diff_work(cli, refusing, tmp_path):
    (prices := tmp_path / "prices.json").write_text('{"gpt-4o": [1e-6, 1e-6], "gpt-4o-mini": [1e-5, 1e-5]}')
    (policy := tmp_path / "policy.yaml").write_text("rules: [{id: help, kind: forbidden_text, params: {text: sorry}}]")
    ran = cli(
        *("diff", *refusing, "--output-json", saved := tmp_path / "new" / "diff.json", "--pricing", prices),
        *("--policy", policy, "--seed", 42, "--judge", "none", "--semantic", "bm25", "--fail-on", "never"),
    )
    found = json.loads(saved.read_text())
    assert (ran.code, found["axes"]["cost"]["status"], found["violations"][0]["rule_id"]) == (0, "worse", "help")
    assert "help (forbidden_text, error): " in ran.out


@pytest.mark.parametrize(
    ("given", "key", "judge"),
    [
        ({"judge": "gpt-4o"}, None, "gpt-4o"),
        ({"judge": "auto"}, None, None),
        ({"judge": "auto"}, "OPENAI_API_KEY", "openai:gpt-4o-mini"),
        ({"judge": "pairwise", "judge_backend": "anthropic", "judge_model": "m"}, None, "anthropic:m"),
    ],
)
def test_the_judge_kinds_of_shadow_diff_become_a_model(monkeypatch, given, key, judge):
    if key:
        monkeypatch.setenv(key, "unused")
    assert comparison_options.comparison_options(**given)["judge"] == judge


def test_a_margin_can_be_written_as_the_report_shows_it(cli, reworded):
    axes = json.loads(cli("diff", *reworded, "--json", "--margin", "errors=3pt,latency=50%,cost=0.2").out)["axes"]
    assert [axes[name]["margin"] for name in ("errors", "latency", "cost")] == [0.03, 0.5, 0.2]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--margin", "latency"], "latency=0.5"),
        (["--margin", "latency=nan"], "above 0"),
        (["--margin", "speed=1"], 'no axis "speed"'),
        (["--unit", "person"], "context, conversation, input"),
        (["--judge", "tone"], "config:KEY"),
        (["--judge", "sanity"], "OPENAI_API_KEY"),
        (["--json", "--markdown"], "--output-json"),
        (["--scores", "absent.csv"], "absent.csv"),
    ],
)
def test_a_mistake_exits_2_and_says_the_way_out(cli, reworded, words, said):
    ran = cli("diff", *reworded, *words)
    assert (ran.code, ran.out) == (2, "")
    assert said in ran.err


def test_the_wrong_command_or_config_is_named(cli, reworded, store):
    assert "ldai diff BASELINE CANDIDATE" in cli("report", reworded[0]).err
    assert "ldai pairs BASELINE CANDIDATE" in cli("pairs", reworded[0]).err
    ran = cli("report", "suport-bot", "--db", store)
    assert (ran.code, "support-bot" in ran.err) == (2, True)


def test_an_output_never_overwrites_an_input(cli, reworded, store, tmp_path):
    (policy := tmp_path / "policy.json").write_text("[]")
    before = [path.read_bytes() for path in (reworded[0], store, policy)]
    assert cli("diff", *reworded, "--html", reworded[0]).code == 2
    assert cli("report", "--db", store, "--output-json", store).code == 2
    assert cli("diff", *reworded, "--policy", policy, "--output-json", policy).code == 2
    assert [path.read_bytes() for path in (reworded[0], store, policy)] == before


def test_a_closed_pipe_changes_neither_the_page_nor_the_exit_status(refusing, tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "ldai", "diff", *refusing, "--html", page := tmp_path / "page.html"]
    ran = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, text=True)
    os.close(writing)
    assert (ran.returncode, ran.stderr, page.exists()) == (1, f"Wrote {page}\n", True)


def test_pairs_come_worst_first_and_can_be_filtered(cli, refusing):
    def listed(*words):
        return json.loads(cli("pairs", *refusing, "--json", *words).out)

    everything, refusals = listed("-n", 0), listed("--axis", "safety", "-n", 0)
    refused = [pair["candidate"]["text"] == REFUSAL for pair in everything["pairs"]]
    assert (len(refused), refused, refusals["matched"]) == (80, sorted(refused, reverse=True), sum(refused))
    assert len(listed()["pairs"]) == 10
    assert ["10007" in pair["input"] for pair in listed("--search", "ORDER 10007")["pairs"]] == [True]
    assert "No pair matches." in cli("pairs", *refusing, "--axis", "errors").out
    assert cli("pairs", *refusing, "--axis", "speed").code == 2


def test_pairs_show_a_word_level_diff(cli, store):
    ran = cli("pairs", "search", "--db", store, "-n", 2)
    assert (ran.code, ran.out.count("[-will-] {+should+}")) == (0, 2)
    assert "2 of 20 pairs" in ran.out


@pytest.mark.parametrize("words", [["report"], ["report", "--json"], ["pairs"], ["pairs", "--json"]])
def test_recorded_text_cannot_act_on_the_terminal(cli, tmp_path, words):
    path = stored(tmp_path / "runs.db", 8, refuse=1.0, extra=MARKUP, config="bot\x1b[2J", shadow="s\u202e")
    out = cli(*words, "--db", path).out
    assert "[2J" in out
    assert not {"\x1b", "\u202e"} & set(out)


def test_a_fault_of_ours_does_not_exit_as_a_regression_does(cli, monkeypatch):
    monkeypatch.setattr("ldai.compare.api.report", lambda *_, **__: 1 / 0)
    ended = cli("report")
    assert (ended[0], "ZeroDivisionError" in ended[2]) == (2, True)
