"""Recording: the time added to a call, reading .agentlog files, `ldai record`, and the commands on traces."""

import os
import random
import sys
import tempfile
import time
import timeit
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import ldai
from benchmarks.children.store_traffic import prose
from benchmarks.harness import ROOT, Row, child_json, fastest, peer_python, timed
from examples.demo.simulated_model import SimulatedModel
from ldai.store.agentlog.writer import SDK, Chain, Entry, write_records

CHILDREN = ROOT / "benchmarks/children"
PEER = "shadow-diff"
LDAI = (sys.executable, "-m", "ldai")
WITH_BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}  # An installed package has it, as the peer does.
READING = ("read records into a list", "stream records", "stream records, checking ids", "stream runs, checking ids")
ONE_CALL = (
    "import openai; openai.OpenAI().chat.completions.create(model='m', messages=[dict(role='user', content='Hi')])"
)


def rows(seed: int, full: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield from _calls(seed, folder, 4000 if full else 800)
        yield from _blocks(folder)
        yield from _record(folder, 5 if full else 2)
        for turns in (3000, 30_000) if full else (500, 5000):
            trace = _write_trace(folder / f"{turns}.agentlog", seed, turns)
            yield from _reading(trace, turns)
            yield from _commands(trace, turns)


def _calls(seed: int, folder: Path, calls: int) -> Iterator[Row]:
    for size in (200, 20_000):
        (text := folder / "text").write_text(prose(random.Random(seed), size))
        script = CHILDREN / "recording_calls.py"
        theirs = child_json(peer_python(PEER), script, "peer", folder, text, calls // 10)
        for way in ("wrap", "session"):
            ours = child_json(sys.executable, script, way, folder, text, calls)
            yield Row(f"{way}: caller time added to a call", ours["sdk"], "µs", size, PEER, theirs["sdk"])
            yield Row(f"{way}: the same, with warm caches", ours["http"], "µs", size, "goal", 3.0)
            yield Row(f"{way}: CPU added, with the writing", ours["cpu"], "µs", size, PEER, theirs["cpu"])


def _blocks(folder: Path) -> Iterator[Row]:
    lookup = ldai.tool(lambda order_id: {"order": order_id, "status": "sent"})

    def agent(calls: int) -> None:
        with ldai.run("agent", store=folder / "blocks.db"):
            for number in range(calls):
                lookup(number)

    for calls in (10, 100):
        seconds = min(timeit.repeat(partial(agent, calls), ldai.flush, time.thread_time, 5, 20)) / 20
        yield Row("ldai.run block, for each decorated tool call", seconds / calls * 1e6, "µs", calls)
    ldai.shutdown()


def _record(folder: Path, repeats: int) -> Iterator[Row]:
    trace = folder / "record.agentlog"

    def added(recorder: Iterable[str | Path], python: str | Path) -> float:
        command = [python, "-c", ONE_CALL]
        ran = fastest([*recorder, "record", "-o", trace, "--", *command], repeats, env=env)
        if ran.code or trace.read_text().count('"chat_response"') != 1:
            raise RuntimeError(f"{recorder} did not record the call")
        return (ran.wall_s - fastest(command, repeats, env=env).wall_s) * 1000

    with SimulatedModel(delay=0) as model:
        env = {"OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "none", **WITH_BYTECODE}
        theirs = added([peer_python(PEER).with_name("shadow")], peer_python(PEER))
        yield Row("ldai record: added to a program of one call", added(LDAI, sys.executable), "ms", None, PEER, theirs)
        python = [sys.executable, "-c", "pass"]
        ran = fastest([*LDAI, "record", "-o", os.devnull, "--", *python], repeats, env=env)
        yield Row("ldai record: all of it, around `pass`", ran.wall_s * 1000, "ms")


def _write_trace(path: Path, seed: int, turns: int) -> Path:
    """A file as shadow-diff writes them, of about 2 KB a turn. Every third turn calls a tool."""
    rng = random.Random(seed)
    system = {"role": "system", "content": prose(rng, 400)}
    schema = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
    tools = [{"name": "lookup", "description": "Find an order.", "input_schema": schema}]

    def payloads() -> Iterator[tuple[str, dict[str, object]]]:
        yield "metadata", {"sdk": SDK}
        for turn in range(turns):
            messages = [system, {"role": "user", "content": prose(rng, 200)}]
            asked = {"model": "gpt-4o", "messages": messages, "params": {"temperature": 0.2}, "tools": tools}
            yield "chat_request", asked
            call = {"type": "tool_use", "id": f"call_{turn}", "name": "lookup", "input": {"order_id": str(turn)}}
            parts = [{"type": "text", "text": prose(rng, 400)}, *([] if turn % 3 else [call])]
            usage = {"input_tokens": 150, "output_tokens": rng.randrange(20, 200), "thinking_tokens": 0}
            ending = {"stop_reason": "end_turn" if turn % 3 else "tool_use", "latency_ms": rng.randrange(200, 900)}
            yield "chat_response", {"model": "gpt-4o", "content": parts, "usage": usage, **ending}

    chain, meta = Chain(), {"trace_id": rng.randbytes(16).hex()}
    entries = (Entry(kind, payload, 1.8e9 + at) for at, (kind, payload) in enumerate(payloads()))
    write_records(path, (chain.link(entry, meta) for entry in entries))
    return path


def _reading(trace: Path, turns: int) -> Iterator[Row]:
    script = CHILDREN / "recording_read.py"
    theirs = child_json(peer_python(PEER), script, "peer", trace) * 1000
    for way in READING:
        ran = timed([sys.executable, script, way, trace])
        yield Row(f"{way}, by turns", float(ran.out) * 1000, "ms", turns, PEER, theirs, ran.memory_mb)


def _commands(trace: Path, turns: int) -> Iterator[Row]:
    db, out = trace.with_suffix(".db"), trace.with_suffix(".out")
    shadow = peer_python(PEER).with_name("shadow")
    for ours, theirs in (
        (["import", trace, "--db", db], None),
        (["export", "-o", out, "--db", db], None),
        (["join", trace, "-o", out], ["join", trace, "-o", out]),
        (["redact", "--check", trace], ["scan", trace]),
    ):
        if (ran := timed([*LDAI, *ours], WITH_BYTECODE)).code:
            raise RuntimeError(f"ldai {ours} exited {ran.code}")
        peer = (f"shadow {theirs[0]}", timed([shadow, *theirs]).cpu_s * 1000) if theirs else ("", None)
        yield Row(f"ldai {ours[0]}, CPU by turns", ran.cpu_s * 1000, "ms", turns, *peer, ran.memory_mb)
