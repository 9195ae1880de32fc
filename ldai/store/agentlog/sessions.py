"""Reads records as runs: one for each session."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping

from ldai.core.errors import InputError
from ldai.core.files import FilePath
from ldai.core.messages import Message, Request
from ldai.core.run import Run, Score
from ldai.core.values import EMPTY, JsonObject, as_text
from ldai.store.agentlog import own
from ldai.store.agentlog.draft import Draft, Origin
from ldai.store.agentlog.payloads import amount, field, objects, read_call, read_messages, read_request
from ldai.store.agentlog.reader import Report, is_marked, log_problem, named_files, numbered_records, record_fault
from ldai.store.agentlog.records import own_data
from ldai.store.agentlog.steps import closing_results

_SMALL_BYTES = 2**16
MAX_OPEN_SESSIONS = 1_000
"""How many sessions may start while an earlier one still waits for its next record."""


def read_runs(
    path: FilePath,
    *,
    report: Report = log_problem,
    check_ids: bool = True,
    messages: bool = True,
    scores: list[Score] | None = None,
) -> Iterator[Run]:
    """The runs of a file, or of a folder's files. Each has its file's name as the tag "file".

    `messages=False` is faster, and leaves the messages and tools of each request empty. The scores that were
    exported with a run are added to `scores` before the run is given.
    """
    for file, name in named_files(path):
        records: Iterable[tuple[int, JsonObject]] = numbered_records(file, report, check_ids)
        if _is_large(file):
            marked = is_marked(file)
        else:  # A pipe can be read only once, and a small file is not worth reading twice.
            records = list(records)
            marked = _are_marked(record for _, record in records)
        yield from _Sessions(marked, {"file": name}, messages, scores).read(records, f"{file}:")


def runs_of(records: Iterable[JsonObject], *, messages: bool = True) -> Iterator[Run]:
    """The runs of one trace's records."""
    records = list(records)
    for number, record in enumerate(records, 1):
        if fault := record_fault(record):
            raise InputError(f"record {number}: {fault}")
    return _Sessions(_are_marked(records), EMPTY, messages).read(enumerate(records, 1), "record ")


def _is_large(file: str) -> bool:
    try:
        return os.path.getsize(file) > _SMALL_BYTES
    except OSError:
        return False  # Opening it words the error.


def _are_marked(records: Iterable[JsonObject]) -> bool:
    return [record["kind"] for record in records].count("metadata") > 1


class _Sessions:
    """Sends each record to its session. Concurrent conversations interleave, so several may be open at once."""

    def __init__(
        self, marked: bool, tags: Mapping[str, str], messages: bool, scores: list[Score] | None = None
    ) -> None:
        self._marked, self._tags, self._messages, self._scores = marked, tags, messages, scores
        self._root = self._origin = Origin(tags, None, "")
        self._open: deque[Draft] = deque()
        self._count = 0
        self._current: Draft | None = None
        self._blocks: dict[str, Draft] = {}
        self._by_call: dict[str, Draft] = {}
        self._asking: list[Draft] = []

    def read(self, records: Iterable[tuple[int, JsonObject]], place: str) -> Iterator[Run]:
        takers = {
            "metadata": self._metadata,
            "chat_request": self._request,
            "chat_response": self._response,
            "tool_call": self._tool_call,
            "tool_result": self._tool_result,
            "error": self._error,
            "harness_event": self._event,
        }
        drafts = self._open
        for number, record in records:
            if take := takers.get(record["kind"]):
                try:
                    take(record, record["payload"])
                except InputError as error:
                    raise InputError(f"{place}{number}: {record['kind']}: {error}") from None
                except AttributeError, KeyError, OverflowError, TypeError, ValueError:
                    raise InputError(f"{place}{number}: {record['kind']}: a field has the wrong type.") from None
            while len(drafts) > 1 and (len(drafts) > MAX_OPEN_SESSIONS or self._is_over(drafts[0])):
                yield self._close(drafts.popleft())
        yield from (draft.run() for draft in drafts)

    def _is_over(self, draft: Draft) -> bool:
        return draft is not self._current and not draft.waiting and (self._marked or not draft.wants_tools)

    def _close(self, draft: Draft) -> Run:
        if draft.wants_tools or draft.waiting:
            self._asking = [other for other in self._asking if other is not draft]
        self._blocks.pop(draft.block, None)
        self._current = None if self._current is draft else self._current
        for call_id in draft.call_ids:
            if self._by_call.get(call_id) is draft:
                del self._by_call[call_id]
        return draft.run()

    def _start(self, record: JsonObject, block: str = "") -> Draft:
        self._count += 1
        self._open.append(draft := Draft(self._origin, self._count, record, block))
        return draft

    def _session_of(self, record: JsonObject, call_id: str = "") -> Draft:
        if "meta" in record and (block := own_data(record).get("block")):
            if block not in self._blocks:
                self._blocks[block] = self._start(record, block)
            return self._blocks[block]
        if call_id and not self._marked and (draft := self._by_call.get(call_id)):
            return draft
        self._current = self._current or self._start(record)
        return self._current

    def _metadata(self, record: JsonObject, payload: JsonObject) -> None:
        meta = field(record, "meta", dict, EMPTY)
        header = own.read_run(data := own_data(record))
        if "marked" in data:  # The start of a file that was joined to others.
            self._marked, self._root = bool(data["marked"]), Origin(self._tags, None, "")
        tags = {name: as_text(value) for name, value in field(payload, "tags", dict, EMPTY).items()}
        if session_tag := meta.get("session_tag"):
            tags["session_tag"] = as_text(session_tag)
        inherited = EMPTY if header else self._root.tags
        trace_id = field(meta, "trace_id", str, None) or self._root.trace_id or field(record, "id", str, None)
        self._origin = Origin({**inherited, **tags, **self._tags}, trace_id, f"{record.get('id')}{record.get('ts')}")
        if not self._root.seed:
            self._root = self._origin
        self._current = None
        if header:
            self._current = self._start(record)
            header = header._replace(tags={**header.tags, **self._tags})
            self._current.restore(header, amount(data, "steps"))
            if self._scores is not None:
                self._scores += own.read_scores(data)

    def _request(self, record: JsonObject, payload: JsonObject) -> None:
        request = read_request(payload, self._messages)
        data = own_data(record)
        current = self._current
        stays = current and (current.is_whole or ("retry" in data and current.failed_on(record.get("id"))))
        if not (self._marked or stays or "block" in data):
            self._current = self._continued(request.messages if self._messages else _closing_messages(payload))
        draft = self._session_of(record)
        draft.ask(record, request, data)
        self._asking.append(draft)

    def _continued(self, messages: tuple[Message, ...]) -> Draft | None:
        """The session that a request continues, or None if it starts one."""
        current = self._current
        if current and not current.turns:
            return current
        for message in reversed(messages):
            if message.role != "system":
                if message.role == "user":
                    return None
                break
        for result in closing_results(messages):
            if (draft := self._by_call.get(result.tool_call_id)) and draft.wants_tools:
                return draft
        return current if current and current.wants_tools else None

    def _asker(self, record: JsonObject) -> Draft | None:
        """The session whose request this record answers: that of its parent, or else the latest."""
        asking, parent = self._asking, record.get("parent")
        for index in range(len(asking) - 1, 0, -1):
            if parent in asking[index].asked:
                return asking.pop(index)
        return asking.pop(0 if parent in asking[0].asked else -1) if asking else None

    def _response(self, record: JsonObject, payload: JsonObject) -> None:
        if not (draft := self._asker(record)):
            (draft := self._session_of(record)).ask(record, Request(field(payload, "model", str, "")), EMPTY)
        for call in draft.answer(record, payload):
            self._by_call[call.id] = draft

    def _error(self, record: JsonObject, payload: JsonObject) -> None:
        if payload.get("source") == "tool":
            return
        block = own_data(record).get("block")
        draft = self._asker(record) or (self._blocks.get(block) if block else self._current)
        if draft:
            code = as_text(payload.get("code") or "error")
            draft.fail(record, as_text(payload.get("message") or code), code)

    def _tool_call(self, record: JsonObject, payload: JsonObject) -> None:
        call = read_call(payload, "tool_name", "arguments", "tool_call_id")
        draft = self._by_call[call.id] = self._session_of(record, call.id)
        draft.call(call, record)

    def _tool_result(self, record: JsonObject, payload: JsonObject) -> None:
        call_id, output = field(payload, "tool_call_id", str, ""), payload.get("output")
        if call_id in self._by_call:
            result = "" if output is None else as_text(output)
            outcome = (result, bool(payload.get("is_error")), amount(payload, "latency_ms"))
            self._session_of(record, call_id).resolve(call_id, *outcome)

    def _event(self, record: JsonObject, _: JsonObject) -> None:
        if header := own.read_run(own_data(record)):
            tags = {**self._origin.tags, **header.tags}
            self._session_of(record).end(header._replace(tags=tags, trace_id=self._origin.trace_id))


def _closing_messages(payload: JsonObject) -> tuple[Message, ...]:
    listed = objects(payload, "messages")
    start = len(listed) - 1
    while start > 0 and listed[start].get("role") == "system":
        start -= 1
    return read_messages(listed[start:])
