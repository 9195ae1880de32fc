"""Words what `ldai record`, `import`, `join` and `redact` did."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ldai.core.values import Json
from ldai.core.wording import counted, tally
from ldai.reports.text import printable

if TYPE_CHECKING:
    from ldai.recording.command import Recorded
    from ldai.store.agentlog import Problem
    from ldai.store.agentlog.cleaning import Cleaning

_MAX_LINES = 20


def recorded_text(recorded: Recorded, output: Path) -> str:
    if recorded.calls is None:
        return printable(f"ldai: recorded to {output}.")
    if recorded.calls:
        done = f"recorded {counted(recorded.calls, 'model call')} in {output}"
        return printable(f"ldai: {done}. To look: ldai import {shlex.quote(str(output))} && ldai traces")
    causes = (
        "Node's recorder writes when the program ends by itself, and not on process.exit()."
        if recorded.by_node
        else "It sees OpenAI and Anthropic calls made through httpx, in a Python that is not run with -I, -E or -S."
    )
    return printable(f"ldai: warning: no model calls were captured in {output}. {causes}")


def problems_data(problems: Sequence[Problem]) -> list[dict[str, Json]]:
    return [{**problem._asdict(), "message": str(problem)} for problem in problems]


def cleaning_data(cleaning: Cleaning) -> dict[str, Json]:
    lines = [{"line": line, "found": found} for line, found in cleaning.lines.items()]
    data = {"file": cleaning.file, "records": cleaning.records, "found": cleaning.found, "lines": lines}
    return {**data, "problems": problems_data(cleaning.problems)}


def cleaning_text(cleaning: Cleaning, written: str | None) -> str:
    """`written` is the file that holds the result, or None after a check."""
    places = [f"{cleaning.file}:{line}: {tally(found)}" for line, found in cleaning.lines.items()]
    if len(places) > _MAX_LINES:
        places[_MAX_LINES:] = [f"... and {counted(len(places) - _MAX_LINES, 'more line')}."]
    found = f"{counted(cleaning.found.total(), 'secret')} in {counted(cleaning.records, 'record')}"
    summary = f"{written}: redacted {found}." if written else f"{cleaning.file}: found {found}."
    if cleaning.is_cut_off and written:
        summary += " The cut-off line was left out."
    return printable("\n".join([*places, summary]))
