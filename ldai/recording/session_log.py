"""Writes what a session hears to its file: redacted, in order, and off the caller's thread."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from threading import get_ident
from typing import NamedTuple

from ldai.background.batcher import Batcher
from ldai.background.lifecycle import Deadline
from ldai.core.errors import InputError
from ldai.core.log import logger
from ldai.core.messages import ToolCall
from ldai.core.redaction import Redactor
from ldai.core.run import Run, Step
from ldai.core.run_redaction import without_prompts
from ldai.core.values import JsonObject
from ldai.recording.calls import Call, ToolRun, private_in
from ldai.recording.exchanges import asked_as, read_call, unasked
from ldai.store.agentlog import own
from ldai.store.agentlog.appender import Append, Appender
from ldai.store.agentlog.draft import DEFAULT_TASK_TYPE
from ldai.store.agentlog.steps import closing_results
from ldai.store.agentlog.writer import Entry, entries_of

CAPACITY = 50_000
_WRITE_THROUGH_SECONDS = 2.0
_REMEMBERED_TOOL_CALLS = 256


class _Terms(NamedTuple):
    """How a step is written: in which `ldai.run` block, if with its prompts, and without which private values."""

    block: str
    captured: bool
    private: tuple[str, ...] = ()


class _End(NamedTuple):
    header: Run
    events: Sequence[Call | ToolRun]


_Heard = Call | ToolRun | _End


class SessionLog:
    """With `write_through`, a call returns only once its records are in the file."""

    def __init__(self, file: Appender, meta: JsonObject, redactor: Redactor, write_through: bool) -> None:
        self._file, self._meta, self._redactor = file, meta, redactor
        self._batcher: Batcher[_Heard] = Batcher("session", self._write, capacity=CAPACITY, batch=100, interval=0.02)
        self._hear: Callable[[_Heard], object] = self._write_and_wait if write_through else self._batcher.add
        self._writer: int | None = None
        # Tool calls that a model asked for and nothing has answered.
        self._waiting: deque[tuple[ToolCall, _Terms]] = deque(maxlen=_REMEMBERED_TOOL_CALLS)

    @property
    def dropped(self) -> int:
        return self._batcher.dropped

    def add_call(self, call: Call) -> None:
        self._hear(call)

    def add_tool(self, tool: ToolRun) -> None:
        self._hear(tool)

    def end_block(self, header: Run, events: Sequence[Call | ToolRun]) -> None:
        self._hear(_End(header, events))

    def write_now(self, entries: Iterable[Entry], parent: str | None = None) -> list[str]:
        """Write on this thread, after all that was heard before. Gives the records' ids."""
        if self._batcher.depth:
            self.drain(Deadline(_WRITE_THROUGH_SECONDS))
        cleaned = self._cleaned(entries)
        with self._file.appending() as append:
            return append(cleaned, parent)

    def drain(self, deadline: Deadline) -> bool:
        return self._batcher.flush(deadline)

    def close(self, deadline: Deadline) -> None:
        if self._batcher.close(deadline):
            self._file.close()

    def _write_and_wait(self, heard: _Heard) -> None:
        # The collector may end a forgotten stream on the writer's own thread, which must not wait for itself.
        if self._batcher.add(heard) and self._writer != get_ident():
            self.drain(Deadline(_WRITE_THROUGH_SECONDS))

    def _write(self, batch: list[_Heard]) -> None:
        self._writer, left = get_ident(), len(batch)
        try:
            with self._file.appending() as append:
                for heard in batch:
                    try:
                        if isinstance(heard, Call):
                            self._write_call(append, heard)
                        elif isinstance(heard, ToolRun):
                            self._write_tool(append, heard)
                        else:
                            self._write_end(append, *heard)
                    except Exception as error:
                        # The error's text may quote the call.
                        self._batcher.count_dropped(1, f"writing failed ({type(error).__name__})")
                        left -= 1
        except OSError as error:
            self._batcher.count_dropped(left, f"writing failed ({error.strerror})")

    def _cleaned(self, entries: Iterable[Entry], redacted: bool = False) -> list[tuple[Entry, JsonObject]]:
        cleaned: list[tuple[Entry, JsonObject]] = []
        for entry in entries:
            payload, data = self._redactor.value(entry.payload), entry.own and self._redactor.value(entry.own)
            if redacted or payload is not entry.payload or data is not entry.own:
                cleaned.append((Entry(entry.kind, payload, entry.at, data), {**self._meta, "redacted": True}))
            else:
                cleaned.append((entry, self._meta))
        return cleaned

    def _write_call(self, append: Append, call: Call) -> None:
        if not (outcome := read_call(call)):
            return
        step, error_type, retry = outcome
        terms = _Terms(call.block.id if call.block else "", call.captured, private_in([call]))
        if self._waiting:
            answered = {message.tool_call_id for message in closing_results(step.request.messages)}
            for entry in [entry for entry in self._waiting if entry[0].id in answered]:
                self._waiting.remove(entry)
        for asked in step.response.tool_calls if step.response else ():
            self._waiting.append((asked, terms))
        try:
            append(self._entries(step, terms, error_type, retry), None)
        except InputError as error:
            logger.warning("%s The call is recorded without its prompt.", error)
            append(self._entries(step, terms._replace(captured=False), error_type, retry), None)

    def _write_tool(self, append: Append, tool: ToolRun) -> None:
        waiting = [entry for entry in self._waiting if entry[1].block == tool.block_id]
        call = asked_as(tool.step.call, [asked for asked, _ in waiting])
        step = tool.step._replace(call=call)
        if entry := next((entry for entry in waiting if entry[0] is call), None):
            self._waiting.remove(entry)
            append(self._entries(step, entry[1]._replace(captured=tool.captured and entry[1].captured)), None)
        else:
            append(self._entries(unasked(step, tool.captured), _Terms(tool.block_id, tool.captured)), None)

    def _write_end(self, append: Append, header: Run, events: Sequence[Call | ToolRun]) -> None:
        header = self._to_keep(header._replace(task_type=header.task_type or DEFAULT_TASK_TYPE), private_in(events))
        data = {"block": header.id, **own.run_data(header)}
        payload = {"category": "tool_lifecycle", "name": "ldai.run.end", "severity": "info"}
        entry = Entry("harness_event", payload, header.started_at + header.duration_ms / 1000, data)
        append(self._cleaned([entry]), None)

    def _entries(
        self, step: Step, terms: _Terms, error_type: str | None = None, retry: int = 0
    ) -> list[tuple[Entry, JsonObject]]:
        block, captured, private = terms
        redacted = False
        if private or not captured:
            run = Run("", "recorded", "", "completed", 0.0, 0.0, (step,), None, error_type, captured=captured)
            run = self._to_keep(run, private)
            step, redacted = run.steps[0], run.redacted
        entries = entries_of(step, error_type)
        if block or retry or not captured:
            known = {"block": block, "retry": retry, "uncaptured": not captured}
            extra = {name: value for name, value in known.items() if value}
            entries = (entry._replace(own={**entry.own, **extra}) for entry in entries)
        return self._cleaned(entries, redacted)

    def _to_keep(self, run: Run, private: tuple[str, ...]) -> Run:
        """Private values go here, where text is told from the format's own words and counts."""
        if private:
            return self._redactor.run(run._replace(private=private))
        return run if run.captured else without_prompts(run)
