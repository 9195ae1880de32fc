"""Runs the search on recorded inputs, and words what it found."""

import dataclasses
import random
from collections.abc import Mapping, Sequence

from ldai.core.run import Run
from ldai.experiments.changes import Difference
from ldai.experiments.diagnosis import Cause, Diagnosis, Revert
from ldai.experiments.impact import Impact
from ldai.experiments.replayer import Replayer
from ldai.experiments.sampling import Sampler, StoppedError
from ldai.experiments.search import MAX_SAMPLES, MAX_TOGETHER, Confirmed, Effect, Reproduced, Reverted, is_rare, search
from ldai.experiments.setup import Setup
from ldai.experiments.watching import CUT_OFF, RULES, failing_axes

# Above this share, inputs picked at random regress often enough, and their effect speaks for all the traffic.
_COMMON = 0.4
_ENOUGH = 40
_ENDINGS = {
    "not_reproduced": f"{MAX_SAMPLES} replays of each config did not reproduce a regression, so no cause is named.",
    "few_inputs": "So few inputs may differ by chance, so {a} cause is not named. Record more.",
    "not_confirmed": "Fresh replays did not confirm {a} cause, so none is named.",
    "spread": f"The harm {{left}}needs more than {MAX_TOGETHER} changes together, so {{a}} cause is not named.",
    "max_cost": "The search reached --max-cost before it ended.",
    "interrupted": "The search was interrupted.",
}
_OWN_HARMS = {CUT_OFF: "that answers are cut off at the token limit", RULES: "that the policy is broken more often"}
_RARE = (
    "Harm to a few inputs can hide in so few replays. diagnose-pr compares more traces first, and searches on those."
)
_FEW_HARMED = "Where few inputs regress, it takes more traces to tell a cause from chance."
_UNJUDGED = "A wrong answer that is well formed shows only to a judge (--judge MODEL) or a rule (--policy FILE)."


@dataclasses.dataclass
class _Searched:
    """What one search over so many changes came to."""

    changes: int
    regression: Effect | None = None
    causes: list[Cause] = dataclasses.field(default_factory=list)
    revert: Revert | None = None
    ending: str | None = None

    @property
    def finding(self) -> str:
        sentences = [self._named] if self.causes else ["The regression reproduces."] if self.regression else []
        if self.ending:
            words = {"a": "another", "left": "that is left "} if self.causes else {"a": "a", "left": ""}
            sentences.append(_ENDINGS[self.ending].format(**words))
        return " ".join(sentences)

    @property
    def _named(self) -> str:
        if len(self.causes) == 1:
            return f"{'The only change' if self.changes == 1 else f'One of the {self.changes} changes'} causes it."
        together = all(len(cause.together_with) == len(self.causes) - 1 for cause in self.causes)
        return f"{len(self.causes)} of the {self.changes} changes cause it{' together' if together else ''}."


def attribute(
    found: Diagnosis,
    setup: Setup,
    replayer: Replayer,
    difference: Difference,
    runs: Sequence[Run],
    impact: Impact | None,
    axes: Mapping[str, float],
) -> Diagnosis:
    """The diagnosis, with the causes that replays confirm."""
    notes = []
    harmed = [run for run in runs if run.id in impact.harmed] if impact else []
    # The inputs that look worse may be chance, and picking them would prove that chance.
    if impact and _is_beyond_chance(impact) and 0 < len(harmed) < _COMMON * len(runs):
        runs = harmed
        notes.append("Only the inputs that regressed were replayed, so the effect is larger than on all traffic.")
    sampler = Sampler(setup, replayer, random.Random(0).sample(runs, len(runs)))
    searched = _search(difference, sampler, replayer, axes)
    if searched.ending == "spread" and not searched.causes and len(whole := difference.by_paragraph) < len(difference):
        again = _search(whole, sampler, replayer, axes)
        if again.causes or replayer.stopped:
            searched, found = again, dataclasses.replace(found, changes=whole.changes)
            notes.append("No few lines explain the harm, so the prompt was split by paragraph.")
    if sampler.repeats and sampler.batches:
        notes.append(f"With few distinct inputs ({sampler.inputs}), each was repeated: effects hold for these alone.")
    if searched.ending == "not_reproduced":
        if not sampler.repeats and sampler.inputs < _ENOUGH:
            notes.append(
                f"With only {sampler.inputs} distinct inputs, real harm can be missed. Record {_ENOUGH} or more."
            )
        notes += [_FEW_HARMED] if harmed and found.verdict == "reject" else [] if impact else [_RARE]
        notes += [] if axes.keys() & {"judge", "score"} else [_UNJUDGED]
    found = dataclasses.replace(
        found,
        finding=searched.finding,
        tested=sampler.batches > 0,
        regression=searched.regression,
        causes=tuple(searched.causes),
        revert=searched.revert,
        notes=(*found.notes, *notes),
    )
    if found.causes and found.verdict != "reject":
        axis = found.causes[0].effect.axis
        reason = f"Fresh replays confirm {_OWN_HARMS.get(axis, f'harm on {axis}')}."
        return dataclasses.replace(found, verdict="reject", reason=reason)
    return found if impact else dataclasses.replace(found, reason=found.finding)


def _is_beyond_chance(impact: Impact) -> bool:
    """One breach of a rule is enough to reject, but not to blame a change."""
    comparison = impact.comparison
    # One input may break a rule many times.
    rules = [(min(rule.count, len(impact.harmed)), rule.fixed) for rule in comparison.violations if rule.rejects]
    return comparison.verdict == "reject" and (
        bool(failing_axes(comparison)) or any(is_rare(broken, broken + fixed, len(rules)) for broken, fixed in rules)
    )


def _search(difference: Difference, sampler: Sampler, replayer: Replayer, axes: Mapping[str, float]) -> _Searched:
    changes, searched = difference.changes, _Searched(len(difference))
    try:
        for finding in search(len(changes), sampler.of(difference), axes):
            if isinstance(finding, Reproduced):
                searched.regression = finding.effect
            elif isinstance(finding, Confirmed):
                searched.revert = None
                named = {cause.change.id for cause in searched.causes}
                for number, effect in finding.effects.items():
                    others = tuple(changes[other].id for other in finding.effects if other != number)
                    searched.causes += [] if changes[number].id in named else [Cause(changes[number], effect, others)]
            elif isinstance(finding, Reverted):
                undone = tuple(changes[number] for number in sorted(finding.changes))
                searched.revert = Revert(undone, finding.works, finding.left)
            else:
                searched.ending = finding.why
    except StoppedError:
        searched.ending = replayer.stopped
    return searched
