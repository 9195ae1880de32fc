"""`ldai.Session`, in this process and in children that end badly."""

import asyncio
import errno
import os
import signal
import stat
import sys

import anthropic
import httpx
import httpx2
import openai
import pytest

import ldai
from ldai.core.redaction import Redactor
from ldai.recording.trace_context import inherited_trace
from ldai.store.agentlog import read_runs
from tests.support.agentlog import kinds, request, response, tool_use, turns_that_shadow_diff_reads, valid_records
from tests.support.processes import python
from tests.support.recording import (
    USAGE,
    agent,
    asking,
    claude,
    client_of,
    gpt,
    program,
    shape,
    stall,
    stored,
)

TURN = ["chat_request", "chat_response"]
TRACE, SPAN = "ab" * 16, "cd" * 8


def test_both_sdks_are_recorded_while_it_is_open_and_restored_after(server, trace):
    earlier = gpt(server)
    before = (dict(vars(httpx2.Client)), dict(vars(httpx2.AsyncClient)), list(sys.meta_path))
    with ldai.Session(trace, tags={"env": "dev"}) as session:
        earlier.chat.completions.create(**asking())
        list(claude(server).messages.create(**asking(stream=True)))
    earlier.chat.completions.create(**asking())
    assert (dict(vars(httpx2.Client)), dict(vars(httpx2.AsyncClient)), sys.meta_path) == before
    assert kinds(trace) == ["metadata", *TURN, *TURN]
    assert {(run.output, run.usage, run.tags["env"], run.trace_id) for run in read_runs(trace)} == {
        ('{"n": 1}', USAGE, "dev", session.trace_id)
    }
    assert stat.S_IMODE(trace.stat().st_mode) == 0o600


def test_concurrent_async_sessions_each_hear_their_own_task(server, tmp_path):
    async def one(client, name, both):
        async with ldai.Session(tmp_path / name):
            await both.wait()
            await client.messages.create(**asking(name))
            await both.wait()

    async def main():
        async with client_of(anthropic.AsyncAnthropic, server) as client:
            await asyncio.gather(*(one(client, name, both) for both in [asyncio.Barrier(2)] for name in "ab"))

    asyncio.run(main())
    for name in "ab":
        assert [run.steps[0].request.messages[0].content for run in read_runs(tmp_path / name)] == [name]


@pytest.mark.parametrize("in_block", [False, True])
def test_an_agent_is_read_back_as_one_run(server, trace, in_block):
    with ldai.Session(trace):
        if in_block:
            with ldai.run("support"):
                agent(gpt(server))
        else:
            agent(gpt(server))
    assert kinds(trace) == ["metadata", *TURN, "tool_call", "tool_result", *TURN, *["harness_event"] * in_block]
    (run,) = read_runs(trace)
    assert (shape(run), run.status) == (["model", "A7", "model"], "completed")
    assert run.task_type == ("support" if in_block else "default")


def test_failed_calls_and_open_streams_are_recorded(server, trace):
    client = gpt(server)
    with ldai.Session(trace):
        server.script = lambda c: c.reply({"error": {"message": "Slow down"}}, 429)
        with pytest.raises(openai.RateLimitError):
            client.chat.completions.create(**asking("One"))
        server.script = stall
        next(stream := client.chat.completions.create(**asking("Two", stream=True)))
    stream.close()
    assert kinds(trace) == ["metadata", "chat_request", "error", *TURN, "error"]
    assert [(run.status, run.output) for run in read_runs(trace)] == [("failed", ""), ("abandoned", "Hel")]


def test_shadow_diff_reads_a_session(server, trace):
    with ldai.Session(trace, {"env": "dev"}):
        with ldai.run("support"):
            agent(gpt(server))
        list(claude(server).messages.create(**asking(stream=True)))
        server.script = lambda c: c.reply({"error": {"message": "Slow down"}}, 429)
        with pytest.raises(openai.RateLimitError):
            gpt(server).chat.completions.create(**asking())
    assert turns_that_shadow_diff_reads(trace) == 3


def test_a_wrapped_client_goes_once_to_its_store_and_once_to_the_session(server, db, trace):
    with ldai.Session(trace):
        ldai.wrap(gpt(server), store=db).chat.completions.create(**asking())
    assert (len(stored(db)), kinds(trace)) == (1, ["metadata", *TURN])


def test_plain_httpx_calls_to_a_model_are_recorded_and_other_services_are_not(server, trace):
    with ldai.Session(trace) as session, httpx.Client(base_url=server.url, verify=False, trust_env=False) as http:
        http.post("/v1/chat/completions", json=asking())
        for path in ("/surveys/responses", "/v1/messages", "/chain/invoke", "/other"):
            http.post(path, json={"text": "Hello"})
    assert (kinds(trace), session.dropped) == (["metadata", *TURN], 0)


def test_it_redacts_by_default_and_takes_more_patterns(server, trace):
    with ldai.Session(trace, {"owner": "ada@example.com"}, redactor=Redactor({"ticket": r"T-\d+"})):
        gpt(server).chat.completions.create(**asking("T-12 from ada@example.com"))
    _, asked, answered = valid_records(trace)
    assert asked["payload"]["messages"][0]["content"] == "[REDACTED:ticket] from [REDACTED:email]"
    assert (asked["meta"]["redacted"], "redacted" in answered["meta"], "ada@" in trace.read_text()) == (
        True,
        False,
        False,
    )


def test_records_can_be_written_by_hand(server, trace):
    with ldai.Session(trace, auto_instrument=False) as session:
        gpt(server).chat.completions.create(**asking())
        ids = session.record_chat(request("\ud800", x=float("nan"))[1], response(tool_use("c1", order=7))[1])
        ids += (session.record_tool_call("lookup", "c1", {"order": 7}), session.record_tool_result("c1", "sent"))
        # They are in the file already.
        assert [record["id"] for record in valid_records(trace)] == [session.root_id, *ids]
    assert [step.result for run in read_runs(trace) for step in run.tool_steps] == ["sent"]
    with pytest.raises(ldai.InputError, match="not open"):
        session.record_metadata({})


def test_a_path_that_cannot_be_written_is_refused_on_entry(tmp_path):
    with pytest.raises(ldai.InputError, match="cannot be written"), ldai.Session(tmp_path):
        pass


def test_a_full_disk_is_counted_and_leaves_no_half_line(server, trace):
    client = gpt(server)
    with ldai.Session(trace) as session:
        file = session._log._file._file

        def fill_up(data):
            os.write(file.fileno(), data[:20])
            raise OSError(errno.ENOSPC, "No space left on device")

        file.write = fill_up
        assert client.chat.completions.create(**asking()).id == "c"
        assert session.flush(60)
        del file.write
        client.chat.completions.create(**asking())
    assert (kinds(trace), session.dropped) == (["metadata", *TURN], 1)


def test_a_call_too_large_for_a_line_is_recorded_without_its_prompt(server, trace, monkeypatch, caplog):
    monkeypatch.setattr("ldai.store.agentlog.records.MAX_LINE_BYTES", 2000)
    with ldai.Session(trace):
        gpt(server).chat.completions.create(**asking("long " * 500))
    assert [(run.output, run.captured) for run in read_runs(trace)] == [('{"n": 1}', False)]
    assert "recorded without its prompt" in caplog.text


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"TRACEPARENT": f"00-{TRACE}-{SPAN}-01"}, (TRACE, SPAN)),
        ({"TRACEPARENT": f"00-{TRACE}-{SPAN}-01", "SHADOW_TRACE_ID": "ef" * 16}, ("ef" * 16, None)),
        ({"TRACEPARENT": f"01-{TRACE}-{SPAN}-01"}, (None, None)),
        ({"TRACEPARENT": f"00-{TRACE.upper()}-{SPAN}-01"}, (None, None)),
        ({"TRACEPARENT": f"00-{'0' * 32}-{SPAN}-01"}, (None, None)),
    ],
)
def test_traceparent_is_the_fallback_when_it_is_well_formed(variables, expected):
    assert inherited_trace(variables) == expected


def test_a_child_joins_the_trace_and_join_puts_it_under_its_parent(server, db, tmp_path, monkeypatch, cli):
    with ldai.Session(tmp_path / "z.agentlog", {"role": "parent"}) as parent:
        for name, value in parent.env_for_child().items():
            monkeypatch.setenv(name, value)
        with ldai.Session(tmp_path / "a.agentlog", {"role": "child"}):
            ldai.wrap(gpt(server), store=db).chat.completions.create(**asking())
    assert os.environ["TRACEPARENT"] == f"00-{parent.trace_id}-{parent.root_id[7:23]}-01"
    assert stored(db)[0].trace_id == parent.trace_id
    assert "Joined 2 files: 6 records of 1 trace." in cli("join", tmp_path, "-o", tmp_path / "all.agentlog").out
    first, second = (record for record in valid_records(tmp_path / "all.agentlog") if record["kind"] == "metadata")
    assert (first["id"], second["parent"]) == (parent.root_id, parent.root_id)
    assert (second["meta"]["trace_id"], second["meta"]["parent_span_id"]) == (parent.trace_id, parent.root_id[7:23])


@pytest.mark.parametrize(
    ("option", "ending", "status"),
    [
        ("", "os.kill(os.getpid(), 15); time.sleep(60)", -signal.SIGTERM),
        ("write_through=True", "os.kill(os.getpid(), 9)", -signal.SIGKILL),
    ],
)
def test_a_process_that_is_ended_leaves_all_its_calls(server, trace, option, ending, status):
    with python("-c", program(server, f"with ldai.Session({str(trace)!r}, {option}): ask(); ask(); {ending}")) as child:
        assert child.wait(60) == status
    assert kinds(trace) == ["metadata", *TURN, *TURN]


def test_forked_workers_and_threads_share_the_file(server, trace):
    body = f"""
import multiprocessing, threading
def work(name):
    threads = [threading.Thread(target=ask, args=[f"{{name}}{{n}}"]) for n in range(5)]
    for thread in threads: thread.start()
    for thread in threads: thread.join()
with ldai.Session({str(trace)!r}):
    ask("first")
    workers = [multiprocessing.get_context("fork").Process(target=work, args=[name]) for name in "ab"]
    for worker in workers: worker.start()
    work("c")
    for worker in workers: worker.join()
"""
    with python("-c", program(server, body)) as child:
        assert child.wait(60) == 0
    valid_records(trace)
    asked = sorted(run.steps[0].request.messages[0].content for run in read_runs(trace))
    assert asked == [*(f"{name}{n}" for name in "abc" for n in range(5)), "first"]


def test_a_script_that_never_shuts_down_stores_every_call_and_its_open_stream(server, db):
    body = f"""
import concurrent.futures, openai
client = ldai.wrap(openai.OpenAI(base_url=URL, api_key="none"), store={str(db)!r})
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    list(pool.map(lambda _: client.chat.completions.create(model="m", messages=[]), range(50)))
stream = client.chat.completions.create(model="m", messages=[], stream=True)
"""
    with python("-c", program(server, body)) as child:
        assert (child.wait(60), child.log) == (0, "")
    assert [run.status for run in stored(db)] == ["completed"] * 50 + ["abandoned"]
