"""Starting the MCP server, and a call of each tool. The client only writes and reads lines, so it adds no time."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.children.peak_memory import peak_mb
from benchmarks.harness import ROOT, Row
from benchmarks.turns import least_ms
from ldai.experiments.certificate import certify
from ldai.experiments.certificate_keys import new_key
from ldai.mcp.tools import Tools
from tests.support.views import recorded, stored

_BARE = [sys.executable, str(ROOT / "benchmarks/children/mcp_bare.py")]
_HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}


class _Server:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process

    def send(self, method: str, **fields: Any) -> None:
        self._process.stdin.write(json.dumps({"jsonrpc": "2.0", "method": method, **fields}).encode() + b"\n")
        self._process.stdin.flush()

    def ask(self, method: str, **params: Any) -> None:
        self.send(method, id=time.perf_counter_ns(), params=params)
        answer = json.loads(self._process.stdout.readline())
        if "result" not in answer or answer["result"].get("isError"):
            raise RuntimeError(f"{method} {params}: {answer}")

    @property
    def memory_mb(self) -> float:
        return peak_mb(self._process.pid)


@contextmanager
def _started(command: list[str]) -> Iterator[_Server]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        server = _Server(process)
        server.ask("initialize", **_HELLO)
        server.send("notifications/initialized")
        server.ask("tools/list")
        yield server


def _start_and_stop(command: list[str]) -> None:
    with _started(command):
        pass


def _calls(folder: Path, tools: Tools) -> dict[str, dict[str, Any]]:
    files = {side: str(folder / f"{side}.agentlog") for side in ("baseline", "candidate")}
    new_key(folder / "key")
    certify(
        files["candidate"], folder / "signed.json", agent_id="bot@1", baseline=files["baseline"], key=folder / "key"
    )
    return {
        "traces": {},
        "inspect": {"run_id": tools.traces().runs[0].id},
        "report": {},
        "diff": files,
        "pairs": files,
        "gate": {"trace": files["candidate"], "ltl_formulas": ["G !tool_call:refund"]},
        "diagnose": {"shadow": "s1"},
        "verify": {"certificate": str(folder / "signed.json")},
    }


def _at(folder: Path, size: int, seed: int, bare: _Server) -> Iterator[Row]:
    recorded(folder, size, reword=0.5, seed=seed)
    tools = Tools(db := str(stored(folder / "runs.db", size, reword=0.5, seed=seed)))
    command = [sys.executable, "-m", "ldai", "mcp-serve", "--db", db]
    ours, theirs = least_ms(partial(_start_and_stop, command), partial(_start_and_stop, _BARE), rounds=2)
    yield Row("MCP: start, list the tools and stop", ours, "ms", size, "an empty server", theirs)
    with _started(command) as server:
        for name, arguments in _calls(folder, tools).items():
            ours, *parts = least_ms(
                partial(server.ask, "tools/call", name=name, arguments=arguments),
                partial(getattr(tools, name), **arguments),
                partial(bare.ask, "tools/call", name="nothing", arguments={}),
            )
            yield Row(f"MCP: {name}", ours, "ms", size, "the function and an empty call", sum(parts), server.memory_mb)


def rows(seed: int, full: bool) -> Iterator[Row]:
    with mock.patch.dict(os.environ, LDAI_SEMANTIC="lexical"), _started(_BARE) as bare:
        for size in (100, 1_000):
            with tempfile.TemporaryDirectory() as name:
                yield from _at(Path(name), size, seed, bare)
