"""Checks runs against a policy."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import groupby, islice
from operator import itemgetter
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from ldai.core.collector import collector_paused
from ldai.core.errors import InputError
from ldai.core.run import Run
from ldai.core.values import JsonObject
from ldai.rules.kinds.kind import Finding
from ldai.rules.kinds.turns import ECHO, formula_findings
from ldai.rules.ltl import Formula
from ldai.rules.policy import Policy, Rule, Severity, parse_policy, read_policy
from ldai.rules.skimming import IrregularError, Skimmer
from ldai.rules.trace import Call, Stretch, Turn, joined, narrowed, sessions_of
from ldai.store.agentlog import Problem, read_records, read_runs, runs_of
from ldai.store.agentlog.reader import is_marked, log_problem

Watch = Callable[[Iterable[Any]], Iterable[Any]]


class Violation(NamedTuple):
    """One breach of a rule.

    `pair_index` counts the trace's responses from 0, and is None for a rule on a total or on the end. `step` is a
    position in the steps of the run `run_id`. `file` is empty unless the run was read from one.
    """

    rule_id: str
    kind: str
    severity: Severity
    pair_index: int | None
    detail: str
    run_id: str | None
    step: int | None
    observed: str
    expected: str
    fix: str
    file: str = ""
    description: str = ""

    @property
    def blocking(self) -> bool:
        return self.severity in ("error", "critical")

    @property
    def is_echo(self) -> bool:
        """Whether it only repeats that a formula is broken at another turn."""
        return self.observed == ECHO


class LtlResult(NamedTuple):
    """A false formula has the place of its first breach, in the terms of a Violation."""

    formula: str
    passed: bool
    pair_index: int | None = None
    run_id: str | None = None
    step: int | None = None
    file: str = ""


class GateResult(NamedTuple):
    """`passed` needs no violation of any severity, and every formula true."""

    passed: bool
    violations: list[Violation]
    ltl_results: list[LtlResult]
    runs: int
    turns: int

    @property
    def blocking(self) -> bool:
        """Whether a formula is false or a violation is an error or critical: the command then exits 1."""
        return any(found.blocking for found in self.violations) or not all(ltl.passed for ltl in self.ltl_results)

    def __bool__(self) -> bool:
        return self.passed


def gate(
    records: Iterable[JsonObject] | Iterable[Run] | str | PathLike[str],
    rules: Sequence[JsonObject] | JsonObject | Policy | str | PathLike[str] | None = None,
    ltl_formulas: Sequence[str] | str | None = None,
    *,
    watch: Watch = iter,
) -> GateResult:
    """Check a trace against rules and formulas.

    The trace is .agentlog records, runs, or the path of a file or a folder, in which each file is its own trace.
    The rules are a list, a whole policy, or the path of one. A file's runs pass through `watch` as they are read.
    """
    if isinstance(rules, str | PathLike):
        policy = read_policy(rules)
    else:
        policy = rules if isinstance(rules, Policy) else parse_policy({"rules": []} if rules is None else rules)
    policy = policy._replace(formulas=policy.formulas + parse_policy({"ltl_formulas": ltl_formulas or []}).formulas)
    if isinstance(records, str | PathLike):
        return _check_path(Path(records), policy, watch)
    items: list[Any] = list(records)
    if not items or isinstance(items[0], Run):
        return check(items, policy)
    if not isinstance(items[0], dict):
        raise InputError(f"gate takes .agentlog records, runs or a path, not items of type {type(items[0]).__name__}.")
    return _check_records(items, policy)


@collector_paused()
def _check_records(records: list[JsonObject], policy: Policy) -> GateResult:
    if policy.skims:
        with suppress(IrregularError, KeyError, TypeError):
            markers = filter({"metadata"}.__contains__, map(itemgetter("kind"), records))
            skimmer = Skimmer(marked=len(list(islice(markers, 2))) == 2)
            return _with_ids(_check_sessions(list(skimmer.sessions(records)), policy), skimmer)
    return check(runs_of(records, messages=policy.reads_messages), policy)


@collector_paused()
def _check_path(path: Path, policy: Policy, watch: Watch) -> GateResult:
    if policy.skims and path.is_file():
        problems: list[Problem] = []
        skimmer = Skimmer(is_marked(path), {"file": path.name})
        with suppress(IrregularError):
            sessions = list(watch(skimmer.sessions(read_records(path, report=problems.append, check_ids=False))))
            if not problems:
                return _with_ids(_check_sessions(sessions, policy), skimmer)
    runs = read_runs(path, report=_on_damage, check_ids=False, messages=policy.reads_messages)
    return _check_files(watch(runs), policy)


def _with_ids(result: GateResult, skimmer: Skimmer) -> GateResult:
    run_id = cache(lambda number: number and skimmer.run_id(number))
    return result._replace(
        violations=[found._replace(run_id=run_id(found.run_id)) for found in result.violations],
        ltl_results=[ltl._replace(run_id=run_id(ltl.run_id)) for ltl in result.ltl_results],
    )


def check(runs: Iterable[Run], policy: Policy) -> GateResult:
    """Check the runs as one trace, in which each run is a session. Violations come in the order of the rules."""
    return _check_sessions(sessions_of(runs), policy)


def _check_sessions(sessions: list[Stretch], policy: Policy) -> GateResult:
    whole = joined(sessions)
    # A session with nothing in it is only a marker between two others.
    busy = [session for session in sessions if session.turns or session.calls] or [whole]
    violations = [
        found for rule in policy.rules for found in _violations(rule, busy if rule.scope == "session" else [whole])
    ]
    formulas = [_ltl_result(formula, whole) for formula in policy.formulas]
    return _result(violations, formulas, len(whole.runs), len(whole.turns))


def _ltl_result(formula: Formula, trace: Stretch) -> LtlResult:
    for at, observed, _ in formula_findings(trace, formula):
        if observed != ECHO:
            return LtlResult(formula.text, False, at.pair_index if at else None, *_place(at, trace))
    return LtlResult(formula.text, True)


def _violations(rule: Rule, stretches: Iterable[Stretch]) -> Iterator[Violation]:
    when, check = rule.when, rule.check
    for stretch in stretches:
        if when:
            if not (turns := list(filter(when, stretch.turns))):
                continue
            stretch = narrowed(stretch, turns)
        for finding in check(stretch) or ():
            yield violation_of(rule, finding, stretch)


def violation_of(rule: Rule, finding: Finding, stretch: Stretch) -> Violation:
    at, observed, expected = finding
    index = at.pair_index if at and not rule.kind.whole else None
    run_id, step, file = _place(at, stretch)
    head = (rule.id, rule.kind.name, rule.severity, index, f"{observed}; expected {expected}")
    return Violation(*head, run_id, step, observed, expected, rule.kind.fix, file, rule.description)


def _place(at: Turn | Call | None, stretch: Stretch) -> tuple[str | None, int | None, str]:
    """The run's id, the step and the file. What has no place of its own is put at the stretch's end."""
    if place := at or (stretch.turns[-1] if stretch.turns else None):
        return place.run.id, place.step, place.run.tags.get("file", "")
    return (stretch.runs[-1].id, None, stretch.runs[-1].tags.get("file", "")) if stretch.runs else (None, None, "")


def _on_damage(problem: Problem) -> None:
    # Most rules hold on nothing, so a recording that failed would pass.
    if problem.kind == "empty":
        raise InputError(str(problem))
    log_problem(problem)


def _check_files(runs: Iterable[Run], policy: Policy) -> GateResult:
    results = [check(trace, policy) for _, trace in groupby(runs, lambda run: run.tags.get("file"))]
    results = results or [check((), policy)]
    by_formula = zip(*(result.ltl_results for result in results), strict=True)
    formulas = [min(each, key=lambda ltl: ltl.passed) for each in by_formula]
    violations = [found for result in results for found in result.violations]
    return _result(
        violations, formulas, sum(result.runs for result in results), sum(result.turns for result in results)
    )


def _result(violations: list[Violation], formulas: list[LtlResult], runs: int, turns: int) -> GateResult:
    return GateResult(not violations and all(ltl.passed for ltl in formulas), violations, formulas, runs, turns)
