"""Small .agentlog files as other recorders write them, and the rules that every file must keep."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from ldai.store.agentlog import content_id, read_records

KINDS = {"metadata", "chat_request", "chat_response", "tool_call", "tool_result", "error", "harness_event"}
ROOT = ("metadata", {"sdk": {"name": "other", "version": "1"}})


def request(*messages, **fields):
    listed = [{"role": "user", "content": message} if isinstance(message, str) else message for message in messages]
    return "chat_request", {"model": "gpt-4o", "messages": listed, "params": {}, **fields}


def response(*parts, **fields):
    listed = [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
    stop_reason = "tool_use" if any(part["type"] == "tool_use" for part in listed) else "end_turn"
    usage = {"input_tokens": 10, "output_tokens": 5, "thinking_tokens": 0}
    payload = {"model": "gpt-4o", "content": listed, "stop_reason": stop_reason, "latency_ms": 40, "usage": usage}
    return "chat_response", payload | fields


def tool_use(call_id, name="lookup", **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def records(*entries, second=0, **meta):
    """Each `(kind, payload)` under the one before it."""
    made = []
    for kind, payload in entries:
        envelope = {
            "version": "0.1",
            "id": content_id(payload),
            "kind": kind,
            "ts": f"2026-01-01T00:00:{second:02}.000Z",
        }
        made.append({**envelope, "parent": made[-1]["id"] if made else None, "meta": meta, "payload": payload})
    return made


def write(path, listed):
    path.write_text("".join(json.dumps(record) + "\n" for record in listed))
    return path


def valid_records(path):
    """The file's records, once they are seen to keep the format's rules."""
    problems, seen = [], set()
    listed = list(read_records(path, report=problems.append))
    assert not problems
    assert (listed[0]["kind"], listed[0]["parent"]) == ("metadata", None)
    for record in listed:
        assert record.keys() - {"meta"} == {"version", "id", "kind", "ts", "parent", "payload"}
        assert record["kind"] in KINDS
        assert record["id"] == content_id(record["payload"])
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", record["ts"])
        assert not seen or record["parent"] in seen
        seen.add(record["id"])
    assert [record["ts"] for record in listed] == sorted(record["ts"] for record in listed)
    return listed


def kinds(path):
    return [record["kind"] for record in valid_records(path)]


def turns_that_shadow_diff_reads(path):
    """By the real shadow-diff, which must also parse every record and agree on its id."""
    pythons = sorted(Path(__file__).parents[2].glob("benchmarks/.peers/shadow-diff-*/ready"))
    if not pythons:
        pytest.skip("shadow-diff is not installed: `scripts/bench recording` installs it")
    program = """if True:
        import sys
        from shadow import _core
        records = _core.parse_agentlog(open(sys.argv[1], "rb").read())
        assert all(record["id"] == _core.content_id(record["payload"]) for record in records)
        print(len(records), _core.compute_diff_report(records, records)["pair_count"])
    """
    command, env = (
        [pythons[0].with_name("bin") / "python", "-c", program, path],
        {**os.environ, "SHADOW_TELEMETRY": "off"},
    )
    ran = subprocess.run(command, env=env, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    count, turns = map(int, ran.stdout.split())
    assert count == len(valid_records(path))
    return turns
