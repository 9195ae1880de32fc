"""Chooses the axes that a search looks at: a comparison's guarded ones, and two that only a rule would see."""

import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

from ldai.compare.axes import MARGINS, rules_for
from ldai.compare.result import RELATIVE_AXES, Comparison
from ldai.core.errors import InputError
from ldai.core.run import ModelStep, Run
from ldai.experiments.setup import Setup

if TYPE_CHECKING:
    from ldai.rules.changes import RuleChanges
    from ldai.rules.policy import Policy

RULES = "rules"
"""1 where a replay breaks a rule of the policy that its recording keeps."""
CUT_OFF = "cut_off"
"""1 where a replay's answer stops at the token limit, and its recording's does not."""


def cut_off(baseline: Run, candidate: Run) -> float:
    old, new = (bool(run.response and run.response.stop_reason == "max_tokens") for run in (baseline, candidate))
    return float(new - old)


def rule_changes(baseline: Sequence[Run], candidate: Sequence[Run], policy: Policy) -> RuleChanges:
    # An experiment without a policy does not load the rules.
    return cast("RuleChanges", importlib.import_module("ldai.rules.changes").rule_changes(baseline, candidate, policy))


def rule_harm(baseline: Run, candidate: Run, policy: Policy) -> float:
    broken, fixed = (any(found.blocking for found in side) for side in rule_changes([baseline], [candidate], policy))
    return float(broken - fixed)


def shared_turns(baseline: Run, candidate: Run) -> tuple[Run, Run]:
    """Where the candidate diverged, the baseline only as far as that."""
    places = [index for index, step in enumerate(baseline.steps) if isinstance(step, ModelStep)]
    if candidate.status == "diverged" and (turns := len(candidate.model_steps)) < len(places):
        baseline = baseline._replace(steps=baseline.steps[: places[turns]])
    return baseline, candidate


def failing_axes(comparison: Comparison) -> list[str]:
    return [name for name, axis in comparison.axes.items() if axis.guarded and axis.status == "worse"]


def watched_axes(setup: Setup, comparison: Comparison | None) -> dict[str, float]:
    """The axes with their margins, the most telling first."""
    options = setup.options
    # Scores from a file or a store belong to runs that exist already.
    rated = {"judge": options.get("judge") is not None, "score": callable(options.get("scores"))}
    rules = rules_for(setup.criteria.margins, setup.criteria.guards, {}, not any(rated.values()))
    own = dict.fromkeys((RULES, CUT_OFF) if setup.policy else (CUT_OFF,), MARGINS["errors"])
    margins = own | {rule.name: rule.margin for rule in rules if rated.get(rule.name, True)}
    if (axis := options.get("axis")) is not None:
        if axis not in margins:
            raise InputError(f'--axis "{axis}" is not measured here. Choose from: {", ".join(margins)}.')
        return {axis: margins[axis]}
    guarded = [*own, *(rule.name for rule in rules if rule.guarded and rule.name in margins)]
    failing = [name for name in failing_axes(comparison) if name in margins] if comparison else []
    if comparison and setup.policy and any(rule.rejects for rule in comparison.violations):
        failing.insert(0, RULES)
    names = failing if failing and RELATIVE_AXES.issuperset(failing) else [*failing, *guarded]
    return {name: margins[name] for name in sorted(names, key=RELATIVE_AXES.__contains__)}
