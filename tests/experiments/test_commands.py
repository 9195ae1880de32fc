"""replay, bisect, diagnose-pr and verify-fix, from the command line."""

import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from ruamel.yaml import YAML

import ldai
from examples.demo.simulated_model import SimulatedModel
from ldai.experiments.certificate import certify
from ldai.reports.diagnosis import MARKER, comment
from ldai.store.agentlog import read_runs
from ldai.store.database import Store
from tests.support.experiments import (
    PROMPT,
    REFUSAL,
    Model,
    config_file,
    exchange,
    exchanges,
    refuses_when_curt,
    refusing,
    system_of,
    written,
)

HANDLER = ("--handler", "tests.support.experiments:refuses_when_curt")
SIDES = ("--baseline-config", "a.json", "--candidate-config", "b.json")
WORKFLOW = Path(__file__).parents[2] / "examples/github-actions/ldai.yml"


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    config_file(tmp_path / "a.json", model="gpt-4o", params={"temperature": 0.2}, system=PROMPT)
    config_file(tmp_path / "b.json", model="gpt-4o", params={"temperature": 1}, system=f"{PROMPT}\nBe curt.")
    written(tmp_path / "t.agentlog", exchanges(20))


def one_file_each(folder, refused=()):
    for number in range(10):
        written(Path(folder, f"{number}.agentlog"), [exchange(f"order {number}?", REFUSAL * (number in refused))])


def test_replay_shows_its_estimate_and_verdict_and_exits_1_unless_it_writes_the_replays(cli):
    ran = cli("replay", "b.json", "--baseline", "t.agentlog", *HANDLER, "-o", "out/new.agentlog")
    assert (ran.code, ran.out.split()[0]) == (0, "REJECT")
    assert "Replays: 0 of 20, estimated cost $0.07" in ran.err
    assert cli("diff", "t.agentlog", "out/new.agentlog").code == 1
    assert ran.err.count("Replays:") == 1
    for options, code in {"": 1, "--fail-on none": 0, "--fail-on reject -o o.agentlog": 1}.items():
        assert cli("replay", "b.json", "--baseline", "t.agentlog", *HANDLER, *options.split()).code == code


@pytest.mark.parametrize("keeps", ["--resume", "--no-resume"])
def test_a_stopped_replay_offers_to_go_on_only_if_its_progress_is_kept(cli, keeps):
    ran = cli("replay", "b.json", "--baseline", "t.agentlog", *HANDLER, "--max-cost", 0.02, keeps)
    assert "Stopped at --max-cost" in ran.out
    assert ("goes on from here" in ran.out) == (keeps == "--resume")


def test_replay_reaches_a_server_at_a_base_url_with_the_real_sdk(cli, tmp_path):
    config_file(tmp_path / "c.json", model="small", params={"max_tokens": 2})
    with SimulatedModel(delay=0) as model:
        ran = cli(
            "replay", "c.json", "--baseline", "t.agentlog", "--base-url", model.base_url, "-o", "o.agentlog", "--json"
        )
    assert json.loads(ran.out)["fates"] == {"completed": 20}
    assert {(len(run.output.split()), run.response.stop_reason) for run in read_runs("o.agentlog")} == {
        (2, "max_tokens")
    }


def test_a_handlers_prints_stay_out_of_the_json(cli):
    Path("noisy.py").write_text("print('loading')\ndef answer(request):\n    print('called')\n    return 'Yes.'\n")
    for step in ((), ("--swap-step", 1)):
        target = ("t.agentlog",) if step else ("b.json", "--baseline", "t.agentlog")
        assert json.loads(cli("replay", *target, *step, "--handler", "noisy.py:answer", "--json").out)


@pytest.mark.parametrize(
    ("backend", "answer"), [((), "About order 0? All is well."), (("--reference", "r.agentlog"), "Ref.")]
)
def test_shadow_diffs_offline_back_ends_work_and_say_that_nothing_was_tested(cli, backend, answer):
    written(Path("r.agentlog"), exchanges(20, answer="Ref."))
    name = "positional" if backend else "mock"
    ran = cli("replay", "b.json", "--baseline", "t.agentlog", "--backend", name, *backend, "-o", "o.agentlog")
    first = next(read_runs("o.agentlog"))
    assert (first.output, system_of(first.model_steps[0].request)) == (answer, f"{PROMPT}\nBe curt.")
    assert "the candidate was not tested" in ran.out


def test_swap_step_shows_a_line_diff_with_cost_and_latency_deltas(cli):
    recorded = exchange("Hi?", "Hello.\nOld line.\nBye.")
    with Store("runs.db") as store:
        store.write([recorded._replace(id="abcd1234")])
    Path("model.py").write_text(
        "import ldai\ndef f(r): return ldai.Response(f'Hello.\\n{r.messages[-1].text}\\nBye.', ldai.Usage(2000, 100))"
    )
    args = (
        "replay",
        "abcd",
        "--swap-step",
        1,
        "--with-input",
        "New \x1b[2J",
        "--db",
        "runs.db",
        "--handler",
        "model.py:f",
    )
    lines = cli(*args).out.splitlines()
    assert lines[1:5] == ["  Hello.", "- Old line.", "+ New \\x1b[2J", "  Bye."]
    assert re.fullmatch(r"latency +200 ms → .* \([-+].*\)", lines[6])
    assert json.loads(cli(*args, "--json").out)["cost_delta"] == pytest.approx(1_000 * 2.5e-6)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("replay b.json --baseline none.agentlog", "none.agentlog"),
        ("replay none.yaml --baseline t.agentlog", "none.yaml"),
        ("replay b.json", "ldai.db"),
        ("replay b.json --baseline t.agentlog --handler absent:f", "cannot be loaded"),
        ("replay b.json --baseline t.agentlog --handler json:absent", 'no function "absent"'),
        ("replay b.json --baseline t.agentlog --backend gpt", "is not live, none"),
        ("replay b.json --baseline t.agentlog --base-url localhost", "must start with http"),
        ("replay b.json --baseline t.agentlog --max-cost nan", "0 or more"),
        ("replay b.json --with-input hi", "need --swap-step"),
        ("replay 84e5e7e6", "--swap-step N"),
        ("replay t.agentlog", "a recording, not a config"),
        ("bisect a.json", "give two configs"),
        ("bisect --shadow s1", "no stored runs"),
        ("diagnose-pr --candidate-config b.json", "--baseline-config"),
        (
            "diagnose-pr --candidate-config b.json --baseline-config a.json --traces t.agentlog --out .",
            "cannot be written",
        ),
        ("verify-fix --report a.json --traces t.agentlog --fixed-traces t.agentlog", "affected_trace_ids"),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(cli, args, cause):
    ran = cli(*args.split())
    assert (ran.code, ran.out) == (2, "")
    assert cause in ran.err


def test_ctrl_c_keeps_what_was_paid_for_and_the_same_command_goes_on(cli):
    Path("model.py").write_text(
        "import os, signal\n"
        "def f(request):\n"
        "    print(request.messages[-1].text, file=open('calls', 'a'), flush=True)\n"
        "    if request.messages[-1].text == 'order 5?':\n"
        f"        os.kill(os.getpid(), {signal.SIGINT.value})\n"
        "    return 'Yes.'\n"
    )
    args = ("replay", "b.json", "--baseline", "t.agentlog", "--handler", "model.py:f", "--concurrency", "1")
    first = subprocess.run([sys.executable, "-m", "ldai", *args], capture_output=True, text=True, check=False)
    assert (first.returncode, "Traceback" in first.stderr) == (130, False)
    assert "The same command goes on from here." in first.stdout
    assert json.loads(cli(*args, "--json").out)["replayed"] == 20
    assert Path("calls").read_text().splitlines() == [f"order {number}?" for number in range(20)]


def test_bisect_json_holds_each_cause_with_its_path_and_text(cli):
    ran = cli("bisect", "a.json", "b.json", "--traces", "t.agentlog", *HANDLER, "--json")
    [cause] = json.loads(ran.out)["causes"]
    assert (ran.code, cause["path"], cause["after"], cause["file"], cause["line"]) == (
        1,
        "prompt.system",
        "Be curt.",
        "b.json",
        7,
    )
    assert 0 < cause["low"] < cause["estimate"] == cause["high"] == 1


def test_bisect_without_a_back_end_lists_suspects_and_exits_0(cli):
    ran = cli("bisect", "a.json", "b.json", "--traces", "t.agentlog")
    assert (ran.code, "Nothing was tested" in ran.out, "Suspects (2)" in ran.out) == (0, True, True)
    assert json.loads(cli("bisect", "a.json", "b.json", "--traces", "t.agentlog", "-f", "json").out)["causes"] == []


@pytest.mark.parametrize("command", ["diagnose-pr", "gate-pr"])
def test_diagnose_pr_writes_one_comment_and_a_json_file(cli, command):
    policy = config_file(Path("p.json"), rules=[{"id": "helps", "kind": "forbidden_text", "params": {"text": REFUSAL}}])
    files = ("--out", "out/r.json", "--pr-comment", "out/c.md")
    assert cli(command, *SIDES, "--traces", "t.agentlog", *HANDLER, "--policy", policy, *files).code == 1
    text, report = Path("out/c.md").read_text(), json.loads(Path("out/r.json").read_text())
    assert text.startswith(f"{MARKER}\n### 🔴 ldai: reject `b.json`")
    for part in (
        "20 of 20 traces affected (100%)",
        "**Cause:** `prompt.system` added at `b.json:7`\n\n```diff\n+ Be curt.",
        "**Smallest revert:** `prompt.system` at `b.json:7`\n\n```diff\n- Be curt.",
        "Replayed, and it works",
        "**Policy violations**\n\n- `helps",
        "Worst pair 3",
    ):
        assert part in text
    assert (report["verdict"], report["blast_radius"], report["new_policy_violations"]) == ("reject", 1, 20)
    assert (report["dominant_cause"]["delta_id"], report["revert"]["works"]) == ("prompt.system", True)


@pytest.mark.parametrize(("refused", "codes"), [((), (0, 0, 0, 1)), ((3,), (0, 0, 1, 1)), (range(10), (0, 1, 1, 1))])
def test_the_exit_status_follows_fail_on(cli, refused, codes):
    one_file_each("old")
    one_file_each("new", refused)
    args = ("diagnose-pr", *SIDES, "--traces", "old", "--candidate-traces", "new")
    assert tuple(cli(*args, "--fail-on", level).code for level in ("none", "reject", "probe", "wait")) == codes
    assert json.loads(cli(*args, "--json").out)["affected_trace_ids"] == [f"{number}.agentlog" for number in refused]


def test_a_diagnosis_that_max_cost_stopped_before_any_verdict_says_so(cli):
    ran = cli("diagnose-pr", *SIDES, "--traces", "t.agentlog", *HANDLER, "--max-cost", 0, "--json")
    report = json.loads(ran.out)
    assert (report["verdict"], report["stopped"], report["tested"], len(report["suspects"])) == (
        "wait",
        "max_cost",
        False,
        2,
    )
    assert "--max-cost" in report["reason"]


@pytest.mark.parametrize(
    ("refused", "gone", "code", "named"),
    [
        ((), None, 0, "2 of 2 affected"),
        ((1,), None, 1, "Still affected: 1."),
        ((5,), None, 1, "Regressed: 5."),
        ((), 2, 1, "Not recorded again: 2."),
    ],
)
def test_verify_fix_passes_only_if_the_affected_recover_and_the_rest_hold(cli, refused, gone, code, named):
    for folder, refusals in {"old": (), "new": (1, 2), "fixed": refused}.items():
        one_file_each(folder, refusals)
    Path(f"fixed/{gone}.agentlog").unlink(missing_ok=True)
    cli("diagnose-pr", *SIDES, "--traces", "old", "--candidate-traces", "new", "--out", "r.json")
    ran = cli("verify-fix", "--report", "r.json", "--traces", "old", "--fixed-traces", "fixed", "--out", "v.json")
    assert (ran.code, json.loads(Path("v.json").read_text())["passed"]) == (code, not code)
    assert named in ran.out


def test_verify_fix_fails_a_fix_that_breaks_a_rule_whatever_the_thresholds(cli):
    for folder, refusals in {"old": (), "new": (1, 2), "fixed": (5,)}.items():
        one_file_each(folder, refusals)
    config_file(Path("p.json"), rules=[{"id": "helps", "kind": "forbidden_text", "params": {"text": REFUSAL}}])
    cli("diagnose-pr", *SIDES, "--traces", "old", "--candidate-traces", "new", "--out", "r.json")
    args = ("verify-fix", "--report", "r.json", "--traces", "old", "--fixed-traces", "fixed", "--safe-ceiling", 1)
    assert (cli(*args).code, cli(*args, "--policy", "p.json").code) == (0, 1)


def test_text_from_a_model_a_user_or_a_config_adds_no_markup_or_mention_to_the_comment():
    hostile = "curt @octocat ``` ~~~~ </details> <img src=x> [a](http://x.test) **b**\n````\n# Big @team/all\n<script>"
    new = config_file(Path("@octocat <b>`x`.json"), params={hostile: 1}, system=f"{PROMPT}\n{hostile} {{{{x}}}}")
    policy = {"rules": [{"id": hostile, "kind": "forbidden_text", "params": {"text": hostile}}]}
    model = Model(lambda request: hostile if "curt" in system_of(request) else None)
    recorded = [exchange(f"{hostile} {number}", "Fine.") for number in range(12)]
    for options in ({"handler": model}, {}):
        text = comment(ldai.diagnose("a.json", new, recorded, policy=policy, **options))
        tags = set(re.findall(r"<(\w+)", MarkdownIt("commonmark").enable("table").render(text)))
        assert "octocat" in text
        assert not tags & {"a", "img", "script", "b", "h1"}
        assert not re.search(r"@\w", text)


def test_the_comment_fits_githubs_limit_and_keeps_the_verdict():
    lines = "\n".join(f"{number} {'語' * 900}" for number in range(300))
    new = config_file(Path("c.json"), system=f"{PROMPT}\n{lines}")
    recorded, refused = ([exchange(f"{n}{'語' * 9_000}", answer) for n in range(5)] for answer in (None, REFUSAL * 999))
    text = comment(ldai.diagnose("a.json", new, recorded, candidate_traces=refused))
    assert len(text.encode()) < 65_536
    assert all(part in text for part in ("reject", "Suspects, not tested (301)", "Worst pair 1"))


@pytest.fixture
def rejected_shadow():
    """A store in which the shadow "s1" refuses everything, for one of its three changes."""
    old = {
        "provider": "Acme",
        "model": "m",
        "instructions": "Help {{name}}.",
        "tools": {"lookup": {"description": "Find."}},
    }
    new = old | {"instructions": "Help {{name}}.\nBe curt in {{ldctx.city}}.\nSign off.", "parameters": {"seed": 1}}
    bot = {
        "serve": "old",
        "variations": {"old": old, "new": new},
        "shadows": [{"id": "s1", "variation": "new", "rate": 1}],
    }
    flags = config_file(Path("flags.json"), configs={"bot": bot})
    with ldai.Client(flags=flags, handlers={"*": refuses_when_curt}, store="runs.db") as client:
        for number in range(30):
            context = {"kind": "user", "key": f"u{number}", "city": "Oslo"}
            client.config("bot", context).invoke(f"order {number}?", variables={"name": "Ada"})


def test_the_command_that_a_report_prints_diagnoses_the_rejected_shadow(cli, rejected_shadow):
    _, *command = shlex.split(re.search(r"ldai bisect .*", cli("report", "--db", "runs.db").out)[0])
    unserved = cli(*command)
    assert (unserved.code, "Suspects (3)" in unserved.out, '"acme"' in unserved.out) == (1, True, True)
    report = json.loads(cli(*command, *HANDLER, "--json").out)
    assert [cause["after"] for cause in report["causes"]] == ["Be curt in {{ldctx.city}}."]
    assert (report["affected_traces"], report["revert"]["works"]) == (30, True)


def test_the_printed_command_needs_no_edit_with_a_built_in_provider_and_points_into_the_flags_file(cli, monkeypatch):
    flags = """\
configs:
  bot:
    serve: old
    variations:
      old: {provider: OpenAI, model: large, instructions: Help.}
      new:
        provider: OpenAI
        instructions: Help. Be brief.
        model: tiny
    shadows: [{variation: new, rate: 1}]
"""
    Path("flags.yaml").write_text(flags)
    with SimulatedModel(delay=0) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.base_url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        with ldai.Client(flags="flags.yaml", store="runs.db") as client:
            for number in range(60):
                client.config("bot", {"kind": "user", "key": f"u{number}"}).invoke(f"Where is order {number}?")
        report = cli("report", "--db", "runs.db", "--semantic", "lexical", "--unguard", "latency")
        _, *command = shlex.split(re.search(r"ldai bisect .*", report.out)[0])
        ran = cli(*command)
    assert (ran.code, "Cause\n  model changed (flags.yaml:9)" in ran.out, "it works" in ran.out) == (1, True, True)


def test_a_flags_file_that_was_edited_since_gives_no_line(rejected_shadow):
    def places():
        return {change.file for change in ldai.diagnose_shadow("s1", store="runs.db", backend="none").changes}

    assert places() == {"flags.json"}
    Path("flags.json").write_text(Path("flags.json").read_text().replace("Sign off.", "Wave."))
    assert places() == {None}


def test_a_shadows_replays_are_rendered_with_the_values_that_it_had(rejected_shadow):
    found = ldai.diagnose_shadow("s1", store="runs.db", handler=(model := refusing(lambda r: "Oslo" in system_of(r))))
    assert len(found.causes) == 1
    assert {system_of(request).split("\n")[0] for request in model.requests} == {"Help Ada."}


def test_the_example_workflow_passes_actionlint():
    if not (actionlint := shutil.which("actionlint")):
        pytest.skip("actionlint is not on the PATH")
    ran = subprocess.run([actionlint, WORKFLOW], capture_output=True, text=True, check=False)
    assert (ran.returncode, ran.stdout) == (0, "")


def test_the_example_workflows_command_runs_and_writes_the_comment_that_it_looks_for(cli, monkeypatch):
    steps = {step.get("id"): step for step in YAML().load(WORKFLOW)["jobs"]["diagnose"]["steps"]}
    written(Path("traces/t.agentlog"), exchanges(20))
    config_file(Path("policy.yaml"), rules=[{"kind": "no_call", "params": {"tool": "refund"}}])
    shutil.copy("a.json", "agent.yaml")
    for command in ("init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm base"):
        subprocess.run(["git", *command.split()], check=True)
    config_file(Path("agent.yaml"), model="gpt-4o", params={"temperature": 0.2, "max_tokens": 1}, system=PROMPT)
    _, *command = shlex.split(steps["diagnose"]["run"].replace("\\\n", "").replace("$BASE", "HEAD"))
    with SimulatedModel(delay=0) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.base_url)
        monkeypatch.setenv("OPENAI_API_KEY", "none")
        assert cli(*command).code == 1
    assert "**Cause:** `params.max_tokens`" in Path("ldai-comment.md").read_text()
    assert MARKER in steps["comment"]["run"]


@pytest.mark.parametrize(
    ("words", "unused"),
    [
        ("replay b.json --baseline old.agentlog --backend mock -o out.agentlog", "genai_prices rapidfuzz"),
        ("diagnose-pr --baseline-config a.json --candidate-config b.json --traces old.agentlog", "pydantic"),
        ("verify-fix --report report.json --traces old.agentlog --fixed-traces old.agentlog", "rapidfuzz"),
        ("certify old.agentlog --agent-id bot -o new.json", "pydantic genai_prices ldai.compare.api"),
        ("verify-cert cert.json", "pydantic genai_prices ldai.compare.api ldai.store.agentlog"),
    ],
)
def test_a_command_that_calls_no_model_loads_only_what_it_uses(tmp_path, words, unused):
    recording = written(tmp_path / "old.agentlog", exchanges(2))
    for name in "ab":
        config_file(tmp_path / f"{name}.json", model="gpt-4o", system=name)
    (tmp_path / "report.json").write_text(json.dumps({"affected_trace_ids": [next(read_runs(recording)).id]}))
    certify(recording, tmp_path / "cert.json", agent_id="bot")
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from ldai.cli.main import main; main()"
    ran = subprocess.run([sys.executable, "-c", script, *words.split()], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    heavy = {"ldclient", "ldai.engine", "ldai.providers", "ldai.rules", *unused.split()}
    assert heavy & set(ran.stdout.splitlines()[-1].split()) == set()


@pytest.mark.parametrize("option", ["--handler", "--backend"])
def test_a_file_that_a_handler_leaves_open_is_flushed_at_exit(tmp_path, option):
    written(tmp_path / "old.agentlog", exchanges(2))
    config_file(tmp_path / "b.json", model="gpt-4o")
    (tmp_path / "mine.py").write_text(
        'log = open("log", "w")\ndef answer(request):\n    return str(log.write("asked "))\n'
    )
    words = f"-m ldai replay b.json --baseline old.agentlog -o new.agentlog {option} mine:answer"
    subprocess.run([sys.executable, *words.split()], cwd=tmp_path, capture_output=True, check=True)
    assert (tmp_path / "log").read_text() == "asked asked "
