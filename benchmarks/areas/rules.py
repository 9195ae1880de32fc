"""Rules: the gate beside shadow-diff's in each scope, and the commands on a store beside their floors."""

import json
import random
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

from benchmarks.calls import calls_beside, shadow_diff
from benchmarks.harness import ROOT, Row, peer_python
from benchmarks.turns import beside, in_turns
from ldai.core.ids import child_id
from ldai.core.messages import Message, Request, Response, ToolCall, Usage
from ldai.core.run import ModelStep, Run, ToolStep
from ldai.core.values import Json
from ldai.rules.gate import gate
from ldai.rules.policy import API_VERSION
from ldai.store.agentlog import content_id, request_payload, response_payload, write_runs
from ldai.store.database import Store

_LDAI = (sys.executable, "-m", "ldai")
_FLOORS = ROOT / "benchmarks/children/rules_floors.py"
# shadow-diff has no command that checks one trace.
_PEER_GATE = """
import json, sys
from shadow import _core, hierarchical
records, policy = _core.parse_agentlog(open(sys.argv[1], "rb").read()), json.load(open(sys.argv[2]))
print(found := hierarchical.check_policy(records, hierarchical.load_policy(policy)))
sys.exit(bool(found))
"""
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
    # An exported run is 11 records.
    write_runs(exported := folder / "exported.agentlog", islice(_leaky_runs(seed), size // 11))
    for label, path, scope in (("", trace, "session"), ("exported, ", exported, "trace"), ("", trace, "trace")):
        policy.write_text(json.dumps({"apiVersion": API_VERSION, "rules": [rule | {"scope": scope} for rule in RULES]}))
        # The peer is quadratic by session, and would take many minutes on the largest trace.
        yield from _checks(f"{label}{scope} scope", size, path, json.loads(policy.read_text()), size <= 10_000)
    peer = (peer_python("shadow-diff"), "-c", _PEER_GATE, trace, policy)
    ours, theirs = in_turns((*_LDAI, "gate", trace, "--policy", policy), peer, exits=(1,))
    yield beside("ldai gate, trace scope", size, ours, "a script on shadow-diff", theirs)


def _checks(label: str, size: int, path: Path, policy: Json, with_peer: bool) -> Iterator[Row]:
    rules, core = shadow_diff("shadow.hierarchical"), shadow_diff("shadow._core")
    records = [json.loads(line) for line in path.read_bytes().splitlines()]
    counts = set()

    def ours(trace: Any) -> None:
        counts.add(len(gate(trace, policy).violations))

    def theirs(trace: Any) -> None:
        read = core.parse_agentlog(path.read_bytes()) if trace is path else trace
        counts.add(len(rules.check_policy(read, rules.load_policy(policy))))

    for source, trace in (("a file", path), ("records", records)):
        peer = partial(theirs, trace) if with_peer else None
        yield calls_beside(f"gate on {source}, {label}", size, partial(ours, trace), "shadow-diff", peer)
    if len(counts) > 1 or 0 in counts:
        raise RuntimeError(f"the gates disagree in {label}, or find nothing: {counts} violations")


def _stored(seed: int, path: Path, size: int) -> Iterator[Row]:
    with Store(path) as store:
        store.write(islice(_runs(seed, size // 50, switch_at=size // 2), size))
    run_id = child_id(str(seed), "1")
    for name, words, code, against, job in (
        ("eval learn", ("refunds", "--limit", size), 0, "reading, their words and one write", "learn"),
        ("scan", (), 1, "reading them", "scan"),
        ("eval run", (run_id,), 0, "reading it and the invariants", "run"),
        ("eval show", ("refunds",), 0, "reading the invariants", "show"),
        ("eval export", ("refunds",), 0, "reading the invariants", "show"),
    ):
        floor = (sys.executable, _FLOORS, job, path, *[run_id] * (job == "run"))
        ours, least = in_turns((*_LDAI, *name.split(), *words, "--db", path), floor, rounds=2, exits=(0, code))
        if ours.code != code or least.code:
            raise RuntimeError(f"ldai {name} exited {ours.code}, and its floor {least.code}")
        yield beside(f"ldai {name}", size, ours, against, least)
