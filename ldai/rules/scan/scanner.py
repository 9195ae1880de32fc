"""Scans one task type's runs for changes, and says when each began and what else changed then."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from ldai.core.collector import collector_paused
from ldai.core.run import Run
from ldai.rules.scan.dating import first_changed
from ldai.rules.scan.sightings import Coincidence, Sighting, coincidences, sightings_of
from ldai.rules.scan.significance import History, excesses, p_value

LEVEL = 0.01
"""The chance of a false alarm in one scan, shared among its task types."""

_MAX_SPLITS = 3
_STABLE_RUNS = 3
_CLEAR_Z = 2.0

Status = Literal["changed", "no_change", "too_variable", "no_repeats"]


class ChangedInput(NamedTuple):
    """`before` is its usual output until then. `run_ids` are the later runs with another, of which `after` is one."""

    input: str
    before: str
    after: str
    since: float
    run_ids: list[str]


class Change(NamedTuple):
    """It happened between the runs at `last_before` and `began_at`, in epoch seconds."""

    began_at: float
    last_before: float
    z: float
    p: float
    also_changed: list[Coincidence]
    inputs: list[ChangedInput]


class Scan(NamedTuple):
    """`unsettled` lists inputs that had one output at first and have not given it since, where no change lists them."""

    task: str
    status: Status
    runs: int
    repeated_inputs: int
    changes: list[Change]
    unsettled: list[ChangedInput]


@collector_paused()
def scan(runs: Iterable[Run], task: str = "", level: float = LEVEL) -> Scan:
    sightings = sightings_of(runs)
    repeated = _repeated(sightings, range(len(sightings)))
    changes = list(_changes(sightings, range(len(sightings)), level, _MAX_SPLITS))
    status: Status = "changed" if changes else "no_change" if repeated else "no_repeats"
    if repeated and all(len(set(history.outputs)) == len(history.outputs) for history in repeated):
        status = "too_variable"
    listed = {run_id for change in changes for changed in change.inputs for run_id in changed.run_ids}
    unsettled = [found for history in repeated if (found := _unsettled(sightings, history))]
    unlisted = [found for found in unsettled if listed.isdisjoint(found.run_ids)]
    return Scan(task, status, len(sightings), len(repeated), changes, unlisted)


def _repeated(sightings: Sequence[Sighting], span: range) -> list[History]:
    places: dict[str, list[int]] = {}
    for place in span:
        places.setdefault(sightings[place].input, []).append(place)
    histories = []
    for own in (own for own in places.values() if len(own) > 1):
        numbers: dict[str, int] = {}
        histories.append(History(own, [numbers.setdefault(sightings[place].output, len(numbers)) for place in own]))
    return histories


def _changes(sightings: Sequence[Sighting], span: range, level: float, splits: int) -> Iterator[Change]:
    """The clearest change, between those before and after it: an old one must not hide a new one."""
    histories = [history for history in _repeated(sightings, span) if history.is_telling]
    if not splits or not histories or (p := p_value(histories, level)) > level:
        return
    cut = first_changed(histories)
    # A date that is a few runs off leaves strays on one side, so a further change needs stronger evidence.
    parts, stricter = (range(span.start, cut), range(cut, span.stop)), min(level, LEVEL / 10)
    before, after = (list(_changes(sightings, part, stricter, splits - 1)) for part in parts)
    # What changed is told from the runs up to the neighbouring changes.
    start = before[-1].began_at if before else float("-inf")
    stop = after[0].began_at if after else float("inf")
    sides = []
    for history in histories:
        old = [sightings[place] for place in history.places if place < cut and sightings[place].at >= start]
        new = [sightings[place] for place in history.places if place >= cut and sightings[place].at < stop]
        if old and new and _differ(old, new, len(histories)):
            sides.append((old, new))
    inputs = sorted((_changed_input(*both) for both in sides), key=lambda changed: -len(changed.run_ids))
    last = max(place for history in histories for place in history.places if place < cut)
    yield from before
    z = excesses(histories, [cut])[0].z
    yield Change(sightings[cut].at, sightings[last].at, z, p, list(coincidences(sides)), inputs)
    yield from after


def _differ(old: Sequence[Sighting], new: Sequence[Sighting], inputs: int) -> bool:
    """Whether one input's outputs changed: none came back, or fewer than chance explains among so many inputs."""
    runs = (*old, *new)
    [history] = _repeated(runs, range(len(runs)))
    if {run.output for run in old}.isdisjoint(run.output for run in new):
        return history.is_telling
    return excesses([history], [len(old)])[0].z >= max(_CLEAR_Z, math.sqrt(2 * math.log(inputs)))


def _changed_input(old: Sequence[Sighting], new: Sequence[Sighting]) -> ChangedInput:
    earlier, later = (Counter(run.output for run in side) for side in (old, new))
    usual = max(old, key=lambda run: earlier[run.output] / len(old) - later[run.output] / len(new))
    changed = [run for run in new if run.output != usual.output]
    example = max(changed, key=lambda run: later[run.output])
    return ChangedInput(usual.question, usual.answer, example.answer, changed[0].at, [run.run_id for run in changed])


def _unsettled(sightings: Sequence[Sighting], history: History) -> ChangedInput | None:
    steady = history.outputs.count(0)
    if not _STABLE_RUNS <= steady < len(history.outputs) or any(history.outputs[:steady]):
        return None
    runs = [sightings[place] for place in history.places]
    return _changed_input(runs[:steady], runs[steady:])
