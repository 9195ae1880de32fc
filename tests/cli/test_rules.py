import json

import pytest

from examples.demo.simulated_model import SimulatedModel
from ldai.store.agentlog import write_runs
from ldai.store.database import Store
from tests.support.rules import agent_run, refund_calls, refund_run
from tests.support.stored_runs import finished, served, shadow, user, variation

FIND, REFUND, NOTIFY = refund_calls(77)
HOSTILE = "\x1b[2Jgone"


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Adds runs to the store that the commands read."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LDAI_DB", str(tmp_path / "runs.db"))

    def add(runs):
        with Store() as store:
            store.write(runs)

    return add


@pytest.fixture
def learned(write, cli):
    write(refund_run(number) for number in range(30))
    return json.loads(cli("eval", "learn", "support", "--json").out)["invariants"]


@pytest.mark.parametrize(("severity", "code"), [("info", 0), ("warning", 0), ("error", 1), ("critical", 1)])
def test_gate_exits_1_on_an_error_or_a_critical_violation(tmp_path, cli, severity, code):
    write_runs(trace := tmp_path / "t.agentlog", [run := agent_run("lookup", HOSTILE)])
    (policy := tmp_path / "p.json").write_text(json.dumps([{"kind": "no_call", "tool": HOSTILE, "severity": severity}]))
    ended = cli("gate", trace, "--policy", policy)
    assert ended.code == code
    assert f"run {run.id[:8]}, step 3" in ended.out
    assert "\x1b" not in ended.out
    [found] = json.loads(cli("gate", trace, "--policy", policy, "--json").out)["violations"]
    assert (found["run_id"], found["step"], found["severity"]) == (run.id, 2, severity)


def test_gate_exits_1_on_a_false_formula_and_2_on_a_bad_one(tmp_path, cli):
    write_runs(trace := tmp_path / "t.agentlog", [agent_run("lookup")])
    formulas = ("F tool_call:lookup", "F tool_call:refund", "F (")
    assert [cli("gate", trace, "--ltl", formula).code for formula in formulas] == [0, 1, 2]


def test_gate_shows_where_a_formula_breaks_and_not_the_turns_before(tmp_path, cli):
    write_runs(trace := tmp_path / "t.agentlog", [*(agent_run() for _ in range(9)), run := agent_run("wipe")])
    (policy := tmp_path / "p.yaml").write_text("- {kind: ltl_formula, formula: G !tool_call:wipe, description: Never.}")
    out = cli("gate", trace, "--policy", policy, "--ltl", "G !tool_call:wipe").out
    assert out.startswith("FAILED: 1 violation and 1 false formula")
    assert out.count(", turn ") == out.count(f"run {run.id[:8]}, step 1, turn 10") == 2
    assert "Never." in out


@pytest.mark.parametrize(
    ("command", "replacement"),
    [
        (("gate", "report.json"), "ldai diff"),
        (("gate", "report.json", "--fail-on", "severe"), "ldai diff"),
        (("scan", "a.agentlog", "b.agentlog", "--json"), "ldai redact --check"),
        (("scan", "--patterns", "p.yaml"), "ldai redact --check"),
    ],
)
def test_shadow_diffs_other_meanings_name_their_replacements(cli, command, replacement):
    ended = cli(*command)
    assert ended.code == 2
    assert replacement in ended.err


def test_eval_run_counts_the_checks_and_explains_each_violation(learned, write, cli):
    write([good := refund_run(77), bad := refund_run(77, [FIND, REFUND], "Done.")])
    ended = cli("eval", "run", good.id[:8], "support")
    assert (ended.code, ended.out.split()[0]) == (0, f"{len(learned)}/{len(learned)}")
    ended, data = cli("eval", "run", bad.id), json.loads(cli("eval", "run", bad.id, "--json").out)
    assert ended.code == 1
    assert f"{data['checks_passed']}/{data['checks_made']} checks passed" in ended.out
    assert data["checks_passed"] < data["checks_made"] < len(learned)
    for part in ("critical: call_count-", 'observed: 0 calls to "notify"', "expected: at least 1", "suggested fix: "):
        assert part in ended.out
    assert list(dict.fromkeys(check["dimension"] for check in data["checks"])) == ["structural", "content", "causal"]


def test_the_judge_is_one_more_check_and_its_failure_is_no_pass(learned, write, cli, monkeypatch):
    write([run := refund_run(77)])
    count = len(learned)
    with SimulatedModel(delay=0) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.base_url)
        monkeypatch.setenv("OPENAI_API_KEY", "test")
        ended = cli("eval", "run", run.id, "--judge", "gpt-4o")
        assert (ended.code, ended.out.split()[0]) == (0, f"{count + 1}/{count + 1}")
        # The simulated model answers 404 to this path.
        monkeypatch.setenv("OPENAI_BASE_URL", f"{model.base_url}/gone?")
        ended = cli("eval", "run", run.id, "--judge", "gpt-4o")
    assert (ended.code, ended.out.split()[0]) == (2, f"{count}/{count + 1}")
    assert "The judge gave no score" in ended.out


def test_a_pinned_invariant_survives_every_learn_until_it_is_unpinned(learned, write, cli):
    def shown():
        assert cli("eval", "learn", "support", "--limit", 20).code == 0
        return {each["id"]: each for each in json.loads(cli("eval", "show", "support", "--json").out)["invariants"]}

    pinned = [each for each in learned if each["kind"] in ("step_count", "must_call_first")]
    assert [cli("eval", "pin", each["id"]).code for each in pinned] == [0, 0]
    write(agent_run(at=2e9) for _ in range(20))
    shown()
    assert [each for each in shown().values() if each["pinned"]] == [{**each, "pinned": True} for each in pinned]
    assert "call_count" not in [each["kind"] for each in shown().values()]
    assert cli("eval", "show", "support").out.count("pinned") == 2
    assert [cli("eval", "unpin", each["id"]).code for each in pinned] == [0, 0]
    revised = {each["kind"]: each["params"] for name, each in shown().items() if name in [p["id"] for p in pinned]}
    assert revised == {"step_count": {"min": 1, "max": 1}}


def test_too_few_runs_are_reported_and_change_nothing(learned, cli):
    ended = cli("eval", "learn", "support", "--limit", 9)
    assert (ended.code, ended.out[:12]) == (0, "Too few runs")
    assert json.loads(cli("eval", "show", "support", "--json").out)["invariants"] == learned


def test_the_export_is_a_policy_for_the_gate(learned, cli):
    assert cli("eval", "export", "support", "-o", "p.json").code == 0
    assert len(json.loads(cli("eval", "export", "support").out)["rules"]) == len(learned)
    write_runs("good.agentlog", [refund_run(77), refund_run(78)])
    write_runs("bad.agentlog", [refund_run(78), refund_run(77, [REFUND, FIND, NOTIFY])])
    assert [cli("gate", name, "--policy", "p.json").code for name in ("good.agentlog", "bad.agentlog")] == [0, 1]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (("eval", "learn", "suport"), 'Did you mean "support"?'),
        (("eval", "learn", "support", "--threshold", "nan"), "from 0 to 1"),
        (("eval", "show", "other"), "There are some for: support."),
        (("eval", "pin", "nope"), 'no invariant "nope"'),
        (("eval", "run", "zzz"), "no run whose id"),
        (("eval", "show", "support", "--db", "gone.db"), "no store at"),
        (("scan", "--task", "suport"), 'Did you mean "support"?'),
    ],
)
def test_a_wrong_name_exits_2_with_the_way_out(learned, cli, command, message):
    ended = cli(*command)
    assert ended.code == 2
    assert message in ended.err


def test_invariants_from_a_newer_release_are_refused(learned, cli):
    with Store() as store:
        store.documents("invariants")["support"] = {"version": 2}
    assert "Upgrade ldai" in cli("eval", "show", "support").err


def test_report_checks_a_shadow_against_what_its_primary_taught(write, cli):
    primaries = [served(f"q{n}", '{"ok": true}', context=user(f"u{n}"), shadows=(shadow(),)) for n in range(30)]
    write([*primaries, *(finished(primary, '{"okay": true}') for primary in primaries)])
    assert "output_json" not in cli("report", "--json").out
    assert cli("eval", "learn", "support").code == 0
    [comparison] = json.loads(cli("report", "--json").out)["comparisons"]
    assert comparison["verdict"] == "reject"
    assert [(rule["kind"], rule["count"]) for rule in comparison["violations"]] == [("output_json", 30)]


def test_diff_rejects_only_what_the_candidate_alone_breaks(write, cli, tmp_path):
    (tmp_path / "p.yaml").write_text("- {id: no-wipe, kind: no_call, tool: wipe}")
    write_runs("a.agentlog", [agent_run("lookup")])
    write_runs("b.agentlog", [agent_run("lookup", "wipe")])
    pairs = (("a", "b"), ("b", "b"), ("b", "a"))
    ended = [cli("diff", f"{old}.agentlog", f"{new}.agentlog", "--policy", "p.yaml") for old, new in pairs]
    assert [each.code for each in ended] == [1, 0, 0]
    assert "no-wipe" in ended[0].out


def test_scan_says_when_a_change_began_and_which_variation_came_with_it(write, cli):
    old, new = variation("old"), variation("new")
    runs = [served(f"q{n % 3}", "Yes" if n < 30 else HOSTILE, using=old if n < 30 else new, at=n) for n in range(60)]
    write([*runs, *(agent_run(task="calm") for _ in range(20))])
    ended = cli("scan")
    assert ended.code == 1
    for part in ("calm: no change found", "support: CHANGED", "the variation, old -> new", "was: Yes", r"now: \x1b"):
        assert part in ended.out
    [change] = json.loads(cli("scan", "--json").out)["tasks"][1]["changes"]
    assert (change["last_before"], change["began_at"]) == (29, 30)
    assert [cli("scan", *options).code for options in (("--task", "calm"), ("--last", "1d"))] == [0, 0]


def test_scan_asks_for_more_evidence_among_many_task_types(write, cli):
    write(agent_run(answer=answer, at=at) for at, answer in enumerate("aaaaaabbbbbb"))
    write(agent_run(task=f"other-{n}") for n in range(30))
    assert [cli("scan", *options).code for options in (("--task", "support"), ())] == [1, 0]


def test_scan_leaves_shadows_out_and_tells_redacted_answers_apart(write, cli):
    primaries = [served(answer="ada@example.com", at=n, shadows=(shadow(),) * (n >= 20)) for n in range(40)]
    write([*primaries, *map(finished, primaries[20:])])
    assert cli("scan").code == 0
    write(served(answer="bob@example.com", at=40 + n) for n in range(20))
    ended = cli("scan")
    assert ended.code == 1
    assert "example.com" not in ended.out
