"""The result of a gate, as terminal text and as JSON."""

from collections.abc import Iterator, Sequence

from ldai.core.values import Json
from ldai.reports.text import one_line
from ldai.rules.gate import GateResult, Violation
from ldai.rules.kinds.kind import counted

_SHOWN_PER_RULE = 5
WIDTH = 300


def place_of(found: Violation) -> str:
    parts = (
        found.file,
        f"run {found.run_id[:8]}" if found.run_id else "",
        "" if found.step is None else f"step {found.step}",
        "" if found.pair_index is None else f"turn {found.pair_index}",
    )
    return one_line(", ".join(filter(None, parts)) or "the whole trace", WIDTH)


def violation_lines(violations: Sequence[Violation], description: str = "") -> Iterator[str]:
    """Each broken rule with its first few places, and a suggested fix."""
    by_rule: dict[tuple[str, str, str], list[Violation]] = {}
    for found in violations:
        by_rule.setdefault((found.severity, found.rule_id, found.kind), []).append(found)
    for (severity, rule_id, kind), group in by_rule.items():
        yield f"\n{severity}: {one_line(rule_id, WIDTH)} ({kind})"
        yield from [f"  {one_line(description, WIDTH)}"] if description else ()
        for found in group[:_SHOWN_PER_RULE]:
            yield f"  {place_of(found)}"
            yield f"    observed: {one_line(found.observed, WIDTH)}"
            yield f"    expected: {one_line(found.expected, WIDTH)}"
        if len(group) > _SHOWN_PER_RULE:
            yield f"  and {len(group) - _SHOWN_PER_RULE:,} more; --json lists them all"
        yield f"  suggested fix: {group[0].fix}"


def gate_text(result: GateResult) -> str:
    false = [ltl.formula for ltl in result.ltl_results if not ltl.passed]
    found = counted(len(result.violations), "violation") + (
        f" and {counted(len(false), 'false formula')}" * bool(false)
    )
    verdict = "FAILED" if result.blocking else "PASSED" if result.passed else "WARNINGS"
    lines = [f"{verdict}: {found} in {counted(result.runs, 'run')}, {counted(result.turns, 'turn')}."]
    lines += violation_lines(result.violations)
    lines += (f"\nfalse: {one_line(formula, WIDTH)}" for formula in false)
    return "\n".join(lines)


def gate_json(result: GateResult) -> dict[str, Json]:
    return {
        "passed": result.passed,
        "blocking": result.blocking,
        "runs": result.runs,
        "turns": result.turns,
        "violations": [found._asdict() for found in result.violations],
        "ltl_results": [ltl._asdict() for ltl in result.ltl_results],
    }
