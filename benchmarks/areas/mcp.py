"""Starting the MCP server, and a call of each tool."""

import os
import sys
import tempfile
import time
import timeit
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import anyio
from mcp import Client, StdioServerParameters

from benchmarks.harness import ROOT, Row
from benchmarks.turns import in_turns
from ldai.mcp.tools import Tools
from tests.support.views import recorded, stored

_LDAI = [sys.executable, "-m", "ldai"]


async def _served(words: list[str], calls: dict[str, dict[str, Any]]) -> dict[str, float]:
    """Milliseconds until the tools are listed, and for the faster of two calls of each."""
    start = time.perf_counter()
    async with Client(StdioServerParameters(command=words[0], args=words[1:], env=dict(os.environ))) as client:
        await client.list_tools()
        times = {"start": (time.perf_counter() - start) * 1000}
        for name, arguments in [*calls.items()] * 2:
            start = time.perf_counter()
            if (result := await client.call_tool(name, arguments)).is_error:
                raise RuntimeError(f"{name}: {result.content}")
            times[name] = min(times.get(name, float("inf")), (time.perf_counter() - start) * 1000)
    return times


def _mcp(folder: Path, size: int, seed: int) -> Iterator[Row]:
    db = str(stored(folder / "runs.db", size, reword=0.5, seed=seed))
    recorded(folder, size, reword=0.5, seed=seed)
    in_turns(
        [*_LDAI, "certify", "candidate.agentlog", "--agent-id", "bot@1", "-o", "signed.json"], rounds=1, cwd=folder
    )
    tools, files = Tools(db), {side: str(folder / f"{side}.agentlog") for side in ("baseline", "candidate")}
    calls: dict[str, dict[str, Any]] = {
        "traces": {},
        "inspect": {"run_id": tools.traces().runs[0].id},
        "report": {},
        "diff": files,
        "pairs": files,
        "gate": {"trace": files["candidate"], "ltl_formulas": ["G !tool_call:refund"]},
        "diagnose": {"shadow": "s1"},
        "verify": {"certificate": str(folder / "signed.json")},
    }
    times = anyio.run(_served, [*_LDAI, "mcp-serve", "--db", db], calls)
    bare = anyio.run(_served, [sys.executable, str(ROOT / "benchmarks/children/mcp_bare.py")], {})
    yield Row("MCP: start and list the tools", times["start"], "ms", size, "an empty server", bare["start"])
    for name, arguments in calls.items():
        floor = min(timeit.repeat(partial(getattr(tools, name), **arguments), repeat=2, number=1)) * 1000
        yield Row(f"MCP: {name}", times[name], "ms", size, "the function alone", floor)


def rows(seed: int, full: bool) -> Iterator[Row]:
    for size in (100, 1_000):
        with tempfile.TemporaryDirectory() as name, mock.patch.dict(os.environ, LDAI_SEMANTIC="lexical"):
            yield from _mcp(Path(name), size, seed)
