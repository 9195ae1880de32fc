"""The result of a gate, as terminal text and as JSON."""

from collections.abc import Iterator, Sequence

from ldai.core.values import Json
from ldai.core.wording import counted
from ldai.reports.text import one_line
from ldai.rules.gate import GateResult, LtlResult, Violation

_SHOWN_PER_RULE = 5
WIDTH = 300


def _place(found: Violation | LtlResult) -> str:
    """Steps and turns count from 1 here, as in `ldai inspect`."""
    parts = (
        found.file,
        f"run {found.run_id[:8]}" if found.run_id else "",
        "" if found.step is None else f"step {found.step + 1}",
        "" if found.pair_index is None else f"turn {found.pair_index + 1}",
    )
    return one_line(", ".join(filter(None, parts)) or "the whole trace", WIDTH)


def violation_lines(violations: Sequence[Violation]) -> Iterator[str]:
    """Each broken rule with its first few places, and a suggested fix."""
    by_rule: dict[tuple[str, str, str], list[Violation]] = {}
    for found in violations:
        by_rule.setdefault((found.severity, found.rule_id, found.kind), []).append(found)
    for (severity, rule_id, kind), group in by_rule.items():
        yield f"\n{severity}: {one_line(rule_id, WIDTH)} ({kind})"
        yield from [f"  {one_line(group[0].description, WIDTH)}"] if group[0].description else ()
        for found in group[:_SHOWN_PER_RULE]:
            yield f"  {_place(found)}"
            yield f"    observed: {one_line(found.observed, WIDTH)}"
            yield f"    expected: {one_line(found.expected, WIDTH)}"
        if len(group) > _SHOWN_PER_RULE:
            yield f"  and {len(group) - _SHOWN_PER_RULE:,} more; --json lists them all"
        yield f"  suggested fix: {group[0].fix}"


def gate_text(result: GateResult) -> str:
    false = [ltl for ltl in result.ltl_results if not ltl.passed]
    violations = [found for found in result.violations if not found.is_echo]
    found = counted(len(violations), "violation") + f" and {counted(len(false), 'false formula')}" * bool(false)
    verdict = "FAILED" if result.blocking else "PASSED" if result.passed else "WARNINGS"
    lines = [f"{verdict}: {found} in {counted(result.runs, 'run')}, {counted(result.turns, 'turn')}."]
    lines += [] if result.runs else ["The trace has no model call. Check that the recording worked."]
    lines += violation_lines(violations)
    lines += (f"\nfalse: {one_line(ltl.formula, WIDTH)}\n  {_place(ltl)}" for ltl in false)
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
