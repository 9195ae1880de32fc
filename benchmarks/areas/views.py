"""The HTML page in Python and in Chromium, the other views, certificates beside shadow-diff's, and MCP calls."""

import dataclasses
import json
import os
import random
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import anyio
from mcp import Client, StdioServerParameters

from benchmarks.harness import ROOT, Row, Timed, peer_python, timed
from ldai.compare.api import compare
from ldai.compare.result import Comparison
from ldai.experiments.certificate_keys import new_key
from ldai.mcp.tools import Tools
from ldai.reports import html
from tests.support.browser import chromium, programs
from tests.support.views import recorded, stored, traffic

_LDAI = [sys.executable, "-m", "ldai"]
_LEXICAL = {"LDAI_SEMANTIC": "lexical"}
_ANSWER_WORDS = 80

# Milliseconds from the start of the navigation until a frame has been drawn with every pair ready.
_LOADED = """
const done = arguments[0], status = document.querySelector(".matches");
const check = () => (status.textContent.includes("loading") ? setTimeout(check, 5) : done(performance.now()));
requestAnimationFrame(check);
"""
_PAINTED = "return performance.getEntriesByName('first-contentful-paint')[0].startTime"
_SEARCH = """
const field = document.querySelector(".search"), times = [];
for (const query of ["no such text", "order 10001", "sorry"]) {
  const start = performance.now();
  field.value = query;
  field.dispatchEvent(new Event("input"));
  document.body.offsetHeight;
  times.push(performance.now() - start);
}
return Math.max(...times);
"""


def _cpu(action: Callable[..., Any], *arguments: object, **named: object) -> tuple[Any, float]:
    start = time.process_time()
    return action(*arguments, **named), time.process_time() - start


def _with_long_answers(comparison: Comparison, size: int, rng: random.Random) -> Comparison:
    """`size` pairs, each answer with words of its own, so that the page compresses no better than prose."""
    words = ["".join(rng.choices("etaoinshrdlucmfwyp", k=rng.randint(2, 8))) for _ in range(3_000)]
    common = [word for rank, word in enumerate(words, 1) for _ in range(3_000 // rank)]

    def longer(answer: Any) -> Any:
        text = " ".join([answer.text, *rng.choices(common, k=_ANSWER_WORDS)])
        return answer._replace(text=text, run_id=f"{rng.getrandbits(128):032x}")

    chosen = (comparison.ranked[n * len(comparison.ranked) // size] for n in range(size))
    ranked = tuple(pair._replace(baseline=longer(pair.baseline), candidate=longer(pair.candidate)) for pair in chosen)
    return dataclasses.replace(comparison, ranked=ranked, pairs=size)


def _pack(comparison: Comparison) -> bytes:
    texts = [(pair.input, pair.baseline.text, pair.candidate.text) for pair in comparison.ranked]
    return zlib.compress(json.dumps(texts).encode(), 1)


def _pages(folder: Path, seed: int, sizes: tuple[int, ...]) -> Iterator[Row]:
    rng = random.Random(seed)
    base = compare(traffic(1_000, refuse=0.1, reword=0.5, seed=seed), live=True, semantic="lexical")
    for size in sizes:
        comparison = _with_long_answers(base, size, rng)
        (page, took), (packed, floor) = _cpu(html.render, [comparison]), _cpu(_pack, comparison)
        (path := folder / f"{size}.html").write_text(page, "utf-8")
        yield Row("make the HTML page", took, "s CPU", size, "compressing its text", floor)
        yield Row("size of the page", path.stat().st_size / 1e6, "MB", size, "its text, compressed", len(packed) / 1e6)
    if not programs():
        return
    with chromium() as browser:
        browser.get((folder / f"{sizes[0]}.html").as_uri())
        for size in sizes:
            browser.get("about:blank")
            browser.get((folder / f"{size}.html").as_uri())
            loaded = browser.execute_async_script(_LOADED)
            yield Row("Chromium: verdict on screen", browser.execute_script(_PAINTED), "ms", size)
            yield Row("Chromium: every pair searchable", loaded, "ms", size)
            yield Row("Chromium: slowest of three searches", browser.execute_script(_SEARCH), "ms", size)


def _run(folder: Path, *command: Any) -> Timed:
    ran = timed(command, _LEXICAL, folder)
    if ran.code:
        raise RuntimeError(f"{command} exited {ran.code}")
    return ran


def _beside(name: str, size: int, ours: Timed, against: str, theirs: Timed) -> Row:
    return Row(name, ours.cpu_s, "s CPU", size, against, theirs.cpu_s, ours.memory_mb)


def _commands(folder: Path, size: int, peer_compares: bool) -> Iterator[Row]:
    files, shadow = ("baseline.agentlog", "candidate.agentlog"), peer_python("shadow-diff").with_name("shadow")
    floor = _run(folder, *_LDAI, "diff", *files, "--json")
    for name, words in {
        "ldai diff --markdown": ("diff", *files, "--markdown"),
        "ldai diff --html": ("diff", *files, "--html", "page.html"),
        "ldai pairs": ("pairs", *files),
    }.items():
        yield _beside(name, size, _run(folder, *_LDAI, *words), "ldai diff --json", floor)
    certify = ("certify", files[1], "--agent-id", "bot@1", "-o")
    ours, theirs = _run(folder, *_LDAI, *certify, "ours.json"), _run(folder, shadow, *certify, "theirs.json")
    yield _beside("ldai certify", size, ours, "shadow-diff", theirs)
    ours, theirs = _run(folder, *_LDAI, "verify-cert", "ours.json"), _run(folder, shadow, "verify-cert", "theirs.json")
    yield _beside("ldai verify-cert", size, ours, "shadow-diff, which reads no trace", theirs)
    new_key(folder / "key")
    ours = _run(folder, *_LDAI, *certify, "signed.json", "--baseline", files[0], "--key", "key")
    against, theirs = "ldai diff --json", floor
    if peer_compares:
        against, theirs = "shadow-diff, unsigned", _run(folder, shadow, *certify, "both.json", "--baseline", files[0])
    yield _beside("ldai certify --baseline --key", size, ours, against, theirs)
    ours = _run(folder, *_LDAI, "verify-cert", "signed.json", "--public-key", "key.pub")
    yield _beside("ldai verify-cert --public-key", size, ours, "ldai --help", _run(folder, *_LDAI, "--help"))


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
    bare = anyio.run(_served, [sys.executable, str(ROOT / "benchmarks/children/views_bare_mcp.py")], {})
    yield Row("MCP: start and list the tools", times["start"], "ms", size, "an empty server", bare["start"])
    for name, arguments in calls.items():
        floor = min(_cpu(getattr(tools, name), **arguments)[1] for _ in range(2)) * 1000
        yield Row(f"MCP: {name}", times[name], "ms", size, "the function alone", floor)


def rows(seed: int, full: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name, mock.patch.dict(os.environ, _LEXICAL):
        for size in (100, 1_000, 10_000) if full else (100, 1_000):
            (folder := Path(name, str(size))).mkdir()
            recorded(folder, size, reword=0.5, seed=seed)
            # shadow-diff takes minutes to compare 10,000 pairs.
            yield from _commands(folder, size, peer_compares=size <= (1_000 if full else 100))
            if size <= 1_000:
                yield from _mcp(folder, size, seed)
        # These come last, since a child's peak memory starts from that of its parent.
        yield from _pages(Path(name), seed, (1_000, 10_000, 100_000) if full else (1_000, 10_000))
