"""Merges the .agentlog files of several processes into one."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from ldai.core.errors import InputError
from ldai.core.files import FilePath
from ldai.store.agentlog.reader import Problem, Progress, is_marked, numbered_records, trace_files
from ldai.store.agentlog.records import OWN, OWN_VERSION, Record, time_of, timestamp
from ldai.store.agentlog.writer import write_records


class Joined(NamedTuple):
    files: int
    traces: int
    records: int
    problems: list[Problem]


class _Part(NamedTuple):
    trace_id: str
    started_at: float
    parent_span_id: str
    path: Path


def join_files(paths: Sequence[FilePath], output: FilePath, progress: Progress) -> Joined:
    """Group files by trace, parents first. A child's first record gets the root that started it as its parent.

    Each file's records stay together, since position is what puts a record in a session.
    """
    files = dict.fromkeys(file for path in paths for file in trace_files(path))
    # An earlier result in one of the folders is not a part.
    stale = Path(output).resolve() if Path(output) not in map(Path, paths) else None
    parts = sorted((_part(file) for file in files if file.resolve() != stale), key=lambda part: part.started_at)
    traces: dict[str, list[_Part]] = {}
    for part in parts:
        traces.setdefault(part.trace_id, []).append(part)
    ordered = [part for trace in traces.values() for part in sorted(trace, key=lambda part: bool(part.parent_span_id))]
    problems: list[Problem] = []
    count = write_records(output, _merged(ordered, problems), progress)
    return Joined(len(parts), len(traces), count, problems)


def _part(path: Path) -> _Part:
    with closing(numbered_records(path, lambda _: None, check_ids=False)) as records:
        for _, root in records:
            meta = meta if isinstance(meta := root.get("meta"), dict) else {}
            trace_id = str(meta.get("trace_id") or root.get("id"))
            return _Part(trace_id, time_of(root), str(meta.get("parent_span_id") or ""), path)
    raise InputError(f"{path}: holds no records.")


def _note_start(root: Record, path: Path) -> None:
    """Keep how the part's records form runs. Among several `metadata` records, each would start just one."""
    meta = meta if isinstance(meta := root.get("meta"), dict) else {}
    data = data if isinstance(data := meta.get(OWN), dict) else {}
    root["meta"] = {**meta, OWN: {"version": OWN_VERSION, "marked": is_marked(path), **data}}


def _merged(parts: list[_Part], problems: list[Problem]) -> Iterator[Record]:
    roots: dict[tuple[str, str], object] = {}
    last_id, latest = None, 0.0
    for part in parts:
        for index, (_, record) in enumerate(numbered_records(part.path, problems.append, check_ids=True)):
            if not index:
                record["parent"] = roots.get((part.trace_id, part.parent_span_id), last_id)
                _note_start(record, part.path)
                roots[part.trace_id, str(record.get("id")).removeprefix("sha256:")[:16]] = record.get("id")
            # The format's times never decrease. ldai's own records also have their true times in `meta`.
            if (at := time_of(record)) < latest:
                record["ts"] = timestamp(latest)
            last_id, latest = record.get("id"), max(latest, at)
            yield record
