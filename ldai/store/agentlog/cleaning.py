"""Redacts an .agentlog file, or only finds what redaction would remove."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from ldai.core.files import FilePath
from ldai.core.redaction import Redactor
from ldai.core.run import REDACTED
from ldai.core.secret_search import MARKER
from ldai.core.values import to_json
from ldai.store.agentlog.content_ids import content_id, legal
from ldai.store.agentlog.reader import Problem, Progress, numbered_records, open_trace
from ldai.store.agentlog.records import Record
from ldai.store.agentlog.writer import write_records

_ENVELOPE = frozenset({"version", "id", "kind", "ts", "parent"})


@dataclass
class Cleaning:
    """What was found in one file. `lines` maps a line to the kinds of secret on it, and never holds a secret."""

    file: str
    records: int = 0
    lines: dict[int, Counter[str]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    @property
    def found(self) -> Counter[str]:
        return sum(self.lines.values(), Counter())

    @property
    def is_cut_off(self) -> bool:
        return any(problem.kind == "cut_off" for problem in self.problems)


def clean_file(path: FilePath, output: FilePath | None, redactor: Redactor, progress: Progress) -> Cleaning:
    """Find a file's secrets. An `output` gets the file without them, and without a cut-off last line.

    Changed records get new ids, and parents follow.
    """
    cleaning = Cleaning(str(path))
    records = _cleaned(path, redactor, cleaning)
    if output is None:
        for _ in records:
            progress(cleaning.records)
    else:
        write_records(output, records, progress)
    return cleaning


def _cleaned(path: FilePath, redactor: Redactor, cleaning: Cleaning) -> Iterator[Record]:
    renamed: dict[object, str] = {}
    for line, record in numbered_records(path, cleaning.problems.append, check_ids=True):
        cleaning.records += 1
        old_id, parent = str(record.get("id")), str(record.get("parent"))
        if parent in renamed:
            record["parent"] = renamed[parent]
        renamed.pop(old_id, None)
        before = {name: value for name, value in record.items() if name not in _ENVELOPE}
        if (after := redactor.value(before)) is not before:
            cleaning.lines[line] = _markers(after) - _markers(before) or Counter(["secret"])
            record = {name: record[name] for name in record if name in _ENVELOPE} | after
            record["meta"] = {**(meta if isinstance(meta := after.get("meta"), dict) else {}), "redacted": True}
            if after["payload"] is not before["payload"]:
                record["payload"] = legal(record["payload"])
                record["id"] = renamed[old_id] = content_id(record["payload"])
        yield record
    for problem in cleaning.problems:
        if problem.kind == "cut_off" and os.path.isfile(path):
            with open_trace(path) as file:
                text = next(islice(file, problem.line - 1, None)).decode(errors="replace")
            if found := _markers(redactor.text(text)) - _markers(text):
                cleaning.lines[problem.line] = found


def _markers(value: object) -> Counter[str]:
    return Counter(found[0].removeprefix(REDACTED)[:-1] for found in MARKER.finditer(to_json(value)))
