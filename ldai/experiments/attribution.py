"""Runs the search on recorded inputs, and words what it found."""

import dataclasses
import random
from collections.abc import Mapping, Sequence
from typing import Any

from ldai.compare.axes import MARGINS
from ldai.compare.result import RELATIVE_AXES
from ldai.core.errors import InputError
from ldai.core.run import Run
from ldai.experiments.changes import Difference
from ldai.experiments.diagnosis import Cause, Diagnosis, Revert
from ldai.experiments.impact import Impact, failing_axes
from ldai.experiments.replayer import Replayer
from ldai.experiments.sampling import RULES, Sampler, StoppedError
from ldai.experiments.search import MAX_TOGETHER, Confirmed, Reproduced, Reverted, search
from ldai.rules.policy import Policy

_QUALITY = (RULES, "errors", "safety", "conformance", "judge", "trajectory", "semantic")
_MARGINS = {RULES: MARGINS["errors"], **{axis: margin for axis, margin in MARGINS.items() if axis != "score"}}
# Above this share, inputs picked at random regress often enough, and their effect speaks for all the traffic.
_COMMON = 0.4
_ENDINGS = {
    "not_reproduced": "Replays of the two configs show no regression, so no cause is named.",
    "not_confirmed": "Fresh replays did not confirm {a} cause, so none is named.",
    "spread": f"The harm {{left}}needs more than {MAX_TOGETHER} changes together, so {{a}} cause is not named.",
    "max_cost": "The search reached --max-cost before it ended.",
    "interrupted": "The search was interrupted.",
}


def watched_axes(axis: str | None, impact: Impact | None) -> dict[str, float]:
    """The axes to search on, with their margins, the most telling first."""
    if axis is not None and axis not in _MARGINS:
        raise InputError(f'--axis "{axis}" cannot be replayed. Choose from: {", ".join(_MARGINS)}.')
    failing = [name for name in failing_axes(impact.comparison) if name in _MARGINS] if impact else []
    breaks_rules = bool(impact and any(rule.rejects for rule in impact.comparison.violations))
    if axis:
        names = [axis]
    elif failing and not breaks_rules and RELATIVE_AXES.issuperset(failing):
        names = failing
    else:
        names = [*_QUALITY, "latency", "cost"]
    return {name: _MARGINS[name] for name in names}


def attribute(
    found: Diagnosis,
    replayer: Replayer,
    difference: Difference,
    runs: Sequence[Run],
    impact: Impact | None,
    axes: Mapping[str, float],
    policy: Policy | None,
    measuring: Mapping[str, Any],
) -> Diagnosis:
    """The diagnosis, with the causes that replays confirm."""
    runs, notes = random.Random(0).sample(runs, len(runs)), []
    # Without a rejection, the inputs that look worse may be chance, and picking them would prove that chance.
    if impact and found.verdict == "reject" and 0 < len(impact.harmed) < _COMMON * len(runs):
        runs.sort(key=lambda run: run.id not in impact.harmed)
        notes.append("Replays began with the inputs that regressed, so the effect is larger than on all traffic.")
    sampler = Sampler(replayer, difference, runs, policy, measuring)
    if sampler.repeats:
        notes.append(
            f"With only {sampler.inputs} distinct inputs, each was replayed several times: effects hold for these alone."
        )
    changes, causes, regression, revert, ending = found.changes, list[Cause](), None, None, None
    try:
        for finding in search(len(changes), sampler, axes):
            if isinstance(finding, Reproduced):
                regression = finding.effect
            elif isinstance(finding, Confirmed):
                revert = None
                for number, effect in finding.effects.items():
                    others = tuple(changes[other].id for other in finding.effects if other != number)
                    causes.append(Cause(changes[number], effect, others))
            elif isinstance(finding, Reverted):
                revert = Revert(
                    tuple(changes[number] for number in sorted(finding.changes)), finding.works, finding.left
                )
            else:
                ending = str(finding.why)
    except StoppedError:
        ending = replayer.stopped
    sentences = [_named(causes, len(changes))] if causes else ["The regression reproduces."] if regression else []
    if ending:
        sentences.append(
            _ENDINGS[ending].format(a="another" if causes else "a", left="that is left " if causes else "")
        )
    found = dataclasses.replace(
        found,
        finding=" ".join(sentences),
        tested=True,
        regression=regression,
        causes=tuple(causes),
        revert=revert,
        notes=(*found.notes, *notes),
    )
    if causes and found.verdict != "reject":
        reason = f"Fresh replays of {'these' if sampler.repeats else 'recorded'} inputs confirm harm on {causes[0].effect.axis}."
        return dataclasses.replace(found, verdict="reject", reason=reason)
    return found if impact else dataclasses.replace(found, reason=found.finding)


def _named(causes: Sequence[Cause], changes: int) -> str:
    if len(causes) == 1:
        return f"{'The only change' if changes == 1 else f'One of the {changes} changes'} causes it."
    together = all(len(cause.together_with) == len(causes) - 1 for cause in causes)
    return f"{len(causes)} of the {changes} changes cause it{' together' if together else ''}."
