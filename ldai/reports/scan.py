"""The result of a scan, as terminal text and as JSON."""

from collections.abc import Iterator, Sequence

from ldai.core.values import Json
from ldai.core.wording import counted
from ldai.reports.run_data import moment, short_id
from ldai.reports.text import one_line
from ldai.rules.scan.scanner import Change, ChangedInput, Scan
from ldai.rules.scan.sightings import Coincidence

_SHOWN = 3
_WIDTH = 100
_STATUS = {
    "changed": "CHANGED",
    "no_change": "no change found",
    "too_variable": "too variable to check by hash: no output ever repeats",
    "no_repeats": "nothing to check: no input was seen twice",
}


def _input_lines(inputs: Sequence[ChangedInput]) -> Iterator[str]:
    for changed in inputs[:_SHOWN]:
        runs = f"{counted(len(changed.run_ids), 'run')} since {moment(changed.since)}"
        yield f"    input: {one_line(changed.input, _WIDTH) or '(not kept)'}"
        yield f"      was: {one_line(changed.before, _WIDTH)}"
        yield f"      now: {one_line(changed.after, _WIDTH)}"
        yield f"      {runs}: ldai inspect {short_id(changed.run_ids[0])}"
    if len(inputs) > _SHOWN:
        yield f"    and {len(inputs) - _SHOWN:,} more; --json lists them all"


def _coincidence(found: Coincidence) -> str:
    values = " -> ".join(one_line(value, _WIDTH) or "(none)" for value in found[1:])
    return f"the {found.setting.replace('_', ' ')}" + f", {values}" * any(found[1:])


def _change_lines(change: Change) -> Iterator[str]:
    chance = "p < 0.0001" if change.p < 0.0001 else f"p = {change.p:.2g}"
    yield f"  Began at {moment(change.began_at)}, after the run at {moment(change.last_before)}."
    yield f"  z = {change.z:.1f}, {chance}."
    yield from (f"  Also changed then: {_coincidence(found)}" for found in change.also_changed)
    if change.inputs and not change.also_changed:
        yield "  No change of model, variation, prompt, parameters or tools was recorded then."
    yield from _input_lines(change.inputs)


def scan_text(scans: Sequence[Scan]) -> str:
    lines = []
    for found in scans:
        sizes = f"{counted(found.runs, 'run')}, {counted(found.repeated_inputs, 'repeated input')}"
        lines.append(f"{one_line(found.task, _WIDTH)}: {_STATUS[found.status]} ({sizes})")
        lines += (line for change in found.changes for line in _change_lines(change))
        if found.unsettled:
            lines.append(f"  Not flagged, but {counted(len(found.unsettled), 'input')} lost a steady output:")
            lines += _input_lines(found.unsettled)
    return "\n".join(lines)


def scan_json(scans: Sequence[Scan]) -> dict[str, Json]:
    return {"changed": any(found.changes for found in scans), "tasks": list(map(_data, scans))}


def _data(value: Json) -> Json:
    if isinstance(value, tuple):
        return {name: _data(item) for name, item in value._asdict().items()}  # type: ignore[attr-defined]
    return list(map(_data, value)) if isinstance(value, list) else value
