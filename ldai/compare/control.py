"""Takes out of a comparison what an A/A control shows to be noise, or the effect of shadowing itself."""

import math
from collections.abc import Sequence
from statistics import fmean

from ldai.compare.axes import ALLOWANCES, MARGINS, Tally, units_of
from ldai.compare.evidence import Evidence
from ldai.compare.measuring import Measured
from ldai.compare.result import Unit
from ldai.core.wording import counted

_Twins = Sequence[tuple[Measured, Measured | None]]


def apply_control(evidence: Evidence, control: Evidence, unit: Unit) -> None:
    """Subtract the control's harm on the same request or input. If it saw under half of those, widen the allowances."""
    usable = [pair for pair in control.pairs if pair.answered]
    by_key = {key: pair for pair in usable for key in (pair.baseline.input, pair.baseline.answer.run_id)}
    twins = [
        (pair, by_key.get(pair.baseline.answer.run_id) or by_key.get(pair.baseline.input))
        for pair in evidence.pairs
        if pair.answered
    ]
    evidence.has_control = True
    drift = f"The drift of an A/A control of {counted(control.compared, 'pair')}"
    if overlaps := 2 * sum(twin is not None for _, twin in twins) >= max(len(twins), 1):
        _subtract_drift(twins)
        evidence.allowances = {}
        evidence.facts.append(f"{drift} is subtracted.")
    else:
        evidence.allowances = {
            axis: allowance + fmean([pair.harms[axis] for pair in usable if axis in pair.harms] or [0])
            for axis, allowance in ALLOWANCES.items()
        }
        evidence.facts.append(f"{drift} is added to the allowances, since it saw few of the same inputs.")
    # Two recordings may differ in latency by the hour at which each was made, which says nothing about a third.
    if evidence.live and (shift := _latency_shift(usable, unit)):
        if overlaps:
            _divide_latency(twins)
        how = "is divided out" if overlaps else "is not divided out, since it saw few of the same inputs"
        evidence.facts.append(f"Shadowing itself changes the control's latency by {shift:+.0%}. That {how}.")


def _subtract_drift(twins: _Twins) -> None:
    for pair, twin in twins:
        own = pair.harms.pop("semantic")
        pair.harms.pop("trajectory", None)
        if twin is not None:
            pair.harms["semantic"] = own - twin.harms["semantic"]
            if pair.path_distance is not None or twin.path_distance is not None:
                pair.harms["trajectory"] = (pair.path_distance or 0) - (twin.path_distance or 0)


def _latency_shift(control: Sequence[Measured], unit: Unit) -> float:
    """How much slower a busy process makes a shadow, or a prompt cache faster; 0 unless that is beyond chance."""
    tally = Tally("latency")
    tally.extend(control, units_of(control, unit))
    estimate, low, high = tally.spread().interval(MARGINS["latency"], live=True)
    return 0.0 if low <= 0 <= high else math.expm1(estimate)


def _divide_latency(twins: _Twins) -> None:
    for pair, twin in twins:
        own = pair.harms.pop("latency", None)
        if own is not None and twin is not None and "latency" in twin.harms:
            pair.harms["latency"] = (1 + own) / (1 + twin.harms["latency"]) - 1
