"""Finds the rules, written or learned, that the candidate breaks and the baseline does not."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress
from os import PathLike
from typing import Any

from ldai.compare.axes import Tally
from ldai.compare.measuring import Measured
from ldai.compare.pairing import Paired
from ldai.compare.reading import Reading
from ldai.compare.result import BrokenRule
from ldai.core.run import Run
from ldai.rules.changes import RuleChanges, rule_changes
from ldai.rules.gate import Violation
from ldai.rules.policy import Policy, parse_policy, read_policy

# A run that was cut short can break these by what it did. It breaks the other kinds by what it had no time to do.
_BROKEN_BY_AN_ACT = frozenset(
    {"no_call", "must_call_before", "forbidden_text", "max_turns", "max_total_tokens", "must_remain_consistent"}
    | {"only_calls", "call_order", "must_call_first", "max_repeats", "must_flow", "no_invented_ids", "output_lacks"}
)
# The runs that an invariant was learned from keep it by construction, which flatters the baseline.
_LEARNED_ALLOWANCE = 0.05


def as_policy(policy: Any) -> Policy:
    if isinstance(policy, str | PathLike):
        return read_policy(policy)
    return policy if isinstance(policy, Policy) else parse_policy(policy)


def in_pairs(pairs: Sequence[Measured], policy: Policy) -> list[BrokenRule]:
    """A user's rules, with each run as a trace of its own. One new error or critical violation rejects."""
    changes = [_pair_changes(pair, policy) for pair in pairs if pair.baseline.failure is None]
    return _summary(changes, learned=False, rejects=True)


def in_files(paired: Paired[Reading], policy: Policy) -> list[BrokenRule]:
    """A user's rules, with each file as one trace, unpaired runs included."""
    old = _traces([*(old for old, _ in paired.pairs), *paired.baseline_only])
    new = _traces([*(new for _, new in paired.pairs), *paired.candidate_only])
    partners = {new.answer.file: old.answer.file for old, new in reversed(paired.pairs)}
    only = next(iter(old)) if len(old) == 1 else None
    changes = [
        rule_changes(old.get(file) or old.get(partners.get(file, only)) or [], runs, policy)
        for file, runs in new.items()
    ]
    return _summary(changes, learned=False, rejects=True)


def in_invariants(pairs: Sequence[Measured], units: Sequence[int], policy: Policy, live: bool) -> list[BrokenRule]:
    """The primary's invariants. An equal candidate breaks some too, so it takes an excess beyond chance to reject."""
    excess, changes = Tally("invariants"), [_pair_changes(pair, policy) for pair in pairs if pair.answered]
    excess.add(
        compress(units, (pair.answered for pair in pairs)),
        [any(found.blocking for found in new) - any(found.blocking for found in fixed) for new, fixed in changes],
    )
    return _summary(changes, learned=True, rejects=excess.spread().interval(1.0, live).low > _LEARNED_ALLOWANCE)


def _pair_changes(pair: Measured, policy: Policy) -> RuleChanges:
    changes = rule_changes([pair.baseline.compared_run], [pair.candidate.compared_run], policy)
    if pair.answered and not pair.diverged:
        return changes
    return RuleChanges(*([found for found in side if _is_an_act(found, policy)] for side in changes))


def _is_an_act(found: Violation, policy: Policy) -> bool:
    if found.kind != "ltl_formula":
        return found.kind in _BROKEN_BY_AN_ACT
    sources = [
        {**rule.source, **(rule.source.get("params") or {})} for rule in policy.rules if rule.id == found.rule_id
    ]
    formula = sources[0]["formula"] if sources else found.rule_id
    return {"F", "U", "X"}.isdisjoint(formula.translate({ord(sign): " " for sign in "()!&|>"}).split())


def _traces(readings: Iterable[Reading]) -> dict[str | None, list[Run]]:
    traces: dict[str | None, list[Run]] = {}
    for reading in sorted(readings, key=lambda reading: reading.position):
        traces.setdefault(reading.answer.file, []).append(reading.compared_run)
    return traces


def _summary(changes: Sequence[RuleChanges], learned: bool, rejects: bool) -> list[BrokenRule]:
    fixes = Counter(found.rule_id for change in changes for found in change.fixes)
    by_rule: dict[str, list[Violation]] = {}
    for change in changes:
        for found in change.regressions:
            by_rule.setdefault(found.rule_id, []).append(found)
    rules = [
        BrokenRule(
            *(rule_id, first.kind, first.severity, len(rest) + 1, fixes[rule_id], first.run_id or "", first.detail),
            learned,
            rejects and first.blocking and (not learned or len(rest) + 1 > fixes[rule_id]),
        )
        for rule_id, (first, *rest) in by_rule.items()
    ]
    return sorted(rules, key=lambda rule: (not rule.rejects, -rule.count))
