"""Tries proposed rules on the runs, and keeps those that hold and score well."""

import importlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple

from ldai.core.ids import fingerprint
from ldai.core.run import Run
from ldai.rules.invariants import Invariant
from ldai.rules.learning.causes import propose_causes
from ldai.rules.learning.content import propose_content
from ldai.rules.learning.proposal import Proposal, is_usual
from ldai.rules.learning.structure import propose_structure
from ldai.rules.policy import SEVERITIES, Severity, parse_rule
from ldai.rules.trace import Stretch, sessions_of

if TYPE_CHECKING:
    from ldai.engine.routing import Handlers

MIN_RUNS = 10
SAMPLE_RUNS = 500
THRESHOLD = 0.5

# For each severity: the least consistency, and the greatest share of exceptions.
_EVIDENCE: dict[Severity, tuple[float, float]] = {"critical": (0.95, 0.005), "error": (0.91, 0.02)}


class Lesson(NamedTuple):
    """What some runs teach. Of the rules that held, `below_threshold` scored too low; `suggested` are a model's."""

    runs: int
    invariants: list[Invariant]
    below_threshold: int = 0
    suggested: int = 0

    @property
    def too_few(self) -> bool:
        return self.runs < MIN_RUNS


@dataclass(slots=True)
class _Trial:
    proposal: Proposal
    held: int = 0
    applied: int = 0


def learn(
    runs: Iterable[Run],
    task: str = "",
    threshold: float = THRESHOLD,
    model: str | None = None,
    handlers: Handlers | None = None,
) -> Lesson:
    """Learn from the completed runs. The first 500 propose rules, and the rest are read as a stream."""
    stream = (run for each in runs if each.status == "completed" for run in sessions_of([each]) if run.turns)
    if len(sample := list(islice(stream, SAMPLE_RUNS))) < MIN_RUNS:
        return Lesson(len(sample), [])
    proposals = [*propose_structure(sample), *propose_content(sample), *propose_causes(sample)]
    judged, suggested = [], 0
    if model:
        # Only a model needs the engine and the providers.
        asking = importlib.import_module("ldai.rules.learning.suggestions")
        patterns, criteria, suggested = asking.suggest(sample, model, handlers)
        proposals += patterns
        judged = [_Trial(criterion, *asking.try_criterion(criterion, sample, handlers)) for criterion in criteria]
    trials = [_Trial(proposal) for proposal in proposals]
    count = _try(trials, sample)
    trials = [trial for trial in trials if is_usual(trial.held, trial.applied)]
    count += _try(trials, stream)
    held = [_invariant(trial, task) for trial in chain(trials, judged) if is_usual(trial.held, trial.applied)]
    kept = [invariant for invariant in held if invariant.score > threshold]
    return Lesson(count, kept, len(held) - len(kept), suggested)


def _try(trials: Sequence[_Trial], runs: Iterable[Stretch]) -> int:
    checks = [(each, parse_rule({"kind": each.proposal.kind, "params": each.proposal.params}).check) for each in trials]
    count = 0
    for run in runs:
        count += 1
        for trial, check in checks:
            if (findings := check(run)) is not None:
                trial.applied += 1
                trial.held += not findings
    return count


def _invariant(trial: _Trial, task: str) -> Invariant:
    proposal = trial.proposal
    dimension, kind, subject, params, description, ceiling, specificity, actionability, model = proposal
    rule = (f"{kind}-{fingerprint([task, kind, subject])[:8]}", dimension, description, kind, params)
    invariant = Invariant(*rule, "warning", trial.held, trial.applied, specificity, actionability, proposal.cost, model)
    for severity, (consistency, exceptions) in _EVIDENCE.items():
        if invariant.consistency >= consistency and trial.applied - trial.held <= exceptions * trial.applied:
            return invariant._replace(severity=min(severity, ceiling, key=SEVERITIES.index))
    return invariant
