"""`ldai import`, `export`, `join` and `redact`."""

import json

import pytest

from ldai import Score
from ldai.core.run_format import dump_run
from ldai.store.agentlog import read_runs
from ldai.store.database import Store
from tests.support.agentlog import ROOT, records, request, response, valid_records, write
from tests.support.stored_runs import agent, everything, finished, served, shadow

KEY = "sk-ant-api03-" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7" * 2
TURN = (request(f"I am ada@example.com, key {KEY}", params={"max_tokens": 512}), response("Noted, T-12"))


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def trace(tmp_path):
    return write(tmp_path / "t.agentlog", records(ROOT, *TURN))


def test_all_published_traces_are_imported_once(shared, cli):
    first, again = (cli("import", shared / "data/agentlog", "--db", "a.db", "--json") for _ in range(2))
    assert [json.loads(first.out)[name] for name in ("files", "runs", "new")] == [16, 50, 50]
    assert (json.loads(again.out)["new"], first.err.count("wrong id")) == (0, 2)
    assert cli("export", "--db", "a.db", "-o", "all.agentlog").out == "Exported 50 runs to all.agentlog.\n"
    assert [record["kind"] for record in valid_records("all.agentlog")].count("chat_response") == 51


def test_import_redacts_labels_and_reports_a_cut_off_line(trace, cli):
    trace.write_text(trace.read_text() + '{"version": "0.1", "id')
    ended = cli("import", trace, "--db", "a.db", "--task", "review")
    assert (ended.code, "t.agentlog:4: the last line is cut off" in ended.err) == (0, True)
    with Store("a.db") as store:
        assert ([run.task_type for run in store.runs()], "ada@" in everything(store)) == (["review"], False)


@pytest.mark.parametrize("command", ["import", "join", "redact"])
@pytest.mark.parametrize(("name", "cause"), [("missing", "No such file"), (".", "no .agentlog"), ("notes", "notes:1")])
def test_what_is_not_a_trace_is_bad_input_and_is_left_alone(cli, tmp_path, command, name, cause):
    (tmp_path / "notes").write_text("Dear diary\n")
    ended = cli(command, name)
    assert (ended.code, cause in ended.err, (tmp_path / "notes").read_text()) == (2, True, "Dear diary\n")


@pytest.fixture
def primary():
    run = served(shadows=(shadow(),))
    with Store("a.db") as store:
        store.write([run, finished(run), agent(at=1e9), Score(run.id, "feedback", "thumbs", -1.0, "", 5.0)])
    return run


def test_export_then_import_gives_the_same_runs_pairs_and_scores(primary, cli):
    assert (
        cli("export", "--db", "a.db", "-o", "out.agentlog").code
        == cli("import", "out.agentlog", "--db", "b.db").code
        == 0
    )
    with Store("a.db") as a, Store("b.db") as b:
        before, after = ({dump_run(run._replace(tags={})) for run in store.runs()} for store in (a, b))
        assert list(map(json.loads, sorted(before))) == list(map(json.loads, sorted(after)))
        assert (list(b.scores()), len(list(b.shadow_pairs()))) == (list(a.scores()), 1)


def test_export_selects_runs_and_writes_to_standard_output(primary, cli, tmp_path):
    def exported(*options):
        (tmp_path / "out").write_text(cli("export", "--db", "a.db", *options).out)
        return sorted(run.kind for run in read_runs("out"))

    assert exported(primary.id[:8]) == exported("--last", "1h") == ["primary", "shadow"]
    assert exported("--kind", "primary") == ["primary", "primary"]
    ended = cli("export", "--db", "a.db", "--task", "other", "-o", "none")
    assert (ended.code, "No run in" in ended.err, (tmp_path / "none").exists()) == (2, True, False)


def test_join_groups_files_by_trace_and_keeps_every_run(cli, tmp_path):
    for second, (name, trace_id) in enumerate([("c", "1"), ("b", "2"), ("a", "1")]):
        write(
            tmp_path / f"{name}.agentlog",
            records(ROOT, request(name), response(name), second=second, trace_id=trace_id),
        )
    for _ in range(2):  # The first result is not a part of the second.
        assert json.loads(cli("join", ".", "-o", "all.agentlog", "--json").out)["traces"] == 2
    valid_records("all.agentlog")
    assert [(run.trace_id, run.output) for run in read_runs("all.agentlog")] == [("1", "c"), ("1", "a"), ("2", "b")]


def test_joining_changes_no_run(cli, tmp_path):
    turns = (request("One"), response("1"), request("Two"), response("2"))
    write(tmp_path / "a.agentlog", records(("metadata", {"tags": {"env": "dev"}}), *turns, trace_id="1"))
    write(tmp_path / "b.agentlog", records(ROOT, *turns, ROOT, *turns, second=1, trace_id="1"))
    write(tmp_path / "c.agentlog", records(ROOT, *turns, second=2))

    def facts(path):
        return [(len(run.steps), run.output, run.tags.get("env"), run.trace_id) for run in read_runs(path)]

    before = facts(tmp_path)
    assert [steps for steps, *_ in before] == [1, 1, 2, 2, 1, 1]
    assert cli("join", "a.agentlog", "b.agentlog", "-o", "ab").code == cli("join", "ab", "c.agentlog", "-o", "all").code
    assert facts("all") == before


def test_a_trace_never_replaces_a_store_and_is_not_taken_for_one(trace, cli):
    assert cli("import", trace, "--db", "kept.db").code == 0
    for command in (["export", "--db", "kept.db"], ["join", trace], ["redact", trace], ["record"]):
        ended = cli(*command, "-o", "kept.db", *["true"] * (command == ["record"]))
        assert (ended.code, "is a database" in ended.err) == (2, True)
    assert len(json.loads(cli("traces", "--db", "kept.db", "--json").out)["runs"]) == 1
    assert f"`ldai import {trace}`" in cli("traces", "--db", trace).err


def test_redact_check_reports_places_but_no_secret_and_changes_nothing(trace, cli):
    before = trace.read_bytes()
    text, data = cli("redact", "--check", trace), cli("redact", "--check", trace, "--json")
    assert (text.code, data.code, trace.read_bytes()) == (1, 1, before)
    assert json.loads(data.out)["files"][0]["lines"] == [{"line": 2, "found": {"email": 1, "anthropic_api_key": 1}}]
    assert "t.agentlog:2: " in text.out and "ada@" not in text.out + data.out


def test_redact_cleans_in_place_with_right_ids_parents_and_counts(trace, cli):
    assert cli("redact", trace).code == 0
    _, asked, answered = valid_records(trace)
    assert asked["payload"]["messages"][0]["content"] == "I am [REDACTED:email], key [REDACTED:anthropic_api_key]"
    assert (asked["meta"], asked["payload"]["params"]) == ({"redacted": True}, {"max_tokens": 512})
    assert (answered["parent"], answered["payload"]) == (asked["id"], TURN[1][1])
    assert cli("redact", "--check", trace).code == 0


def test_redact_takes_more_patterns_and_can_write_a_copy(trace, cli, tmp_path):
    (tmp_path / "more.yaml").write_text(r"ticket: 'T-\d+'")
    assert cli("redact", trace, "--patterns", "more.yaml", "-o", "copy").code == 0
    assert ([run.output for run in read_runs("copy")], KEY in trace.read_text()) == (["Noted, [REDACTED:ticket]"], True)


def test_redact_check_finds_a_secret_in_a_cut_off_line(cli, tmp_path):
    whole = write(tmp_path / "t", records(ROOT, TURN[0])).read_text()
    (tmp_path / "t").write_text(whole[: whole.index(KEY) + len(KEY)])
    ended = cli("redact", "--check", "t")
    assert (ended.code, "t:2: " in ended.out) == (1, True)
    assert (cli("redact", "t").code, len(valid_records("t"))) == (0, 1)


def test_redact_leaves_a_clean_export_as_it_is(primary, cli, tmp_path):
    cli("export", "--db", "a.db", "-o", "out")
    before = (tmp_path / "out").read_bytes()
    assert (cli("redact", "--check", "out").code, cli("redact", "out").code) == (0, 0)
    assert (tmp_path / "out").read_bytes() == before
