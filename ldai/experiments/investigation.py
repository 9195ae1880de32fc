"""Takes two configs and their traffic to a diagnosis: a verdict first if one is wanted, and then the search."""

import dataclasses
from collections.abc import Sequence

from ldai.compare.api import compare
from ldai.core.run import Run
from ldai.experiments.attribution import attribute
from ldai.experiments.changes import Difference
from ldai.experiments.diagnosis import Diagnosis
from ldai.experiments.impact import Impact, impact_of
from ldai.experiments.replay import replay_pairs
from ldai.experiments.replayer import Replayer
from ldai.experiments.rerun import Order
from ldai.experiments.setup import Setup
from ldai.experiments.spend import Spend
from ldai.experiments.traffic import replayable, sample_traces, traces_of
from ldai.experiments.watching import failing_axes, watched_axes

_NO_RUNS = "There are no runs of the candidate, and no back end to make them."
_NO_CHANGE = "The two configs do not differ, so there is no change to test."
_NOT_AFFECTED = "No trace is affected, so there is no cause to find."
_NOTHING_TESTED = "Nothing was tested, so each change is only a suspect."
_HOW_TO_TEST = "To find the cause, give a back end: --backend live, --base-url URL or --handler module:function."
_NO_SCORES = "A replay has no stored score, so the search looks at the other axes. --judge MODEL adds one for quality."


def untested(
    setup: Setup, difference: Difference, recorded: Sequence[Run], impact: Impact | None, *why: str
) -> Diagnosis:
    """The diagnosis without any replay."""
    found = _opening(difference, recorded, impact)
    notes = (*why, _HOW_TO_TEST) if found.suspects else ()
    return dataclasses.replace(found, notes=notes, spend=Spend(setup.budget.model_calls, setup.budget.spent))


def investigate(
    setup: Setup, difference: Difference, recorded: Sequence[Run], impact: Impact | None, traces_to_compare: int = 0
) -> Diagnosis:
    """Where there is no verdict yet, both configs are first replayed on up to `traces_to_compare` traces."""
    watched_axes(setup, None)
    if setup.backend is None or not difference:
        return untested(setup, difference, recorded, impact)
    baseline, candidate, traffic = difference.baseline, difference.candidate, replayable(recorded)
    runs, notes = traffic.required(), traffic.notes
    experiment = ["bisect", baseline.fingerprint, candidate.fingerprint, runs[0].id]
    with Replayer(setup, experiment, origin=baseline) as replayer:
        if traces_to_compare and not impact:
            runs = sample_traces(runs, traces_to_compare)
            pairs, said = replay_pairs(replayer, [Order(run, candidate) for run in runs], baseline, rerun_all=True)
            impact = impact_of(compare(pairs, **setup.comparing), runs, setup.policy) if pairs else None
            notes += said
        found = _opening(difference, recorded, impact)
        axes = watched_axes(setup, found.comparison)
        if found.comparison and "score" in failing_axes(found.comparison) and not axes.keys() & {"score", "judge"}:
            notes.append(_NO_SCORES)
        if found.suspects or not traces_to_compare or setup.options.get("axis") or replayer.stopped:
            found = attribute(found, setup, replayer, difference, runs, impact, axes)
    notes = [*notes, *replayer.notes, *found.notes]
    return dataclasses.replace(found, spend=replayer.spend, notes=tuple(dict.fromkeys(notes)))


def _opening(difference: Difference, recorded: Sequence[Run], impact: Impact | None) -> Diagnosis:
    sides = difference.baseline.label, difference.candidate.label
    found = Diagnosis(
        verdict="wait",
        reason=_NO_RUNS if difference else _NO_CHANGE,
        finding=_NOTHING_TESTED if difference else _NO_CHANGE,
        baseline=sides[0],
        candidate=sides[1],
        changes=difference.changes,
        total_traces=len(impact.compared if impact else traces_of(recorded)),
    )
    if not impact:
        return found
    comparison = dataclasses.replace(impact.comparison, baseline=sides[0], candidate=sides[1])
    found = dataclasses.replace(
        found,
        verdict=comparison.verdict,
        reason=comparison.reason,
        comparison=comparison,
        affected=tuple(sorted(impact.affected)),
        examples=impact.examples,
    )
    return found if found.suspects or not difference else dataclasses.replace(found, finding=_NOT_AFFECTED)
