"""What can be said of two configs before any replay: the recordings' verdict, and the changes as suspects."""

import dataclasses
from collections.abc import Sequence

from ldai.core.run import Run
from ldai.experiments.changes import Difference
from ldai.experiments.diagnosis import Diagnosis
from ldai.experiments.impact import Impact
from ldai.experiments.setup import Setup
from ldai.experiments.spend import Spend
from ldai.experiments.traffic import traces_of

_NO_RUNS = "There are no runs of the candidate, and no back end to make them."
_NO_CHANGE = "The two configs do not differ, so there is no change to test."
_NOT_AFFECTED = "No trace is affected, so there is no cause to find."
_NOTHING_TESTED = "Nothing was tested, so each change is only a suspect."
_HOW_TO_TEST = "To find the cause, give a back end: --backend live, --base-url URL or --handler module:function."


def untested(
    setup: Setup, difference: Difference, recorded: Sequence[Run], impact: Impact | None, *why: str
) -> Diagnosis:
    """The diagnosis without any replay."""
    found = opening(difference, recorded, impact)
    notes = (why or (_HOW_TO_TEST,)) if found.suspects else ()
    return dataclasses.replace(found, notes=notes, spend=Spend(setup.budget.model_calls, setup.budget.spent))


def opening(difference: Difference, recorded: Sequence[Run], impact: Impact | None) -> Diagnosis:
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
