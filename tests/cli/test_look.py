import json
import subprocess
import sys
import time

import pytest

from ldai.core.messages import Usage
from ldai.core.run import Score
from ldai.store.database import Store
from tests.support.postgres import postgres, target  # noqa: F401
from tests.support.stored_runs import agent, finished, served, shadow, user, variation


@pytest.fixture
def filled(target, monkeypatch):  # noqa: F811
    now = time.time()
    primary = served(id="p-1", at=now - 300, shadows=(shadow(), shadow(name="s2")), usage=Usage(1000, 100, cached=900))
    failed = finished(primary, status="failed", error="boom")
    own = served(id="o-1", at=now - 200, using=variation("own", "acme", config="search"), tags={"env": "dev"})
    old = served(id="x-1", at=now - 9 * 86_400, context=user("ada"))
    with Store(target) as store:
        store.write(
            [primary, failed, own, old, agent(at=now - 100)._replace(id="a-1"), Score("p-1", "judge", "tone", 0.8)]
        )
    monkeypatch.setenv("LDAI_DB", target)


def printed(cli, *args):
    code, out, err = cli(*args, "--json")
    assert code == 0, err
    return json.loads(out)


def test_traces_lists_recent_runs_with_shadows_under_their_primary(cli, filled):
    runs = printed(cli, "traces")["runs"]
    assert [(run["id"], run["cost"] is None) for run in runs] == [("a-1", 0), ("o-1", 1), ("p-1", 0), ("x-1", 0)]
    assert sorted((run["status"], run["variation_key"]) for run in runs[2]["shadows"]) == [
        ("failed", "small"),
        ("lost", "small"),
    ]
    lines = cli("traces").out.splitlines()
    assert lines[2].endswith("unpriced")
    assert lines[3].split()[3:] == [
        "support/large",
        "gpt-4o",
        "completed",
        "120",
        "ms",
        "1,100",
        "$0.0024",
        "tone",
        "0.8",
    ]
    assert all("└ shadow small" in line for line in lines[4:6])


def test_traces_filters(cli, filled):
    def found(*args):
        return [run["parent_id"] or run["id"] for run in printed(cli, "traces", *args)["runs"]]

    assert found("--task", "search") == found("--tag", "env=dev") == found("--model", "ACME") == ["o-1"]
    assert found("--status", "failed") == found("--status", "lost") == ["p-1"]
    assert found("--kind", "shadow") == ["p-1", "p-1"]
    assert found("--last", "4m") == found("-n", 2) == ["a-1", "o-1"]
    assert cli("traces", "--task", "none").out == "No run matches.\n"
    for wrong, words in (("--status", "known: completed"), ("--last", "such as 7d"), ("--tag", "env=prod")):
        code, _, err = cli("traces", wrong, "soon")
        assert (code, words in err) == (2, True)


def test_a_tag_trace_or_model_is_found_whatever_characters_it_has(cli, target):  # noqa: F811
    odd = 'É "50%"_\\\n'
    own = served(id="own", using=variation(model=odd), tags={odd: odd}, trace_id=odd)
    with Store(target) as store:
        store.write([own, own._replace(id="recorded", variation=None), served(odd, tags={odd: ""})])
    for wanted in (("--tag", f"{odd}={odd}"), ("--trace", odd), ("--model", odd.lower())):
        assert {run["id"] for run in printed(cli, "traces", *wanted, "--db", target)["runs"]} == {"own", "recorded"}


def test_inspect_shows_the_tree_of_steps(cli, filled):
    out = cli("inspect", "a-").out
    assert "├─ 1. model gpt-4o  at 0.0 ms · took 250 ms · 1,000 in, 100 out · $0.0035 · tool_use" in out
    assert "├─ 4. tool lookup  at 1.25 s · took 750 ms" in out
    assert out.count("Where is it?") == out.count("shipped 1") == 1
    data = printed(cli, "inspect", "a-")
    assert [step["type"] for step in data["steps"]] == ["model", "tool", "model", "tool", "model"]
    assert (data["output"], data["usage"]["input"]) == ("Done.", 3000)
    assert all(
        words in cli("inspect", "p-").out for words in ("(900 cached)", "tone       0.8", "shadow support/small")
    )
    assert cli("inspect", "zz").code == 2


def test_waterfall_draws_each_step_in_its_place(cli, filled):
    lines = cli("waterfall", "a-1").out.splitlines()
    model, tool = lines[3], lines[4]
    assert tool.index("▒") == model.rindex("█") + 1
    assert tool.count("▒") == pytest.approx(3 * model.count("█"), abs=2)
    assert lines[-1].startswith("Models 1.00 s (40%), tools 1.50 s (60%)")
    assert [bar["type"] for bar in printed(cli, "waterfall", "p-")["bars"]] == ["model", "shadow"]


def test_cost_keeps_shadows_apart_and_says_unpriced(cli, filled, tmp_path, monkeypatch):
    data = printed(cli, "cost", "--last", "7d")
    assert [(row["name"], row["share"], row["cost"]) for row in data["rows"]] == [
        ("gpt-4o", "served", pytest.approx(3 * 0.0035 + 0.002375)),
        ("gpt-4o-mini", "shadow", pytest.approx(0.00021)),
        ("acme", "served", None),
    ]
    assert (data["total"]["unpriced_calls"], data["shadow"]["cost"]) == (1, pytest.approx(0.00021))
    assert ["acme", "1", "1,000", "0", "100", "unpriced"] in map(str.split, cli("cost").out.splitlines())
    (tmp_path / "prices.json").write_text('{"acme": [0.001, 0.002]}')
    rows = printed(cli, "cost", "--by", "task", "--last", "30d", "--prices", tmp_path / "prices.json")["rows"]
    assert [(row["name"], row["calls"]) for row in rows] == [("search", 1), ("support", 5), ("support", 1)]
    assert rows[0]["cost"] == pytest.approx(1.2)
    as_shadow_diff_spells_it = cli("cost", "--pricing", tmp_path / "prices.json").out
    monkeypatch.setenv("LDAI_PRICES", str(tmp_path / "prices.json"))
    assert (cli("cost").out, "unpriced" in as_shadow_diff_spells_it) == (as_shadow_diff_spells_it, False)


def test_prune_and_forget_say_what_they_delete(cli, filled):
    assert cli("prune", "--older-than", "7d", "--dry-run").out == "Would delete 1 run and 0 scores.\n"
    assert cli("prune", "--older-than", "7d", "--compact").out == "Deleted 1 run and 0 scores.\n"
    assert 'No "user" context has that key' in cli("forget", "ada").out
    assert cli("forget").code == cli("prune", "--older-than", "30").code == 2
    assert printed(cli, "forget", "u1") == {"runs": 5, "scores": 1, "dry_run": False}
    assert "has no runs" in cli("traces").out


@pytest.mark.parametrize("command", [["traces"], ["cost"], ["prune", "--older-than", "1d"], ["forget", "u1"]])
def test_a_command_that_finds_no_store_says_how_to_get_one(cli, tmp_path, command):
    code, out, _ = cli(*command)
    assert (code, "ldai.Client(store=True)" in out) == (0, True)
    code, _, err = cli(*command, "--db", tmp_path / "typo.db")
    assert (code, "no store at" in err) == (2, True)
    (tmp_path / "notes.db").write_text("notes " * 99)
    assert "notes.db: file is not a database" in cli(*command, "--db", tmp_path / "notes.db").err


def test_control_characters_and_markup_stay_text(cli):
    text = "[red]\x1b[2J\x07\x9b\u202e"
    run = served(text, text, using=variation(text, text, config=text), id=f"r{text}", error=text, tags={text: text})
    Store().write([run, agent(result=text, argument=text)._replace(id="a"), Score(run.id, "judge", text, 1, text)])
    for command in (
        ["traces"],
        ["inspect", "r"],
        ["inspect", "r", "--full"],
        ["inspect", "a"],
        ["waterfall", "r"],
        ["cost"],
    ):
        assert r"[red]\x1b[2J" in cli(*command).out
        assert not set(text[5:]).difference("[2J") & set(cli(*command).out + cli(*command, "--json").out)


def test_looking_loads_no_price_table_or_flag_sdk():
    Store().write([served(using=variation(model="acme"), id="r")])
    script = """
import contextlib, sys
from ldai.cli.main import main
for command in (["traces"], ["inspect", "r"], ["waterfall", "r"], ["cost"]):
    with contextlib.suppress(SystemExit):
        main(command)
sys.exit(sorted({"urllib.request", "genai_prices", "ldclient", "re2", "rich"} & sys.modules.keys()) or 0)
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ran.returncode, ran.stderr, ran.stdout.count("unpriced") > 2) == (0, "", True)
