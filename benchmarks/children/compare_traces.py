"""Writes a baseline and a candidate as any recorder would, in a process of its own: FOLDER PAIRS SEED."""

import random
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from benchmarks.simulated_pairs import World, simulate
from ldai.core.run import Run
from ldai.store.agentlog import Record
from ldai.store.agentlog.writer import SDK, Chain, Entry, entries_of, write_records


def records(runs: Iterable[Run]) -> Iterator[Record]:
    chain = Chain()
    yield chain.link(Entry("metadata", {"sdk": SDK}, 0.0), {})
    for run in runs:
        for entry in entries_of(run.steps[0]):
            yield chain.link(entry._replace(own={}), {})


folder, count, seed = sys.argv[1:]
pairs = simulate(World(reworded=True, latency=1.2, refusals=0.01, drift=0.05), int(count), random.Random(int(seed)))
for side, name in enumerate(("baseline", "candidate")):
    write_records(Path(folder, f"{name}.agentlog"), records(pair[side] for pair in pairs))
