"""Says which traces a candidate harms, from a comparison that kept its runs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ldai.compare.api import diff
from ldai.compare.result import RELATIVE_AXES, Comparison, Pair
from ldai.core.redaction import default_redactor
from ldai.core.run import Run
from ldai.experiments.setup import Setup
from ldai.experiments.traffic import traces_of
from ldai.experiments.watching import cut_off, failing_axes, rule_changes, rule_harm, shared_turns

if TYPE_CHECKING:
    from ldai.rules.policy import Policy

_EXAMPLES = 3


class Impact(NamedTuple):
    """`compared` and `affected` hold the names of traces, and `harmed` the ids of the recorded runs that regressed."""

    comparison: Comparison
    compared: frozenset[str]
    affected: frozenset[str]
    harmed: frozenset[str]
    examples: tuple[Pair, ...]


def compare_recordings(recorded: Sequence[Run], candidates: Sequence[Run], setup: Setup, is_sample: bool) -> Impact:
    """Files pair by name where they have the same names, and runs pair by content otherwise."""
    names = {run.tags.get("file") for run in recorded}
    by_name = (len(names) > 1 or is_sample) and any(run.tags.get("file") in names for run in candidates)
    if by_name and is_sample:
        candidates = [run for run in candidates if run.tags.get("file") in names]
    old, new = ([default_redactor().run(run) for run in runs] for runs in (recorded, candidates))
    found = diff(old, new, pair_by="file" if by_name and len(names) > 1 else None, **setup.comparing)
    return impact_of(found, old, setup.policy, new)


def impact_of(
    comparison: Comparison, recorded: Sequence[Run], policy: Policy | None, candidates: Sequence[Run] = ()
) -> Impact:
    """`candidates` are the candidate's own recordings, whose files are checked whole against the baseline's."""
    traces = traces_of(recorded)
    trace_of = {run.id: name for name, runs in traces.items() for run in runs}
    # Time and cost vary by chance, so they count only where the whole comparison finds them worse.
    failing = failing_axes(comparison)
    tolerated = {
        name: axis.margin if name in RELATIVE_AXES else 0.0
        for name, axis in comparison.axes.items()
        if (name in failing if name in RELATIVE_AXES else axis.guarded)
    }
    files: dict[str, list[Run]] = {}
    for run in candidates:
        files.setdefault(run.tags.get("file", ""), []).append(run)
    whole = traces.keys() & files.keys()
    broken = {name for name in whole if policy and rule_changes(traces[name], files[name], policy).regressions}
    harmed: dict[str, Pair] = {}
    compared = set(broken)
    for pair in comparison.ranked:
        old, new = pair.baseline.run, pair.candidate.run
        if old and new and (run_id := old.id if old.id in trace_of else old.parent_id or "") in trace_of:
            compared.add(name := trace_of[run_id])
            old, new = shared_turns(old, new)
            harms = {axis: abs(harm) if axis == "verbosity" else harm for axis, harm in pair.harms.items()}
            if (
                any(harms.get(axis, 0.0) > most for axis, most in tolerated.items())
                or cut_off(old, new) > 0
                or name in broken
                or (policy and name not in whole and rule_harm(old, new, policy) > 0)
            ):
                harmed[run_id] = pair
    affected = frozenset(broken | {trace_of[run_id] for run_id in harmed})
    return Impact(comparison, frozenset(compared), affected, frozenset(harmed), tuple(harmed.values())[:_EXAMPLES])
