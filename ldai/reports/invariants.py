"""Learned invariants, and a run's checks against them, as terminal text and as JSON."""

from collections.abc import Iterator
from itertools import groupby

from ldai.core.values import Json
from ldai.core.wording import counted
from ldai.reports.rules import WIDTH, violation_lines
from ldai.reports.run_data import moment, short_id
from ldai.reports.text import one_line
from ldai.rules.evaluation import Evaluation
from ldai.rules.invariants import Invariant, Learned
from ldai.rules.learning.learner import MIN_RUNS, Lesson


def invariant_json(invariant: Invariant) -> dict[str, Json]:
    return {**invariant._asdict(), "consistency": invariant.consistency, "score": invariant.score}


def learned_json(learned: Learned) -> dict[str, Json]:
    return {**learned._asdict(), "invariants": list(map(invariant_json, learned.invariants))}


def _invariant_lines(learned: Learned) -> Iterator[str]:
    width = max((len(each.id) for each in learned.invariants), default=0)
    for dimension, group in groupby(learned.invariants, lambda each: each.dimension):
        yield f"\n{dimension}"
        for each in group:
            marks = "  pinned" * each.pinned + f"  proposed by {one_line(each.model, 60)}" * bool(each.model)
            evidence = f"score {each.score:.2f}  held in {each.held:,} of {each.applied:,}"
            yield f"  {each.id:<{width}}  {each.severity:<8}  {evidence}{marks}"
            yield f"      {one_line(each.description, WIDTH)}"


def learned_text(learned: Learned) -> str:
    head = f'{counted(len(learned.invariants), "invariant")} for "{one_line(learned.task, WIDTH)}"'
    source = f"learned from {counted(learned.runs, 'run')} at {moment(learned.learned_at)}"
    return "\n".join([f"{head}, {source}.", *_invariant_lines(learned)])


def too_few_text(task: str, lesson: Lesson) -> str:
    found = f'"{one_line(task, WIDTH)}" has {counted(lesson.runs, "completed run")} to learn from'
    return f"Too few runs: {found}, and at least {MIN_RUNS} are needed. Nothing was learned or changed."


def lesson_text(learned: Learned, lesson: Lesson, model: str | None) -> str:
    notes = [f"{counted(lesson.below_threshold, 'more rule')} held, below --threshold."] * bool(lesson.below_threshold)
    if model:
        kept = sum(bool(each.model) for each in lesson.invariants)
        notes.append(f"{one_line(model, WIDTH)} proposed {counted(lesson.suggested, 'check')}, and {kept} were kept.")
    return "\n\n".join([learned_text(learned), *notes])


def evaluation_text(evaluation: Evaluation) -> str:
    passed, made = len(evaluation.having("passed")), len(evaluation.having("passed", "failed", "unjudged"))
    idle = len(evaluation.having("not_applicable"))
    lines = [f"{passed}/{made} checks passed for run {short_id(evaluation.run_id)}"]
    lines[0] += f"; {idle} more did not apply." if idle else "."
    lines += violation_lines(evaluation.violations)
    for check in evaluation.having("skipped", "unjudged"):
        outcome = "The judge was skipped" if check.status == "skipped" else "The judge gave no score"
        lines.append(f"\n{outcome} for {check.invariant.id}: {one_line(check.note, WIDTH)}")
    return "\n".join(lines)


def evaluation_json(evaluation: Evaluation) -> dict[str, Json]:
    checks = [
        {"id": check.invariant.id, "dimension": check.invariant.dimension, "status": check.status, "note": check.note}
        for check in evaluation.checks
    ]
    return {
        "run_id": evaluation.run_id,
        "task": evaluation.task,
        "checks_passed": len(evaluation.having("passed")),
        "checks_made": len(evaluation.having("passed", "failed", "unjudged")),
        "blocking": evaluation.blocking,
        "checks": checks,
        "violations": [found._asdict() for found in evaluation.violations],
    }
