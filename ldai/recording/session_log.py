"""Writes what a session hears to its file: redacted, in order, and off the caller's thread."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from threading import get_ident

from ldai.background.batcher import Batcher
from ldai.background.lifecycle import Deadline
from ldai.core.errors import InputError
from ldai.core.log import logger
from ldai.core.messages import ToolCall
from ldai.core.redaction import Redactor
from ldai.core.run import Run, Step
from ldai.core.run_redaction import without_prompts
from ldai.core.values import JsonObject
from ldai.recording.calls import Call, ToolRun
from ldai.recording.exchanges import asked_as, read_call, unasked
from ldai.store.agentlog import own
from ldai.store.agentlog.appender import Appender
from ldai.store.agentlog.draft import DEFAULT_TASK_TYPE
from ldai.store.agentlog.steps import closing_results
from ldai.store.agentlog.writer import Entry, entries_of

CAPACITY = 50_000
_WRITE_THROUGH_SECONDS = 2.0
_REMEMBERED_TOOL_CALLS = 256


class SessionLog:
    """With `write_through`, a call returns only once its records are in the file."""

    def __init__(self, file: Appender, meta: JsonObject, redactor: Redactor, write_through: bool) -> None:
        self._file, self._meta, self._redactor, self._write_through = file, meta, redactor, write_through
        self._batcher: Batcher[Callable[[], None]] = Batcher("session", self._do, capacity=CAPACITY, interval=0.01)
        self._writer: int | None = None
        # Tool calls that a model asked for and nothing has answered: the block, the call, and if prompts are kept.
        self._waiting: deque[tuple[str, ToolCall, bool]] = deque(maxlen=_REMEMBERED_TOOL_CALLS)

    @property
    def dropped(self) -> int:
        return self._batcher.dropped

    def add_call(self, call: Call) -> None:
        self._later(partial(self._write_call, call))

    def add_tool(self, tool: ToolRun) -> None:
        self._later(partial(self._write_tool, tool))

    def end_block(self, header: Run, events: Sequence[Call | ToolRun]) -> None:
        self._later(partial(self._write_end, header))

    def write_now(self, entries: Iterable[Entry], parent: str | None = None) -> list[str]:
        """Write on this thread, after all that was heard before. Gives the records' ids."""
        if self._batcher.depth:
            self.drain(Deadline(_WRITE_THROUGH_SECONDS))
        return self._write(entries, parent)

    def drain(self, deadline: Deadline) -> bool:
        return self._batcher.flush(deadline)

    def close(self, deadline: Deadline) -> None:
        if self._batcher.close(deadline):
            self._file.close()

    def _later(self, job: Callable[[], None]) -> None:
        # The collector may end a forgotten stream on the writer's own thread, which must not wait for itself.
        if self._batcher.add(job) and self._write_through and self._writer != get_ident():
            self.drain(Deadline(_WRITE_THROUGH_SECONDS))

    def _do(self, jobs: list[Callable[[], None]]) -> None:
        self._writer = get_ident()
        for job in jobs:
            try:
                job()
            except Exception as error:
                # Any other error's text may quote the call.
                cause = error.strerror if isinstance(error, OSError) else type(error).__name__
                self._batcher.count_dropped(1, f"writing failed ({cause})")

    def _write(self, entries: Iterable[Entry], parent: str | None = None) -> list[str]:
        cleaned = []
        for entry in entries:
            payload, data = self._redactor.value(entry.payload), self._redactor.value(entry.own)
            changed = payload is not entry.payload or data is not entry.own
            meta = {**self._meta, "redacted": True} if changed else self._meta
            cleaned.append((Entry(entry.kind, payload, entry.at, data), meta))
        return self._file.append(cleaned, parent)

    def _write_call(self, call: Call) -> None:
        if not (outcome := read_call(call)):
            return
        step, error_type, retry = outcome
        block = call.block.id if call.block else ""
        answered = {message.tool_call_id for message in closing_results(step.request.messages)}
        for entry in [entry for entry in self._waiting if entry[1].id in answered]:
            self._waiting.remove(entry)
        self._waiting += [
            (block, asked, call.captured) for asked in (step.response.tool_calls if step.response else ())
        ]
        try:
            self._write_step(step, block, call.captured, error_type, retry)
        except InputError as error:
            logger.warning("%s The call is recorded without its prompt.", error)
            self._write_step(step, block, False, error_type, retry)

    def _write_tool(self, tool: ToolRun) -> None:
        waiting = [entry for entry in self._waiting if entry[0] == tool.block_id]
        call, captured = asked_as(tool.step.call, [entry[1] for entry in waiting]), tool.captured
        step = tool.step._replace(call=call)
        if entry := next((entry for entry in waiting if entry[1] is call), None):
            self._waiting.remove(entry)
            captured = captured and entry[2]
        self._write_step(step if entry else unasked(step, captured), tool.block_id, captured)

    def _write_step(
        self, step: Step, block: str, captured: bool, error_type: str | None = None, retry: int = 0
    ) -> None:
        if not captured:
            step = without_prompts(Run("", "recorded", "", "completed", 0.0, 0.0, (step,), None, error_type)).steps[0]
        known = {"block": block, "retry": retry, "uncaptured": not captured}
        extra = {name: value for name, value in known.items() if value}
        self._write(entry._replace(own={**entry.own, **extra}) for entry in entries_of(step, error_type))

    def _write_end(self, header: Run) -> None:
        header = header._replace(task_type=header.task_type or DEFAULT_TASK_TYPE)
        data = {"block": header.id, **own.run_data(header if header.captured else without_prompts(header))}
        payload = {"category": "tool_lifecycle", "name": "ldai.run.end", "severity": "info"}
        self._write([Entry("harness_event", payload, header.started_at + header.duration_ms / 1000, data)])
