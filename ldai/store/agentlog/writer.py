"""Turns runs into records, and writes whole files."""

import importlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ldai.core.errors import InputError
from ldai.core.files import FilePath, is_database
from ldai.core.release import __version__
from ldai.core.run import ModelStep, Run, Score, Step, ToolStep
from ldai.core.values import EMPTY, Json, JsonObject
from ldai.store.agentlog import own
from ldai.store.agentlog.payloads import request_payload, response_payload
from ldai.store.agentlog.reader import Progress
from ldai.store.agentlog.records import OWN, OWN_VERSION, Record, line_of, new_record, timestamp

SDK = {"name": "ldai", "version": __version__}
STDOUT = "-"

_BUFFER_BYTES = 2**18


class Entry(NamedTuple):
    """A record before it has a place in a file. `own` goes in its `meta`."""

    kind: str
    payload: JsonObject
    at: float
    own: JsonObject = EMPTY


class Chain:
    """Gives each new record its parent, and a time that is never before the last one."""

    def __init__(self, last_id: str | None = None) -> None:
        self.last_id = last_id
        self.floor = 0.0
        self._request_id: str | None = None

    def link(self, entry: Entry, meta: JsonObject, parent: str | None = None) -> Record:
        kind, payload, at, data = entry
        if at > self.floor:
            self.floor = at
        if data:
            meta = {**meta, OWN: {"version": OWN_VERSION, **data}}
        parent = parent or (self._request_id if kind == "error" else self.last_id)
        record = new_record(kind, payload, timestamp(self.floor), parent, meta)
        self.last_id = record["id"]
        if kind == "chat_request":
            self._request_id = self.last_id
        return record


def entries_of(step: Step, error_type: str | None = None) -> Iterator[Entry]:
    return _model_entries(step, error_type) if isinstance(step, ModelStep) else _tool_entries(step)


def _model_entries(step: ModelStep, error_type: str | None) -> Iterator[Entry]:
    yield Entry("chat_request", request_payload(step), step.started_at, own.request_data(step))
    ended_at = step.started_at + step.duration_ms / 1000
    if step.response:
        payload = response_payload(step)
        yield Entry("chat_response", payload, ended_at, own.response_data(step.response, payload))
    if step.error is not None:
        payload = {"source": "llm", "code": error_type or "error", "message": step.error, "retriable": False}
        yield Entry("error", payload, ended_at)


def _tool_entries(step: ToolStep) -> Iterator[Entry]:
    name, arguments, call_id = step.call
    call = {"tool_name": name, "tool_call_id": call_id, "arguments": arguments}
    yield Entry("tool_call", call, step.started_at, own.tool_data(step))
    if step.result is not None:
        outcome = {"output": step.result, "is_error": step.is_error, "latency_ms": round(step.duration_ms)}
        yield Entry("tool_result", {"tool_call_id": call_id, **outcome}, step.started_at + step.duration_ms / 1000)


def records_of(scored_runs: Iterable[tuple[Run, Iterable[Score]]]) -> Iterator[Record]:
    """One session for each run: a `metadata` record that holds the run but for its steps, then those."""
    chain = Chain()
    for run, scores in scored_runs:
        meta: dict[str, Json] = {"trace_id": run.trace_id} if run.trace_id else {}
        if run.redacted:
            meta["redacted"] = True
        payload: Mapping[str, Json] = {"sdk": SDK, "tags": run.tags} if run.tags else {"sdk": SDK}
        yield chain.link(Entry("metadata", payload, run.started_at, own.run_data(run, scores)), meta)
        for step in run.steps:
            for entry in entries_of(step, run.error_type):
                yield chain.link(entry, meta)
    if chain.last_id is None:
        yield chain.link(Entry("metadata", {"sdk": SDK}, 0.0), EMPTY)


def write_runs(path: FilePath, runs: Iterable[Run]) -> None:
    """Write runs redacted, one session each. They are read back whole."""
    # Readers of this package must not pay for the redactor's imports.
    redactor = importlib.import_module("ldai.core.redaction").default_redactor()
    write_records(path, records_of((redactor.run(run), ()) for run in runs))


def write_records(path: FilePath, records: Iterable[Record], progress: Progress = lambda _: None) -> int:
    """Replace a file in one step, with one that only its owner can read. Gives the number of records."""
    count = 0
    try:
        with _replacing(path) as file:
            for record in records:
                file.write(line_of(record))
                progress(count := count + 1)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}.") from None
    return count


def refuse_store(path: Path) -> None:
    """A trace must not take the place of a store, whose runs would be gone for good."""
    if is_database(path):
        raise InputError(f"{path}: is a database, which this would replace. Name an .agentlog file.")


@contextmanager
def _replacing(path: FilePath) -> Iterator[BinaryIO]:
    if os.fspath(path) == STDOUT:
        yield sys.stdout.buffer
    elif os.path.exists(path) and not os.path.isfile(path):  # A pipe or a device must stay what it is.
        with open(path, "wb") as stream:
            yield stream
    else:
        refuse_store(target := Path(path).resolve())
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".ldai-{os.urandom(8).hex()}.tmp")
        try:
            with open(draft, "xb", _BUFFER_BYTES, opener=partial(os.open, mode=0o600)) as file:
                yield file
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
