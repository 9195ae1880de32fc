"""Says which violations are the candidate's alone, and which the baseline's alone."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from ldai.core.run import Run
from ldai.rules.gate import Violation, check
from ldai.rules.policy import Policy, Rule, parse_rule


class RuleChanges(NamedTuple):
    """`regressions` are the candidate's violations that the baseline lacks, and `fixes` the reverse."""

    regressions: list[Violation]
    fixes: list[Violation]


@lru_cache(maxsize=256)
def _as_rule(formula: str) -> Rule:
    """A false formula is a violation of severity error."""
    return parse_rule({"id": formula, "kind": "ltl_formula", "formula": formula})


def rule_changes(baseline: Sequence[Run], candidate: Sequence[Run], policy: Policy) -> RuleChanges:
    """Compare two traces: the runs of two files, or one primary and its shadow.

    Violations of one rule on the same question cancel, whatever the turn, so a candidate that only takes a step more
    to make the baseline's mistake has not regressed.
    """
    if policy.formulas:
        policy = Policy((*policy.rules, *(_as_rule(formula.text) for formula in policy.formulas)))
    before, after = (
        [found for found in check(runs, policy).violations if not found.is_echo] for runs in (baseline, candidate)
    )
    if not before or not after:
        return RuleChanges(after, before)
    per_run = {rule.id for rule in policy.rules if rule.scope == "session"}
    asked_before, asked_after = ({run.id: _question(run) for run in runs} for runs in (baseline, candidate))
    shared = set(asked_before.values()) & set(asked_after.values())

    def keyed(violations: list[Violation], asked: dict[str, str]) -> list[tuple[tuple[str, str], Violation]]:
        def question(found: Violation) -> str:
            whole = found.rule_id not in per_run and (found.pair_index is None or found.kind == "ltl_formula")
            return text if not whole and (text := asked.get(found.run_id or "", "")) in shared else ""

        return [((found.rule_id, question(found)), found) for found in violations]

    old, new = keyed(before, asked_before), keyed(after, asked_after)
    return RuleChanges(_surplus(new, old), _surplus(old, new))


def _surplus(
    ours: Iterable[tuple[tuple[str, str], Violation]], theirs: Iterable[tuple[tuple[str, str], Violation]]
) -> list[Violation]:
    unmatched = Counter(key for key, _ in theirs)
    surplus = []
    for key, found in ours:
        unmatched[key] -= 1
        if unmatched[key] < 0:
            surplus.append(found)
    return surplus


def _question(run: Run) -> str:
    """What the user last said before the run began. Unlike the whole input, it does not depend on earlier answers."""
    messages = next((step.request.messages for step in run.model_steps), ())
    return next((message.text for message in reversed(messages) if message.role == "user"), "")
