"""`ldai diff`, the judge and alignment beside shadow-diff; `ldai.report`, scores and embeddings beside their floors."""

import asyncio
import json
import random
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.calls import calls_beside, shadow_diff
from benchmarks.harness import ROOT, Row, peer_python, timed
from benchmarks.simulated_pairs import JUDGED, Pairs, World, simulate
from benchmarks.turns import beside, in_turns
from ldai.compare.alignment import tool_arg_delta, trajectory_distance
from ldai.compare.api import report
from ldai.compare.comparer import Comparer
from ldai.compare.score_files import read_scores
from ldai.core.shadow import ShadowLink
from ldai.core.values import from_json
from ldai.store.agentlog import request_payload, response_payload
from ldai.store.database import Store
from tests.support.scripted_model import ScriptedModel

_SIDES = ("baseline.agentlog", "candidate.agentlog")
_DIFF = (sys.executable, "-m", "ldai", "diff", *_SIDES, "--semantic")
# The stand-in for the model answers with the model's name.
_JUDGE = ("--judge", "pairwise", "--judge-backend", "openai", "--judge-model", "tie")


def _diffs(folder: Path, size: int, with_peer: bool) -> Iterator[Row]:
    ours, peer = (*_DIFF, "lexical"), (peer_python("shadow-diff").with_name("shadow"), "diff", *_SIDES)
    # The peer takes over a minute from 1,000 pairs on.
    turns = partial(in_turns, cwd=folder, exits=(0, 1), rounds=3 if size == 100 else 1)
    # Ours runs on both sides of the peer's, and the first run fills the cache of prices.
    first, *theirs, last = turns(ours, *[peer] * with_peer, ours) if size <= 10_000 else turns(ours) * 2
    best = min(first, last, key=lambda ran: ran.cpu_s)
    if f"{size:,} pairs" not in best.out or any(ran.code for ran in theirs):
        raise RuntimeError(f"a side did not compare {size:,} pairs")
    row = beside("ldai diff", size, best, "shadow-diff", theirs[0] if theirs else best)
    yield row if theirs else row._replace(theirs=None)
    if size <= 1_000 and with_peer:
        floor = (sys.executable, ROOT / "benchmarks/children/compare_embed.py", *_SIDES)
        embedded, bare = turns((*_DIFF, "embeddings"), floor, rounds=2 if size == 100 else 1)
        yield beside("ldai diff, embeddings", size, embedded, "the model alone", bare)
        with ScriptedModel() as model:
            cache = folder / "judgements.db"
            judged, theirs_judged = turns(
                (*ours, *_JUDGE),
                (*peer, *_JUDGE),
                rounds=2 if size == 100 else 1,
                env={**model.environment, "LDAI_DB": str(cache)},
                before_each=lambda: [file.unlink() for file in folder.glob(f"{cache.name}*")],
            )
        if "with 0 new calls" in judged.out or "The judge rated" not in judged.out or theirs_judged.code:
            raise RuntimeError("a side did not judge")
        yield beside("ldai diff --judge, over HTTP", size, judged, "shadow-diff", theirs_judged)


def _least_report(store: Store) -> list[int]:
    return [
        len(set(primary.output.lower().split()) & set(shadow.output.lower().split()))
        for primary, shadow in store.shadow_pairs()
    ]


def _least_scores(path: Path) -> dict[str, float]:
    return {row["run_id"]: row["score"] for row in map(from_json, path.read_bytes().splitlines())}


class _Ties:
    """A back end for the peer's judge."""

    async def complete(self, _: object) -> dict[str, Any]:
        return {"content": [{"type": "text", "text": '{"verdict": "tie"}'}]}


def _judge(pairs: Pairs) -> Row:
    comparer = Comparer(JUDGED)
    evidence = comparer.gather([(comparer.reader.read(old), comparer.reader.read(new)) for old, new in pairs])
    steps = [(old.steps[0], new.steps[0]) for old, new in pairs]
    payloads = [(response_payload(old), response_payload(new), request_payload(old)) for old, new in steps]
    peer = shadow_diff("shadow.judge").PairwiseJudge(_Ties())

    async def theirs() -> object:
        return [await peer.score_pair(*pair) for pair in payloads]

    name = "judge, with a handler that answers at once"
    return calls_beside(
        name, len(pairs), lambda: Comparer(JUDGED).rate(evidence), "shadow-diff", lambda: asyncio.run(theirs())
    )


def _in_process(folder: Path, size: int, rng: random.Random) -> Iterator[Row]:
    pairs = simulate(World(reworded=True, users=size), size, rng)
    with Store(folder / f"{size}.db") as store:
        link = ShadowLink("s1")
        store.write(
            run for old, new in pairs for run in (old, new._replace(kind="shadow", parent_id=old.id, shadow=link))
        )
        ours, floor = partial(report, store, semantic="lexical"), partial(_least_report, store)
        yield calls_beside("ldai.report", size, ours, "reading, and the words in common", floor)
    yield _judge(pairs[: size // 10])

    lines = [json.dumps({"run_id": run.id, "score": rng.random()}) for pair in pairs for run in pair]
    (scores := folder / "scores.jsonl").write_text("\n".join(lines))
    ours, floor = partial(read_scores, scores), partial(_least_scores, scores)
    yield calls_beside("read scores", len(lines), ours, "parsing, with no check", floor)

    a, b = ([f"tool_{rng.randrange(20)}" for _ in range(size)] for _ in range(2))
    peer, short = shadow_diff("shadow.align"), size // 10
    for function, length, sides in (
        (trajectory_distance, short, (a[:short], b[:short])),
        (tool_arg_delta, size, ({"items": a}, {"items": b})),
    ):
        ours, theirs = partial(function, *sides), partial(getattr(peer, function.__name__), *sides)
        yield calls_beside(function.__name__, length, ours, "shadow-diff", theirs)
    # The peer would need a minute and gigabytes for lists of 10,000.
    if size > 1_000:
        yield calls_beside("trajectory_distance", size, partial(trajectory_distance, a, b), "", None)


def rows(seed: int, full: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        for size in (100, 1_000, 10_000, 100_000) if full else (100, 1_000, 10_000):
            timed([sys.executable, "-m", "benchmarks.children.compare_traces", name, str(size), str(seed)], cwd=ROOT)
            yield from _diffs(Path(name), size, with_peer=size <= (10_000 if full else 100))
        for size in (1_000, 10_000):
            yield from _in_process(Path(name), size, random.Random(seed))
