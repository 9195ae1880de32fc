"""The HTML page in Python and in Chromium, and the other views."""

import base64
import dataclasses
import random
import sys
import tempfile
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.calls import calls_beside
from benchmarks.harness import Row
from benchmarks.turns import beside, in_turns
from ldai.compare.api import compare
from ldai.compare.result import Comparison
from ldai.core.values import to_json
from ldai.reports import html
from tests.support.browser import chromium, programs
from tests.support.views import recorded, traffic

_LDAI = [sys.executable, "-m", "ldai"]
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
    """The pairs' texts and run ids, compressed, in a form that a page can hold."""
    rows = [
        (pair.input, *[(side.run_id, side.text) for side in (pair.baseline, pair.candidate)])
        for pair in comparison.ranked
    ]
    return base64.b64encode(zlib.compress(to_json(rows).encode(), 1))


def _pages(folder: Path, seed: int, sizes: tuple[int, ...]) -> Iterator[Row]:
    rng = random.Random(seed)
    base = compare(traffic(1_000, refuse=0.1, reword=0.5, seed=seed), live=True, semantic="lexical")
    for size in sizes:
        comparison = _with_long_answers(base, size, rng)
        page, floor = partial(html.render, [comparison]), partial(_pack, comparison)
        (path := folder / f"{size}.html").write_text(page(), "utf-8")
        yield calls_beside("make the HTML page", size, page, "packing its text", floor)
        yield Row("size of the page", path.stat().st_size / 1e6, "MB", size, "its text, packed", len(floor()) / 1e6)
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


def _commands(folder: Path, size: int) -> Iterator[Row]:
    files = ("baseline.agentlog", "candidate.agentlog")
    views = {
        "ldai diff --markdown": ("diff", *files, "--markdown"),
        "ldai diff --html": ("diff", *files, "--html", "page.html"),
        "ldai pairs": ("pairs", *files),
    }
    commands = [(*_LDAI, *words) for words in (("diff", *files, "--json"), *views.values())]
    floor, *ran = in_turns(*commands, env={"LDAI_SEMANTIC": "lexical"}, cwd=folder)
    yield from (beside(name, size, ours, "ldai diff --json", floor) for name, ours in zip(views, ran, strict=True))


def rows(seed: int, full: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        for size in (100, 1_000, 10_000) if full else (100, 1_000):
            (folder := Path(name, str(size))).mkdir()
            recorded(folder, size, reword=0.5, seed=seed)
            yield from _commands(folder, size)
        yield from _pages(Path(name), seed, (1_000, 10_000, 100_000) if full else (1_000, 10_000))
