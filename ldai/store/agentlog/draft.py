"""A run whose records are still being read."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ldai.core.ids import child_id
from ldai.core.messages import Request, ToolCall
from ldai.core.run import ModelStep, Run, Status, ToolStep
from ldai.core.values import JsonObject, freeze
from ldai.store.agentlog import own
from ldai.store.agentlog.payloads import KEPT, amount, read_response
from ldai.store.agentlog.records import own_data, time_of
from ldai.store.agentlog.steps import Steps

DEFAULT_TASK_TYPE = "default"
UNWAITED: Mapping[str | None, Status] = {"Abandoned": "abandoned", "Cancelled": "cancelled"}
"""The status for each error type which says that nobody waited for the answer. Any other error is a failure."""

_new = tuple.__new__
_NO_RESPONSE = "No response was recorded."


class Origin(NamedTuple):
    """What a `metadata` record says of the sessions after it. `seed` makes their run ids repeatable."""

    tags: Mapping[str, str]
    trace_id: str | None
    seed: str


class Draft:
    """`is_whole` marks an exported run, whose every step has its own records. `block` is an `ldai.run` block's id."""

    __slots__ = (
        *("_captured", "_error", "_header", "_last_id", "_latest", "_number", "_origin", "_redacted", "_request_id"),
        *("_expected", "_steps", "asked", "block", "call_ids", "is_whole", "turns", "wants_tools"),
    )

    def __init__(self, origin: Origin, number: int, record: JsonObject, block: str) -> None:
        self._origin, self._number, self.block = origin, number, block
        self._steps = Steps()
        self._header: Run | None = None
        self._error: tuple[str, str] | None = None
        self._last_id = self._request_id = record.get("id")
        self._latest: tuple[int, ModelStep, JsonObject] | None = None
        self._redacted = self.is_whole = self.wants_tools = False
        self.asked: dict[str | None, list[tuple[int, ModelStep, JsonObject]]] = {}
        self.call_ids: list[str] = []
        self.turns, self._captured = 0, True

    @property
    def waiting(self) -> bool:
        """Whether more of its records are sure to come."""
        return bool(self.asked) or (bool(self.block) and not self._header)

    def failed_on(self, request_id: object) -> bool:
        return bool(self._error) and self._request_id == request_id

    def restore(self, header: Run, steps: int) -> None:
        self._header, self._expected, self.is_whole = header, steps, True

    def end(self, header: Run) -> None:
        self._header, self.wants_tools = header, False

    def ask(self, record: JsonObject, request: Request, data: JsonObject) -> None:
        if "at" in data:
            step = own.restore_request(request, data)
            self._captured = self._captured and "uncaptured" not in data
        else:
            step = _new(ModelStep, (request, None, time_of(record), 0.0, None, None, None))
        if not self.is_whole:
            self._steps.take_results(request.messages, step.started_at)
        self.asked.setdefault(record.get("id"), []).append((len(self._steps.all), step, data))
        self._steps.all.append(step)
        self.turns, self._request_id = self.turns + 1, record.get("id")
        self._note(record)

    def answer(self, record: JsonObject, payload: JsonObject) -> Sequence[ToolCall]:
        place, step, data = self._take_asked(record)
        response, kept = read_response(payload)
        request, error = step.request, None
        if kept and "usage" in own_data(record):
            kept.pop("usage", None)
        if kept:
            custom = request.custom
            request = request._replace(custom=freeze({**custom, KEPT: {**custom.get(KEPT, {}), "response": kept}}))
        self.wants_tools = response.stop_reason == "tool_use"
        if "at" in data:
            step = _new(ModelStep, (request, own.restore_response(response, own_data(record)), *step[2:]))
        else:
            error = "The response ended in an error." if response.stop_reason == "error" else None
            step = _new(
                ModelStep, (request, response, step.started_at, amount(payload, "latency_ms"), error, None, None)
            )
        self._steps.all[place], self._latest = step, (place, step, data)
        self._error = (error, "error") if error else None
        if response.tool_calls and not self.is_whole:
            self._steps.ask(step)
            self.call_ids += [call.id for call in response.tool_calls]
        self._note(record)
        return response.tool_calls

    def fail(self, record: JsonObject, message: str, code: str) -> None:
        """An error for a request that has no response, or for one whose response broke off."""
        if found := self._take_asked(record) if self.asked else self._latest:
            place, step, data = found
            if "at" not in data and not step.response:
                step = step._replace(duration_ms=max(time_of(record) - step.started_at, 0.0) * 1000)
            self._steps.all[place] = step._replace(error=message)
        self._error = (message, code)

    def call(self, call: ToolCall, record: JsonObject) -> None:
        step = own.restore_tool(ToolStep(call, None, time_of(record)), own_data(record))
        known = self._steps.known(call.id) if call.id and not self.is_whole else None
        if not known:
            self._steps.add_tool(step)
            self.call_ids.append(call.id)
        elif known.result is None:
            self._steps.update(step._replace(call=known.call))
        self._note(record)

    def resolve(self, call_id: str, result: str, is_error: bool, duration_ms: float) -> None:
        if step := self._steps.known(call_id):
            self._steps.update(ToolStep(step.call, result, step.started_at, step.duration_ms or duration_ms, is_error))

    def run(self) -> Run:
        steps = self._steps.all
        header = self._header
        if header and self.is_whole:
            if header.status == "completed" and (self.asked or len(steps) < self._expected):
                header = header._replace(status="lost", error="The file ends before this run does.")
            return header._replace(steps=tuple(steps), redacted=header.redacted or self._redacted)
        status: Status = "completed"
        error, error_type = self._error or (None, None)
        if self.asked:
            status, error = "lost", _NO_RESPONSE
            for place, step, _ in (entry for entries in self.asked.values() for entry in entries):
                steps[place] = step._replace(error=error)
        elif error:
            status = UNWAITED.get(error_type, "failed")
        if header:  # A block ends as its last call did, unless it raised.
            if header.status == "completed":
                header = header._replace(status=status, error=error, error_type=error_type)
            return header._replace(steps=tuple(steps), redacted=self._redacted)
        tags, trace_id, seed = self._origin
        started_at = steps[0].started_at if steps else 0.0
        duration_ms = 0.0
        for each in steps:
            duration_ms = max(duration_ms, (each.started_at - started_at) * 1000 + each.duration_ms)
        # Files made by hand share ids and times, so the answer and the file's name help to tell their runs apart.
        answer = self._latest[1].response if self._latest else None
        name = f"{tags.get('file')}/{self._number}/{started_at}/{self._last_id}/{answer.text if answer else ''}"
        head = (self.block or child_id(seed, name), "recorded", tags.get("task_type", DEFAULT_TASK_TYPE), status)
        body = (started_at, duration_ms, tuple(steps), error, error_type, None, None, None, None, None, None, None)
        return _new(Run, (*head, *body, (), (), trace_id, tags, None, self._redacted, self._captured))

    def _take_asked(self, record: JsonObject) -> tuple[int, ModelStep, JsonObject]:
        parent = record.get("parent")
        key = parent if parent in self.asked else next(reversed(self.asked))
        found = self.asked[key].pop()
        if not self.asked[key]:
            del self.asked[key]
        return found

    def _note(self, record: JsonObject) -> None:
        self._last_id = record.get("id")
        if (meta := record.get("meta")) and meta.get("redacted"):
            self._redacted = True
