"""Reads the turns of a regular trace straight from its records, several times faster than building its runs.

A trace is regular if each request is followed by its response, and no record has data of ldai's own. Anything else is
left to the full reader, which also words the errors. A test holds the two to the same results.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ldai.core.messages import Request, Response, ToolCall, Usage
from ldai.core.run import Run
from ldai.core.values import EMPTY, JsonObject
from ldai.rules.trace import Call, Stretch, Turn
from ldai.store.agentlog.draft import Draft, Origin
from ldai.store.agentlog.payloads import read_messages, read_response
from ldai.store.agentlog.records import OWN, VERSION

_new = tuple.__new__


class IrregularError(Exception):
    """The trace needs the full reader."""


class Skimmer:
    """The runs of its sessions have no steps, and a number in place of the id, which `run_id` works out on demand."""

    def __init__(self, marked: bool, tags: Mapping[str, str] = EMPTY) -> None:
        """In a `marked` trace, each `metadata` record starts a session."""
        self._marked, self._tags = marked, tags
        self._ends: list[tuple[Origin, Any, Any, str]] = []

    def run_id(self, number: str) -> str:
        """The id that the full reader gives this run."""
        origin, first_time, last_id, answer = self._ends[int(number)]
        draft = Draft(origin, int(number) + 1, EMPTY, "")
        draft.ask({"ts": first_time}, Request(""), EMPTY)
        draft.answer({"id": last_id}, {"content": answer})
        return draft.run().id

    def sessions(self, records: Iterable[JsonObject]) -> Iterator[Stretch]:
        """Raises IrregularError."""
        try:
            yield from self._sessions(iter(records))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise IrregularError from error

    def _sessions(self, records: Iterator[JsonObject]) -> Iterator[Stretch]:
        marked, ends, origin = self._marked, self._ends, Origin(self._tags, None, "")
        session: Stretch | None = None
        request: JsonObject | None = None
        index = step = 0
        run = Run("", "recorded", "", "completed", 0.0, tags=self._tags)
        blank = run[1:]
        turns: list[Turn] = []
        calls: list[Call] = []
        first_time, last_id, response, started = None, None, Response(), origin
        asked: set[str] | None = None
        abandoned: set[str] = set()
        for record in records:
            kind, payload = record["kind"], record["payload"]
            if record["version"] != VERSION or ("meta" in record and OWN in record["meta"]):
                raise IrregularError
            if kind == "chat_response" and request is not None:
                try:
                    response = _plain_response(payload)
                except (LookupError, TypeError):
                    response, _ = read_response(payload)
                last_id, model, parameters = record["id"], request["model"], request.get("params", EMPTY)
                if type(model) is not str or not isinstance(parameters, dict):
                    raise IrregularError
                turns.append(_new(Turn, (index, run, step, response, model, parameters)))
                for call in response.tool_calls:
                    calls.append(_new(Call, (index, run, step, call.name, call)))
                request, asked = None, None
                index, step = index + 1, step + 1 + len(response.tool_calls)
            elif request is not None and kind != "chunk":
                raise IrregularError
            elif kind == "chat_request":
                request, waiting = payload, response.stop_reason == "tool_use"
                if session and started is origin and (marked or _continues(payload, waiting, abandoned)):
                    continue
                if session:
                    ends.append((started, first_time, last_id, response.text))
                    if waiting:
                        abandoned.update(made.call.id for made in calls)
                    yield session
                run, turns, calls = _new(Run, (str(len(ends)),) + blank), [], []  # noqa: RUF005
                session = _new(Stretch, ([run], turns, calls))
                started, first_time, step = origin, record.get("ts"), 0
            elif kind in ("tool_call", "tool_result"):
                asked = asked or {call.id for call in response.tool_calls if call.id}
                if started is not origin or payload["tool_call_id"] not in asked:
                    raise IrregularError
                last_id = record["id"] if kind == "tool_call" else last_id
            elif kind == "metadata" and "file" not in (payload.get("tags") or ()) and (marked or not session):
                origin = Origin(self._tags, None, f"{record.get('id')}{record.get('ts')}")
            elif kind not in ("chunk", "harness_event", "blob_ref", "replay_summary"):
                raise IrregularError
        if request is not None:
            raise IrregularError
        if session:
            ends.append((started, first_time, last_id, response.text))
            yield session


def _continues(request: JsonObject, waiting: bool, abandoned: set[str]) -> bool:
    """Whether a request belongs to the latest session, which may be `waiting` for the results of its calls."""
    last = request["messages"][-1]
    if (role := last["role"]) == "tool" and not abandoned:
        return waiting
    if role == "user" and type(last["content"]) is str:
        return False
    messages = read_messages([last])
    if (role := messages[-1].role) == "user":
        return False
    # The result may be that of an earlier session, which ran at the same time.
    if role == "system" or not abandoned.isdisjoint(message.tool_call_id for message in messages):
        raise IrregularError
    return waiting


def _plain_response(payload: JsonObject) -> Response:
    """For one text, calls with parsed arguments, and no cached tokens. Raises LookupError or TypeError otherwise."""
    text, calls, counts, reason = None, [], payload["usage"], payload["stop_reason"]
    for part in payload["content"]:
        if (kind := part["type"]) == "text" and text is None:
            text = "" + part["text"]
        elif kind == "tool_use" and type(given := part["input"]) is dict and type(name := part["name"]) is str:
            calls.append(_new(ToolCall, (name, given, part["id"])))
        else:
            raise TypeError
    read, thinking = counts["input_tokens"], counts["thinking_tokens"]
    written = counts["output_tokens"] + thinking
    if len(counts) > 3 or type(reason) is not str or (read | written | thinking) < 0:
        raise TypeError
    usage = _new(Usage, (read, written, 0, 0, thinking))
    return _new(Response, (text or "", usage, calls, reason, payload["model"], "", None))
