"""`ldai import`, `export`, `join` and `redact`."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from ldai.cli.options import AsJson, Database
from ldai.cli.signatures import Argument, Option
from ldai.core.errors import InputError
from ldai.core.periods import read_period
from ldai.core.redaction import default_redactor, read_redactor
from ldai.core.values import Json, to_json
from ldai.core.wording import counted
from ldai.reports.recording import cleaning_data, cleaning_text, problems_data
from ldai.reports.status_line import StatusLine
from ldai.reports.text import printable
from ldai.store.agentlog import Problem, trace_files
from ldai.store.agentlog.cleaning import clean_file
from ldai.store.agentlog.joining import join_files
from ldai.store.agentlog.reader import Progress
from ldai.store.agentlog.transfer import Selection, export_runs, import_files
from ldai.store.agentlog.writer import STDOUT
from ldai.store.database import Store

Traces = Annotated[list[Path], Argument(metavar="FILE...", help=".agentlog files, or folders of them.")]
Output = Annotated[str, Option("--output", "-o", metavar="FILE", help="The file to write. - is standard output.")]


def _say(text: str, data: Json, json: bool, problems: Sequence[Problem] = (), output: str | None = None) -> None:
    for problem in problems:
        print(printable(f"ldai: warning: {problem}"), file=sys.stderr)
    print(to_json(data) if json else printable(text), file=sys.stderr if output == STDOUT else sys.stdout)


@contextmanager
def _progress(stage: str) -> Iterator[Progress]:
    with StatusLine(sys.stderr, quiet_for=2.0) as line:
        yield lambda done: None if done % 100 else line.count(stage, done, None)


def import_(
    files: Traces,
    task: Annotated[str | None, Option("--task", "--task-type", help="The task type to give the runs.")] = None,
    db: Database = None,
    json: AsJson = False,
) -> None:
    """Read .agentlog files into the store, redacted: one run for each session. Importing a file again adds nothing."""
    with Store(db) as store, _progress("Runs read") as progress:
        done = import_files(files, store, task, progress)
    known = f" ({done.runs - done.new:,} were there already)" if done.new < done.runs else ""
    text = f"Imported {counted(done.runs, 'run')} from {counted(done.files, 'file')} into {store.name}{known}."
    _say(text, {**done._asdict(), "problems": problems_data(done.problems)}, json, done.problems)


def export(
    ids: Annotated[list[str] | None, Argument(metavar="[ID]...", help="Only these runs, with their shadows.")] = None,
    output: Output = STDOUT,
    task: Annotated[str | None, Option("--task", "--config", "--task-type", help="Only this task type.")] = None,
    kind: Annotated[str | None, Option(help="Only primary, shadow, judge, replay or recorded runs.")] = None,
    status: Annotated[str | None, Option(help="Only this status, such as completed.")] = None,
    last: Annotated[str | None, Option(metavar="PERIOD", help="Only this recent, such as 15m or 7d.")] = None,
    db: Database = None,
    json: AsJson = False,
) -> None:
    """Write stored runs and their scores as an .agentlog file, oldest first. `ldai import` reads them back whole."""
    since = None if last is None else time.time() - read_period(last, "--last")
    with Store(db) as store, _progress("Runs written") as progress:
        count = export_runs(output, store, Selection(ids or (), task, kind, status, since), progress)
    text = f"Exported {counted(count, 'run')}{'' if output == STDOUT else f' to {output}'}."
    _say(text, {"runs": count, "output": output}, json, output=output)


def join(files: Traces, output: Output = STDOUT, json: AsJson = False) -> None:
    """Merge the .agentlog files of several processes, grouped by trace id, with each child under its parent."""
    with _progress("Records written") as progress:
        done = join_files(files, output, progress)
    text = (
        f"Joined {counted(done.files, 'file')}: {counted(done.records, 'record')} of {counted(done.traces, 'trace')}."
    )
    _say(text, {**done._asdict(), "problems": problems_data(done.problems)}, json, done.problems, output)


def redact(
    files: Traces,
    check: Annotated[bool, Option("--check", help="Change nothing, and exit 1 if there is a secret.")] = False,
    output: Annotated[str | None, Option("--output", "-o", metavar="FILE", help="Write a copy instead.")] = None,
    patterns: Annotated[
        Path | None, Option(metavar="FILE", help="More patterns: JSON or YAML that maps names to expressions.")
    ] = None,
    json: AsJson = False,
) -> None:
    """Remove keys, tokens and personal data from .agentlog files, in place. The secrets are never printed."""
    found = [file for path in files for file in trace_files(path)]
    if output and (check or len(found) > 1):
        raise InputError("--output takes the copy of one file, and does not go with --check.")
    redactor = read_redactor(patterns) if patterns else default_redactor()
    with _progress("Records of this file") as progress:
        done = [clean_file(file, None if check else output or file, redactor, progress) for file in found]
    texts = (cleaning_text(each, None if check else output or each.file) for each in done)
    problems = [problem for each in done for problem in each.problems]
    _say("\n".join(texts), {"files": list(map(cleaning_data, done))}, json, problems, output)
    if check and any(each.lines for each in done):
        raise SystemExit(1)
