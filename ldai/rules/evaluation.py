"""Checks one run against learned invariants, cheapest check first."""

import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from ldai.core.run import Run
from ldai.rules.gate import Violation, violation_of
from ldai.rules.invariants import Invariant, Learned
from ldai.rules.kinds.kind import shortened
from ldai.rules.policy import parse_rule
from ldai.rules.trace import Stretch, sessions_of

if TYPE_CHECKING:
    from ldai.engine.routing import Handlers

_GENERAL = "The final answer does what the user asked, and agrees with the results of the tools."
# Every run that is learned from has completed, so this goes without saying until a run breaks it.
_COMPLETES = Invariant("completes", "structural", "A run completes.", "status", {}, "critical", 0, 0, 0.0, 0.0, 0.0)
_JUDGE_FIX = "Read the run, and state in the prompt what the answer lacks."


class Check(NamedTuple):
    """The outcome for one invariant. `note` says why a judge's criterion was `skipped` or is `unjudged`."""

    invariant: Invariant
    status: Literal["passed", "failed", "not_applicable", "skipped", "unjudged"]
    violations: Sequence[Violation] = ()
    note: str = ""


class Evaluation(NamedTuple):
    run_id: str
    task: str
    checks: list[Check]

    def having(self, *statuses: str) -> list[Check]:
        return [check for check in self.checks if check.status in statuses]

    @property
    def violations(self) -> list[Violation]:
        return [found for check in self.checks for found in check.violations]

    @property
    def blocking(self) -> bool:
        return any(found.blocking for found in self.violations)


def evaluate(run: Run, learned: Learned, judge: str | bool = True, handlers: Handlers | None = None) -> Evaluation:
    """`judge` is a model's name, True for the model that proposed each criterion, or False to call no model.

    Where a model is named and no criterion was learned, it is asked a general one.
    """
    [stretch] = sessions_of([run])
    checks = [_check(each, stretch) for each in learned.invariants if each.dimension != "judge"]
    if run.status != "completed":
        observed = run.status + (f": {shortened(run.error)}" if run.error else "")
        checks.insert(0, _failed(_COMPLETES, run, observed, "completed", "Run `ldai inspect` on it, to see the step."))
    criteria = [each for each in learned.invariants if each.dimension == "judge"]
    if isinstance(judge, str) and not criteria:
        criteria = [Invariant("judge", "judge", _GENERAL, "judge", {}, "error", 0, 0, 0.0, 0.0, 1.0)]
    if any(found.severity == "critical" for check in checks for found in check.violations):
        checks += (Check(each, "skipped", note="a critical violation was already found") for each in criteria)
    elif not judge:
        checks += (Check(each, "skipped", note="the judge is off") for each in criteria)
    else:
        checks += (_judged(each, run, each.model if judge is True else judge, handlers) for each in criteria)
    return Evaluation(run.id, learned.task, checks)


def _check(invariant: Invariant, stretch: Stretch) -> Check:
    rule = parse_rule(invariant.rule)
    if (findings := rule.check(stretch)) is None:
        return Check(invariant, "not_applicable")
    return Check(invariant, "failed" if findings else "passed", [violation_of(rule, f, stretch) for f in findings])


def _judged(invariant: Invariant, run: Run, model: str, handlers: Handlers | None) -> Check:
    # Only a model needs the engine and the providers.
    judging = importlib.import_module("ldai.rules.judging")
    [(score, reasoning)] = judging.ask_judge(model, [(run, invariant.description)], handlers)
    if score is None:
        return Check(invariant, "unjudged", note=reasoning)
    if score >= judging.PASS_MARK:
        return Check(invariant, "passed")
    return _failed(invariant, run, f"a score of {score:.2g}: {reasoning}", f"at least {judging.PASS_MARK}", _JUDGE_FIX)


def _failed(invariant: Invariant, run: Run, observed: str, expected: str, fix: str) -> Check:
    """For the checks that are no rule, and bear on the whole run."""
    head = (invariant.id, invariant.kind, invariant.severity, None, f"{observed}; expected {expected}", run.id, None)
    return Check(invariant, "failed", [Violation(*head, observed, expected, fix, description=invariant.description)])
