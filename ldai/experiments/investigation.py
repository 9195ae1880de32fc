"""Takes two configs and their traffic to a diagnosis: a verdict first if one is wanted, and then the search."""

import dataclasses
from collections.abc import Sequence

from ldai.compare.api import compare
from ldai.core.run import Run
from ldai.experiments.attribution import attribute
from ldai.experiments.changes import Difference
from ldai.experiments.diagnosis import Diagnosis
from ldai.experiments.impact import Impact, impact_of
from ldai.experiments.replay_pairs import replay_pairs
from ldai.experiments.replayer import Replayer
from ldai.experiments.rerun import Order
from ldai.experiments.setup import Setup
from ldai.experiments.suspects import opening
from ldai.experiments.traffic import replayable, sample_traces
from ldai.experiments.watching import failing_axes, watched_axes

_NO_SCORES = "A replay has no stored score, so the search looks at the other axes. --judge MODEL adds one for quality."


def investigate(
    setup: Setup, difference: Difference, recorded: Sequence[Run], impact: Impact | None, traces_to_compare: int
) -> Diagnosis:
    """Where there is no verdict yet, both configs are first replayed on up to `traces_to_compare` traces."""
    baseline, candidate, traffic = difference.baseline, difference.candidate, replayable(recorded)
    runs, notes = traffic.required(), traffic.notes
    experiment = ["bisect", baseline.fingerprint, candidate.fingerprint, runs[0].id]
    with Replayer(setup, experiment, origin=baseline) as replayer:
        if traces_to_compare and not impact:
            runs = sample_traces(runs, traces_to_compare)
            pairs, said = replay_pairs(replayer, [Order(run, candidate) for run in runs], baseline, rerun_all=True)
            impact = impact_of(compare(pairs, **setup.comparing), runs, setup.policy) if pairs else None
            notes += said
        found = opening(difference, recorded, impact)
        axes = watched_axes(setup, found.comparison)
        if found.comparison and "score" in failing_axes(found.comparison) and not axes.keys() & {"score", "judge"}:
            notes.append(_NO_SCORES)
        if found.suspects or not traces_to_compare or setup.options.get("axis") or replayer.stopped:
            found = attribute(found, setup, replayer, difference, runs, impact, axes)
    notes = [*notes, *replayer.notes, *found.notes]
    return dataclasses.replace(found, spend=replayer.spend, notes=tuple(dict.fromkeys(notes)))
