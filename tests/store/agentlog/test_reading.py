"""Ids, records and runs from files that other recorders wrote, whole or damaged."""

import json
import os
import threading
import tracemalloc
from decimal import Decimal

import pytest
from hypothesis import example, given, seed, strategies as st

from ldai import InputError, Usage
from ldai.store.agentlog import (
    canonical_json,
    content_id,
    read_records,
    read_runs,
    request_payload,
    response_payload,
    runs_of,
    trace_files,
)
from ldai.store.agentlog.content_ids import has_id, legal
from tests.support.agentlog import ROOT, records, request, response, tool_use, write

TWO_TURNS = records(ROOT, request("One?"), response("Oné 😀"), request("Two?"), response("Twö 😀"))
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(exclude_categories=())),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


@pytest.fixture
def trace(tmp_path):
    return write(tmp_path / "t.agentlog", TWO_TURNS)


def read(path):
    problems = []
    return list(read_runs(path, report=problems.append)), [problem[1:] for problem in problems]


def test_ids_match_the_vectors(shared):
    for case in json.loads((shared / "vectors/content_ids.json").read_bytes())["cases"]:
        payload, expected = json.loads(case["json"]), case["expected"]
        if "error" in expected:
            with pytest.raises(InputError):
                content_id(payload)
        else:
            assert (canonical_json(payload), content_id(payload)) == (expected["canonical"], expected["id"]), case
            assert has_id(payload, expected["id"]), case


@given(JSON)
def test_any_value_can_be_given_an_id_that_survives_being_written(value):
    payload = legal({"value": value})
    assert has_id(json.loads(json.dumps(payload)), content_id(payload))
    assert not has_id({"other": payload}, content_id(payload))


def spelled(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{spelled(key)}:{spelled(value[key])}" for key in sorted(value)) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(spelled, value))}]"
    if isinstance(value, float):
        return format(Decimal(repr(value or 0.0)), "f").removesuffix(".0")
    return json.dumps(value, ensure_ascii=False)


@seed(1)
@given(JSON)
@example([2**64, -(2**63), 1e21, 1e-7, -0.0, 3.0, "\0\x1f\x7f\b\u2028/", {"\U0001f600": 1, "\uffff": True}])
def test_the_canonical_form_is_the_one_that_the_format_spells_out(value):
    assert canonical_json(legal(value)) == spelled(legal(value))


def test_every_published_trace_is_read_and_gives_back_its_payloads(shared):
    files = trace_files(shared / "data/agentlog")
    assert len(files) == 16
    for file in files:
        runs, problems = read(file)
        assert [kind for _, kind, _ in problems] == (["wrong_id"] if "audit" in file.parent.name else [])
        steps = [step for run in runs for step in run.model_steps]
        listed = list(read_records(file, check_ids=False))
        for kind, payload_of in (("chat_request", request_payload), ("chat_response", response_payload)):
            assert list(map(payload_of, steps)) == [r["payload"] for r in listed if r["kind"] == kind], file


def test_a_published_trace_has_its_known_facts(shared):
    runs, _ = read(shared / "data/agentlog/demo/baseline.agentlog")
    assert [len(run.steps) for run in runs] == [2, 1, 1]
    model, tool = runs[0].steps
    assert (model.duration_ms, model.response.usage, runs[0].tags["env"]) == (98, Usage(120, 28), "demo")
    assert (tool.call.name, tool.call.arguments, tool.duration_ms) == ("search_files", {"query": "*.rs"}, 12)


def test_a_file_cut_at_any_byte_keeps_its_whole_lines_and_says_so(tmp_path):
    lines = [json.dumps(record, ensure_ascii=False).encode() + b"\n" for record in TWO_TURNS]
    path = tmp_path / "cut.agentlog"
    for end in range(1, len(lines[-1]) - 1):
        path.write_bytes(b"".join(lines[:-1]) + lines[-1][:end] + [b"", b"\n", b"\0\0"][end % 3])
        runs, problems = read(path)
        assert [(run.status, run.output) for run in runs] == [("completed", "Oné 😀"), ("lost", "")]
        assert problems == [(5, "cut_off", 1)]


def test_wrong_ids_are_reported_once_and_the_records_are_kept(tmp_path):
    listed = [{**record, "id": "sha256:0"} if index in (2, 4) else record for index, record in enumerate(TWO_TURNS)]
    runs, problems = read(write(tmp_path / "t.agentlog", listed))
    assert (len(runs), problems) == (2, [(3, "wrong_id", 2)])


def test_an_empty_file_is_reported(trace):
    trace.write_text("\n")
    assert read(trace) == ([], [(1, "empty", 1)])


def test_a_bom_crlf_blank_lines_and_unknown_kinds_are_passed_over(trace):
    before = read(trace)
    write(trace, [*TWO_TURNS, *records(("hologram", {}))])
    trace.write_bytes(b"\xef\xbb\xbf" + trace.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert read(trace) == before


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"kind": "chat_request", "payload": {},}', "not valid JSON"),
        (b'{"kind": "chat_req\n{"kind": "metadata", "payload": {}}', "not valid JSON"),
        (b'{"kind": "x", "payload": {"a": "\xe9"}}', "not UTF-8"),
        (b"[1]", "not an .agentlog record"),
        (b'{"version": "1.0", "kind": "x", "payload": {}}', "version is 1.0.*Upgrade"),
        (b'{"kind": "chat_request", "payload": {"messages": "Hi"}}', '"messages" must be a list'),
        (b'{"kind": "chat_response", "payload": {"latency_ms": -1}}', '"latency_ms" must be a number'),
        (b'{"kind": "x", "payload": {"a": ' + b"[" * 500 + b"]" * 500 + b"}}", "more than 200 levels"),
        (b'{"kind": "x", "payload": {"a": "\\ud800", "b": ' + b"[" * 10**5, "more than 200 levels"),
        (json.dumps({"kind": "tool_call", "payload": {"arguments": nested(150)}}).encode(), "more than 100 levels"),
        (json.dumps({"kind": "chat_request", "payload": {"x": nested(150)}}).encode(), "more than 100 levels"),
        (b'{"kind": "' + b"x" * 2**24, "limit of 16 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_damage_is_refused_with_its_line_and_cause(trace, line, cause):
    trace.write_bytes(trace.read_bytes() + line + b"\n")
    with pytest.raises(InputError, match=f"t.agentlog:6: .*{cause}"):
        read(trace)


def test_a_lone_surrogate_is_read(trace):
    trace.write_text(trace.read_text().replace("Two?", "\\ud800"))
    runs, problems = read(trace)
    assert (runs[1].steps[0].request.messages[0].content, problems) == ("\ud800", [(4, "wrong_id", 1)])


@pytest.mark.parametrize(
    "result",
    [
        {"role": "tool", "tool_call_id": "c1", "content": "shipped"},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "shipped"}]},
    ],
)
def test_a_tool_loop_is_one_run_even_when_another_conversation_comes_between(result):
    asked = {"role": "assistant", "content": [tool_use("c1", order=7)]}
    first, between = (request("Order?"), response(tool_use("c1", order=7))), (request("Hi"), response("Hello"))
    loop, other = runs_of(records(ROOT, *first, *between, request("Order?", asked, result), response("Sent")))
    assert (loop.output, other.output, len(loop.model_steps)) == ("Sent", "Hello", 2)
    assert [(step.call.arguments, step.result) for step in loop.tool_steps] == [({"order": 7}, "shipped")]


def test_several_metadata_records_mark_the_sessions(tmp_path):
    turn = (request("Hi"), response("Hello"))
    listed = records(ROOT, *turn, *turn, ("metadata", {"tags": {"n": "2"}}), *turn)
    runs, _ = read(write(tmp_path / "t.agentlog", listed))
    assert [(len(run.steps), run.tags.get("n")) for run in runs] == [(2, None), (1, "2")]


def test_a_response_answers_its_parent_and_an_error_fails_its_run():
    listed = records(ROOT, request("A"), request("B"), response("To A"), ("error", {"code": "429", "message": "Busy"}))
    listed[3]["parent"], listed[4]["parent"] = listed[1]["id"], listed[2]["id"]
    assert [(run.output, run.status, run.error) for run in runs_of(listed)] == [
        ("To A", "completed", None),
        ("", "failed", "Busy"),
    ]


@pytest.mark.parametrize(
    ("model", "counts", "usage"),
    [
        ("gpt-4o", {"input_tokens": 1000, "cached_input_tokens": 900}, Usage(1000, 0, 900)),
        ("claude-x", {"input_tokens": 100, "cached_input_tokens": 900}, Usage(1000, 0, 900)),
        ("claude-x", {"input_tokens": 100, "cache_read_input_tokens": 900}, Usage(1000, 0, 900)),
        ("gpt-4o", {"input_tokens": 0, "output_tokens": 0, "thinking_tokens": 0}, None),
    ],
)
def test_cached_tokens_count_once_and_zeros_are_unknown(model, counts, usage):
    (run,) = runs_of(records(request("Hi"), response("Hello", model=model, usage=counts)))
    assert run.usage == usage


def test_equal_turns_get_different_ids_that_are_the_same_on_every_read(tmp_path):
    for name in ("a", "b"):
        write(tmp_path / f"{name}.agentlog", records(ROOT, *[request("Hi"), response("Hello")] * 2))
    ids = [run.id for run in read_runs(tmp_path)]
    assert len(set(ids)) == 4
    assert ids == [run.id for run in read_runs(tmp_path)]


def test_a_pipe_is_read(trace, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[trace.read_bytes()], daemon=True).start()
    assert [run.output for run in read_runs(pipe)] == ["Oné 😀", "Twö 😀"]


def test_memory_does_not_grow_with_the_file(tmp_path):
    peaks = []
    for turns in (150, 1500):
        path = write(tmp_path / "t.agentlog", records(ROOT) + records(request("Hi" * 2000), response("Hello")) * turns)
        tracemalloc.start()
        assert sum(1 for _ in read_runs(path)) == turns
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]
