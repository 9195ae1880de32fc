"""Checks on recordings that a fix repairs the traces which a diagnosis found affected, and harms no others."""

from typing import NamedTuple, TypedDict, Unpack

from ldai.core.documents import read_document
from ldai.core.errors import InputError
from ldai.core.files import FilePath
from ldai.core.values import Json
from ldai.experiments.impact import compare_recordings
from ldai.experiments.options import Options
from ldai.experiments.setup import Setup
from ldai.experiments.traffic import Traces, read_traces, traces_of

VERSION = 1


class _Report(TypedDict):
    affected_trace_ids: list[str]


class FixCheck(NamedTuple):
    """The names of traces. `missing` were affected and have no fixed recording, so they count as not recovered."""

    recovered: list[str]
    still_affected: list[str]
    missing: list[str]
    unharmed: list[str]
    regressed: list[str]
    fail_reasons: list[str]

    def to_json(self) -> dict[str, Json]:
        return {"version": VERSION, "passed": not self.fail_reasons, **self._asdict()}


def verify_fix(
    report: FilePath,
    traces: Traces,
    fixed_traces: Traces,
    *,
    affected_threshold: float = 0.9,
    safe_ceiling: float = 0.02,
    **options: Unpack[Options],
) -> FixCheck:
    """It passes if at least one share of the affected traces recovers, and at most another share of the rest regresses.

    `report` is the JSON file of diagnose-pr, ours or shadow-diff's.
    """
    if not (listed := set(read_document(report).parse(_Report)["affected_trace_ids"])):
        raise InputError(f"{report}: no trace was affected, so there is no fix to check.")
    recorded = read_traces(traces)
    names = {name: {name, runs[0].trace_id} for name, runs in traces_of(recorded).items()}
    if unknown := listed.difference(*names.values()):
        raise InputError(f'{report}: the affected trace "{min(unknown)}" is not in --traces. Give the same traces.')
    with Setup(options, "none") as setup:
        impact = compare_recordings(recorded, read_traces(fixed_traces), setup, is_sample=False)
    was = {name for name, known_as in names.items() if known_as & listed}
    now, fine = impact.affected, impact.compared - impact.affected
    missing = was - impact.compared
    check = FixCheck(sorted(was & fine), sorted(was & now), sorted(missing), sorted(fine - was), sorted(now - was), [])
    if len(check.recovered) / len(was) < affected_threshold:
        check.fail_reasons.append(f"Fewer than {affected_threshold * 100:g}% of the affected traces recovered.")
    if check.regressed and len(check.regressed) / len(impact.compared - was) > safe_ceiling:
        check.fail_reasons.append(f"More than {safe_ceiling * 100:g}% of the other traces regressed.")
    if rules := [rule.rule_id for rule in impact.comparison.violations if rule.rejects]:
        check.fail_reasons.append(f"It breaks rules that the baseline keeps: {', '.join(rules)}.")
    return check
