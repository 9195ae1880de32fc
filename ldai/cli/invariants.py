"""`ldai eval`: learn invariants, check a run against them, and keep them."""

import json
import sys
from pathlib import Path
from typing import Annotated

from ldai.cli.options import AsJson, Database
from ldai.cli.signatures import Argument, Option, group
from ldai.core.errors import InputError, ProviderError
from ldai.reports import invariants as view
from ldai.reports.counting import counting
from ldai.reports.status_line import StatusLine
from ldai.reports.text import printable
from ldai.rules.evaluation import evaluate
from ldai.rules.invariants import read_learned, replace_learned, set_pinned
from ldai.rules.learning import learner
from ldai.rules.served import require_task, served_runs
from ldai.store.database import Store

Task = Annotated[str, Argument(metavar="TASK", help="A task type, or a config's key.")]
Id = Annotated[str, Argument(metavar="ID", help="An invariant's id, as `ldai eval show` lists it.")]


def learn(
    task: Task,
    limit: Annotated[int, Option("--limit", "-n", min=1, help="How many of the latest runs to read.")] = 50,
    threshold: Annotated[float, Option(help="Keep the invariants that score above this.")] = learner.THRESHOLD,
    model: Annotated[str | None, Option(metavar="[PROVIDER:]MODEL", help="Have this model propose checks too.")] = None,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Learn from the latest completed runs. This replaces the earlier invariants, but for pinned ones."""
    if not 0 <= threshold <= 1:
        raise InputError("--threshold must be from 0 to 1.")
    with Store(db, variations=False) as store, StatusLine(sys.stderr, quiet_for=2) as line:
        require_task(store, task)
        lesson = learner.learn(counting(served_runs(store, task, latest=limit), line), task, threshold, model)
        if lesson.too_few:
            said = view.too_few_text(task, lesson)
            print(
                json.dumps({"task": task, "runs": lesson.runs, "invariants": [], "reason": said}) if as_json else said
            )
            return
        learned = replace_learned(store, task, lesson.runs, lesson.invariants)
    print(json.dumps(view.learned_json(learned)) if as_json else view.lesson_text(learned, lesson, model))


def run(
    run_id: Annotated[str, Argument(metavar="RUN", help="A run's id, or any unique start of it.")],
    task: Annotated[str | None, Argument(metavar="[TASK]", help="Default: the run's own task type.")] = None,
    judge: Annotated[
        str | None, Option(metavar="[PROVIDER:]MODEL", help="Default: the model that proposed each criterion.")
    ] = None,
    no_judge: Annotated[bool, Option("--no-judge", help="Call no model.")] = False,
    db: Database = None,
    as_json: AsJson = False,
) -> None:
    """Check a run. Exits 1 on a violation of severity error or critical, and 2 if the judge gives no score."""
    with Store(db, variations=False) as store:
        found = store.get(run_id)
        learned = read_learned(store, task or found.task_type)
    if not found.steps:
        raise InputError(f"The run {found.id} is {found.status} and has no steps, so there is nothing to check.")
    evaluation = evaluate(found, learned, not no_judge and (judge or True))
    print(json.dumps(view.evaluation_json(evaluation)) if as_json else view.evaluation_text(evaluation))
    if evaluation.having("unjudged") and not evaluation.blocking:
        raise ProviderError("The judge gave no score, so the run is not fully checked. --no-judge leaves it out.")
    raise SystemExit(evaluation.blocking)


def show(task: Task, db: Database = None, as_json: AsJson = False) -> None:
    """List the invariants of a task type."""
    with Store(db) as store:
        learned = read_learned(store, task)
    print(json.dumps(view.learned_json(learned)) if as_json else view.learned_text(learned))


def pin(invariant_id: Id, db: Database = None) -> None:
    """Keep an invariant as it is through every later learn."""
    _set_pinned(invariant_id, db, True)


def unpin(invariant_id: Id, db: Database = None) -> None:
    """Let the next learn revise or drop an invariant again."""
    _set_pinned(invariant_id, db, False)


def _set_pinned(invariant_id: str, db: str | None, pinned: bool) -> None:
    with Store(db) as store:
        task, invariant = set_pinned(store, invariant_id, pinned)
    print(printable(f'{"Pinned" if pinned else "Unpinned"} for "{task}": {invariant.description}'))


def export(
    task: Task,
    output: Annotated[Path | None, Option("--output", "-o", help="Default: standard output.")] = None,
    db: Database = None,
    _: Annotated[bool, Option("--json", help="It is always JSON.")] = False,
) -> None:
    """Write the invariants as a policy for `ldai gate` and `--policy`."""
    with Store(db) as store:
        learned = read_learned(store, task)
    text = json.dumps(policy := learned.policy, indent=2) + "\n"
    if output:
        output.write_text(text)
    else:
        sys.stdout.write(text)
    if left_out := len(learned.invariants) - len(policy["rules"]):
        print(f"The gate calls no model, so the judge's criteria ({left_out}) are left out.", file=sys.stderr)


app = group("Learn invariants from runs, and check runs against them.", learn, run, show, pin, unpin, export)
