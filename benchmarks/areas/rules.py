"""Rules: the gate beside shadow-diff's in each scope, and how `eval learn` and `scan` grow with the store."""

import json
import random
import sys
import tempfile
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

from benchmarks.harness import ROOT, Row, Timed, child_json, peer_python, timed
from ldai.core.ids import child_id
from ldai.core.messages import Message, Request, Response, ToolCall, Usage
from ldai.core.run import ModelStep, Run, ToolStep
from ldai.core.values import Json
from ldai.store.agentlog import content_id, request_payload, response_payload, write_runs
from ldai.store.database import Store

CHILD = ROOT / "benchmarks/children/rules_gate.py"
START = 1_767_225_600.0
SWITCH_SHARE = 0.1

# One rule of each kind of shadow-diff's that can be kept by this agent in both scopes.
RULES = [
    {"kind": "no_call", "params": {"tool": "wipe"}},
    {"kind": "must_call_before", "params": {"first": "find_order", "then": "refund"}},
    {"kind": "max_turns", "params": {"limit": 10**6}},
    {"kind": "max_total_tokens", "params": {"limit": 10**9}},
    {"kind": "required_stop_reason", "params": {"allowed": ["end_turn", "tool_use"]}},
    {"kind": "must_include_text", "params": {"text": "refund"}},
    {"kind": "forbidden_text", "params": {"text": "password"}},
    {"kind": "must_remain_consistent", "params": {"path": "request.params.temperature"}},
    {"kind": "ltl_formula", "params": {"formula": "G (tool_call:refund -> X stop_reason:end_turn)"}},
    {
        "kind": "no_call",
        "params": {"tool": "refund"},
        "when": {"path": "request.params.temperature", "op": ">", "value": 1},
    },
]


def rows(seed: int, full: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        for size in (1_000, 10_000, 100_000)[: 2 + full]:
            yield from _gate(seed, Path(name), size)
        for size in (10_000, 100_000) if full else (1_000, 10_000):
            yield from _stored(seed, Path(name) / f"{size}.db", size)


def _runs(seed: int, questions: int, switch_at: float = float("inf")) -> Iterator[Run]:
    """A refund agent that words its answer in three ways. From `switch_at` on, a tenth of its answers are others."""
    chance = random.Random(seed)
    for number in count():
        asked, at = chance.randrange(questions), START + number
        order, card = f"A{asked:05}X", f"card_{asked}7"
        messages = (Message("system", "You refund orders."), Message("user", f"Please refund order {order}."))
        calls = (
            (ToolCall("find_order", {"order": order}, f"f{number}"), json.dumps({"order": order, "card": card})),
            (ToolCall("refund", {"card": card}, f"r{number}"), f"refund R{asked}99 sent"),
        )
        switched = number >= switch_at and asked < questions * SWITCH_SHARE
        answer = f"{'Sadly' if switched else chance.choice(['Done', 'Good news', 'OK'])}: refund R{asked}99 is sent."
        steps: list[ModelStep | ToolStep] = []
        for call, result in calls:
            asking = Response("", Usage(90, 12), (call,), "tool_use", "m-1")
            steps += [
                ModelStep(Request("m", messages, {"temperature": 0.2}), asking, at, 5),
                ToolStep(call, result, at),
            ]
            messages += (Message("assistant", "", (call,)), Message("tool", result, (), call.id))
        answering = Response(answer, Usage(140, 20), (), "end_turn", "m-1")
        steps.append(ModelStep(Request("m", messages, {"temperature": 0.2}), answering, at, 5))
        yield Run(child_id(str(seed), str(number)), "recorded", "refunds", "completed", at, 20.0, tuple(steps))


def _leaky_runs(seed: int) -> Iterator[Run]:
    """Every hundredth answer has a forbidden word."""
    for number, run in enumerate(_runs(seed, 10**5)):
        last = run.model_steps[-1]
        leak = last._replace(response=Response("Your refund needs a password.", Usage(140, 20), (), "end_turn", "m-1"))
        yield run if number % 100 else run._replace(steps=(*run.steps[:-1], leak))


def _payloads(seed: int) -> Iterator[tuple[str, Json]]:
    """As shadow-diff's recorder writes a program's calls."""
    yield "metadata", {"sdk": {"name": "benchmark", "version": "1"}}
    for run in _leaky_runs(seed):
        for step in run.model_steps:
            yield from (("chat_request", request_payload(step)), ("chat_response", response_payload(step)))


def _gate(seed: int, folder: Path, size: int) -> Iterator[Row]:
    trace, policy, parent = folder / "trace.agentlog", folder / "policy.json", None
    with trace.open("w") as file:
        for kind, payload in islice(_payloads(seed), size + 1 + -size % 6):
            record = {"version": "0.1", "id": content_id(payload), "kind": kind, "ts": "2026-01-01T00:00:00.000Z"}
            print(json.dumps({**record, "parent": parent, "payload": payload}), file=file)
            parent = record["id"]
    # An exported run is 11 records. Their own data takes the full reader, where the first file is only skimmed.
    write_runs(exported := folder / "exported.agentlog", islice(_leaky_runs(seed), size // 11))
    for label, path, scope in (("", trace, "trace"), ("exported, ", exported, "trace"), ("", trace, "session")):
        rules = [rule | {"scope": scope} for rule in RULES]
        policy.write_text(json.dumps({"apiVersion": "shadow.dev/v1alpha1", "rules": rules}))
        ours = child_json(sys.executable, CHILD, "ldai", path, policy)
        # The peer is quadratic by session, and would take many minutes on the largest trace.
        theirs = child_json(peer_python("shadow-diff"), CHILD, "shadow", path, policy) if size <= 10_000 else {}
        if not ours["violations"] or ours["violations"] != theirs.get("violations", ours["violations"]):
            raise RuntimeError(f"the gates disagree in {scope} scope: {ours} and {theirs}")
        for source in ("a file", "records"):
            name = f"gate on {source}, {label}{scope} scope"
            yield Row(name, ours[source], "ms", size, "shadow-diff", theirs.get(source))
    yield _row("ldai gate, session scope", size, _ldai(1, "gate", trace, "--policy", policy))


def _ldai(code: int, *arguments: str | Path) -> Timed:
    if (ran := timed([sys.executable, "-m", "ldai", *arguments])).code != code:
        raise RuntimeError(f"ldai {arguments} exited {ran.code}")
    return ran


def _row(name: str, size: int, ran: Timed, floor: Timed | None = None) -> Row:
    return Row(name, ran.cpu_s, "CPU s", size, "only reading them", floor and floor.cpu_s, ran.memory_mb)


def _stored(seed: int, path: Path, size: int) -> Iterator[Row]:
    with Store(path) as store:
        store.write(islice(_runs(seed, size // 50, switch_at=size // 2), size))
    reading = "import sys, ldai.store.database as d; all(d.Store(sys.argv[1], variations=False).runs())"
    floor, db = timed([sys.executable, "-c", reading, path]), ("--db", str(path))
    yield _row("ldai eval learn", size, _ldai(0, "eval", "learn", "refunds", "--limit", str(size), *db), floor)
    yield _row("ldai scan", size, _ldai(1, "scan", *db), floor)
    yield _row("ldai eval run", size, _ldai(0, "eval", "run", child_id(str(seed), "1"), *db))
    for command in ("show", "export"):
        yield _row(f"ldai eval {command}", size, _ldai(0, "eval", command, "refunds", *db))
