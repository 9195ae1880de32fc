"""Runs written as .agentlog files, and read back by ldai and by shadow-diff."""

import contextlib
import json
import os
import stat

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from ldai import InputError, Message, Response, Score, ToolCall, Usage
from ldai.core.redaction import default_redactor
from ldai.core.run_format import dump_run, load_run
from ldai.store.agentlog import read_runs, runs_of, write_runs
from ldai.store.agentlog.writer import records_of
from tests.support.agentlog import (
    ROOT,
    records,
    request,
    response,
    tool_use,
    turns_that_shadow_diff_reads,
    valid_records,
    write,
)
from tests.support.damage import damaged_data
from tests.support.stored_runs import agent, finished, served, shadow

AT = 1_800_000_000.0
PRIMARY = served(shadows=(shadow(),), at=AT, tags={"env": "dev"}, trace_id="ab" * 16, conversation_id="c1")
FAILED = served(at=AT, status="failed", error="Busy", error_type="HTTP429")
RUNS = [
    PRIMARY,
    finished(PRIMARY),
    agent(at=AT - 60),
    FAILED._replace(steps=(FAILED.steps[0]._replace(response=None, error="Busy"),)),
    PRIMARY.shadow_run(shadow(name="s2"), "dropped"),
]
one_file = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "t.agentlog"


def assert_round_trip(path, runs):
    write_runs(path, runs)
    valid_records(path)
    kept = [default_redactor().run(run._replace(tags={**run.tags, "file": path.name})) for run in runs]
    assert [json.loads(dump_run(run)) for run in read_runs(path)] == [json.loads(dump_run(run)) for run in kept]


def test_runs_come_back_whole_from_a_valid_private_file(path):
    assert_round_trip(path, RUNS)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


TEXT = st.text('aé \n"\\\0😀{', max_size=6)
CALLS = st.lists(st.builds(ToolCall, TEXT, st.dictionaries(TEXT, TEXT | st.integers(), max_size=2), TEXT), max_size=2)
USAGES = st.none() | st.builds(Usage, *[st.integers(0, 9)] * 5)


@one_file
@given(
    TEXT, TEXT, USAGES, CALLS.map(tuple), st.sampled_from(["", "end_turn", "error"]), st.sampled_from(["", "claude"])
)
def test_any_answer_comes_back_as_it_was(path, asked, text, usage, calls, stop_reason, model):
    step = PRIMARY.steps[0]
    messages = (Message("user", asked), Message("assistant", text, calls))
    step = step._replace(request=step.request._replace(messages=messages))
    step = step._replace(response=Response(text, usage, calls, stop_reason, model, asked))
    assert_round_trip(path, [PRIMARY._replace(steps=(step,))])


def test_values_that_the_format_forbids_are_mended(path):
    write_runs(path, [served("\ud800", "e\u0301"), agent(argument=float("nan"))])
    assert valid_records(path)[1]["payload"]["messages"][-1]["content"] == "\ufffd"


def test_unknown_payload_fields_survive_a_round_trip(path):
    turn = (request("Hi", seed=7), response("Hello", {"type": "audio", "id": 1}, stream_timings=[{"token_index": 0}]))
    write_runs(path, runs_of(records(ROOT, *turn)))
    assert [(record["kind"], record["payload"]) for record in valid_records(path)[1:]] == list(turn)


def test_what_is_written_is_redacted(path):
    write_runs(path, [served("I am ada@example.com")])
    assert "ada@" not in path.read_text()
    assert valid_records(path)[1]["meta"]["redacted"] is True


@pytest.mark.parametrize("lines", range(1, 11))
def test_a_run_whose_file_ends_early_is_lost(path, lines):
    write_runs(path, [agent()])
    whole = path.read_text().splitlines(keepends=True)
    assert len(whole) == 11
    path.write_text("".join(whole[:lines]))
    assert [run.status for run in read_runs(path)] == ["lost"]


def test_a_failed_write_leaves_the_old_file(path):
    path.write_text("old")
    with pytest.raises(InputError, match="16 MiB"):
        write_runs(path, [served(), served(answer="x " * 2**23)])
    assert (path.read_text(), os.listdir(path.parent)) == ("old", [path.name])


OWN = list(records_of([(RUNS[1], [Score("r", "judge", "tone", 0.5)]), (agent(1, at=AT), [])]))
OTHERS = records(
    ROOT,
    request("Hi", tools=[{"name": "lookup", "input_schema": {}}]),
    response("Wait", tool_use("c1", order=7)),
    ("tool_call", {"tool_name": "lookup", "tool_call_id": "c1", "arguments": {"order": 7}}),
    ("tool_result", {"tool_call_id": "c1", "output": "sent", "latency_ms": 3}),
    request("Hi", {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "sent"}]}),
    ("error", {"source": "llm", "code": "429", "message": "Busy"}),
)


@settings(one_file, max_examples=150)
@given(damaged_data(OWN) | damaged_data(OTHERS))
def test_damaged_records_are_refused_or_give_runs_that_can_be_written_and_stored(path, listed):
    write(path, listed if isinstance(listed, list) else [listed])
    runs = []
    with contextlib.suppress(InputError):
        runs = list(read_runs(path, report=lambda _: None, scores=[]))
    write_runs(path, runs)
    valid_records(path)
    assert [load_run(dump_run(run)).status for run in runs] == [run.status for run in read_runs(path)]


def test_shadow_diff_reads_an_export(path):
    write_runs(path, [*RUNS, served("é\u2028😀\x7f", usage=None), agent(argument=[1.0, 1e-7, 1e22])])
    assert turns_that_shadow_diff_reads(path) == 9
