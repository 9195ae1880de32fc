"""Says which traces a candidate harms, from a comparison that kept its runs."""

from collections.abc import Sequence
from typing import NamedTuple

from ldai.compare.result import RELATIVE_AXES, Comparison, Pair
from ldai.core.run import Run
from ldai.experiments.sampling import shared_turns
from ldai.experiments.traffic import traces_of
from ldai.rules.changes import rule_changes
from ldai.rules.policy import Policy

_EXAMPLES = 3


class Impact(NamedTuple):
    """`harmed` holds the ids of the recorded runs that regressed."""

    comparison: Comparison
    traces: int
    affected: int
    harmed: frozenset[str]
    examples: tuple[Pair, ...]


def failing_axes(comparison: Comparison) -> list[str]:
    return [name for name, axis in comparison.axes.items() if axis.guarded and axis.status == "worse"]


def impact_of(
    comparison: Comparison, recorded: Sequence[Run], policy: Policy | None, candidates: Sequence[Run] = ()
) -> Impact:
    """`candidates` are the candidate's own recordings, whose files are checked whole against the baseline's."""
    traces = traces_of(recorded)
    trace_of = {run.id: name for name, runs in traces.items() for run in runs}
    costly = {name: comparison.axes[name].margin for name in failing_axes(comparison) if name in RELATIVE_AXES}
    files: dict[str, list[Run]] = {}
    for run in candidates:
        files.setdefault(run.tags.get("file", ""), []).append(run)
    broken = {name for name in traces.keys() & files.keys() if policy and _breaks(traces[name], files[name], policy)}
    harmed: dict[str, Pair] = {}
    compared = set(broken)
    for pair in comparison.ranked:
        old, new = pair.baseline.run, pair.candidate.run
        if old and new and (run_id := old.id if old.id in trace_of else old.parent_id or "") in trace_of:
            compared.add(trace_of[run_id])
            is_worse = any(
                harm > costly.get(axis, 0)
                for axis, harm in pair.harms.items()
                if axis in costly or axis not in RELATIVE_AXES
            )
            old, new = shared_turns(old, new)
            if (
                is_worse
                or trace_of[run_id] in broken
                or (policy and trace_of[run_id] not in files and _breaks([old], [new], policy))
            ):
                harmed[run_id] = pair
    affected = broken | {trace_of[run_id] for run_id in harmed}
    total = len(traces) if candidates else len(compared)
    return Impact(comparison, total, len(affected), frozenset(harmed), tuple(harmed.values())[:_EXAMPLES])


def _breaks(baseline: Sequence[Run], candidate: Sequence[Run], policy: Policy) -> bool:
    return bool(rule_changes(baseline, candidate, policy).regressions)
