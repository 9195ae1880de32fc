"""Reads the turns of a regular trace straight from its records, several times faster than building its runs.

A trace is regular if each request is followed by its response, or in an exported run by its error. Anything else is
left to the full reader, which also words the errors. A test holds the two to the same results.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ldai.core.errors import InputError
from ldai.core.messages import Request, Response, ToolCall, Usage
from ldai.core.run import Run
from ldai.core.values import EMPTY, JsonObject
from ldai.rules.trace import Call, Stretch, Turn
from ldai.store.agentlog import own
from ldai.store.agentlog.draft import Draft, Origin
from ldai.store.agentlog.payloads import read_messages, read_response
from ldai.store.agentlog.records import OWN, OWN_VERSION, VERSION, own_data

_PASSED_OVER = ("chunk", "harness_event", "blob_ref", "replay_summary")
_WRONG_SHAPE = (AttributeError, LookupError, OverflowError, TypeError, ValueError, InputError)
_NO_RESPONSE = Response()
_new = tuple.__new__


class IrregularError(Exception):
    """The trace needs the full reader."""


class Skimmer:
    """The runs of its sessions have no steps, and a number in place of the id, which `run_id` works out on demand."""

    def __init__(self, marked: bool, tags: Mapping[str, str] = EMPTY) -> None:
        """In a `marked` trace, each `metadata` record starts a session."""
        self._marked, self._tags = marked, tags
        self._ends: list[tuple[JsonObject | None, Origin, Any, Any, str]] = []

    def run_id(self, number: str) -> str:
        """The id that the full reader gives this run. Raises IrregularError."""
        header, origin, first, last_id, answer = self._ends[int(number)]
        try:
            if header and (run := own.read_run(header)):
                return run.id
            draft = Draft(origin, int(number) + 1, EMPTY, "")
            draft.ask(first, Request(""), own_data(first))
            draft.answer({"id": last_id}, {"content": answer})
        except _WRONG_SHAPE as error:
            raise IrregularError from error
        return draft.run().id

    def sessions(self, records: Iterable[JsonObject]) -> Iterator[Stretch]:
        """Raises IrregularError."""
        try:
            yield from self._sessions(iter(records))
        except _WRONG_SHAPE as error:
            raise IrregularError from error

    def _sessions(self, records: Iterator[JsonObject]) -> Iterator[Stretch]:
        """`header` is the own data of the latest `metadata` record, if that starts an exported run.

        `opening` is the header of the latest session.
        """
        marked, ends, origin = self._marked, self._ends, Origin(self._tags, None, "")
        session: Stretch | None = None
        request: JsonObject | None = None
        header: JsonObject | None = None
        opening: JsonObject | None = None
        index = step = 0
        run = Run("", "recorded", "", "completed", 0.0, tags=self._tags)
        blank = run[1:]
        turns: list[Turn] = []
        calls: list[Call] = []
        first, last_id, response, started, is_own = EMPTY, None, _NO_RESPONSE, origin, False
        asked: set[str] | None = None
        abandoned: set[str] = set()
        for record in records:
            kind, payload = record["kind"], record["payload"]
            data = record["meta"].get(OWN, EMPTY) if "meta" in record else EMPTY
            if record["version"] != VERSION or "block" in data:
                raise IrregularError
            if request is not None:
                if kind == "chat_response":
                    try:
                        response = _plain_response(payload)
                    except LookupError, TypeError:
                        response, _ = read_response(payload)
                    if data and is_own:
                        response = own.restore_response(response, data)
                    last_id, model, parameters = record["id"], request["model"], request.get("params", EMPTY)
                    if type(model) is not str or not isinstance(parameters, dict):
                        raise IrregularError
                    turns.append(_new(Turn, (index, run, step, response, model, parameters)))
                    for call in response.tool_calls:
                        calls.append(_new(Call, (index, run, step, call.name, call)))
                    request, asked, index = None, None, index + 1
                    step += 1 if header else 1 + len(response.tool_calls)
                elif kind == "error" and header and payload["source"] == "llm":
                    request, step = None, step + 1
                elif kind != "chunk":
                    raise IrregularError
                continue
            if kind == "chat_request":
                request, is_own = payload, "at" in data
                if header or (session and started is origin and (marked or _continues(payload, response, abandoned))):
                    continue
                if response.stop_reason == "tool_use" and not marked:
                    abandoned.update(made.call.id for made in calls)
            elif kind == "tool_call" or kind == "tool_result":
                asked = asked or {call.id for call in response.tool_calls if call.id}
                if started is not origin or payload["tool_call_id"] not in asked:
                    raise IrregularError
                if kind == "tool_call":
                    last_id, step = record["id"], step + 1 if header else step
                continue
            elif kind == "metadata" and (marked or not session) and "marked" not in data:
                if data.get("version", OWN_VERSION) != OWN_VERSION or not (self._tags or _lacks_file(payload)):
                    raise IrregularError
                origin = _new(Origin, (self._tags, None, f"{record.get('id')}{record.get('ts')}"))
                if "run" not in data:
                    header = None
                    continue
            elif (kind in _PASSED_OVER and not data) or (kind == "error" and header):
                continue
            else:
                raise IrregularError
            # What is left starts a session.
            if session:
                ends.append((opening, started, first, last_id, response.text))
                yield session
            run, turns, calls = _new(Run, (str(len(ends)),) + blank), [], []  # noqa: RUF005
            session = _new(Stretch, ([run], turns, calls))
            opening = header = data if kind == "metadata" else None
            started, first, step, response, asked = origin, record, 0, _NO_RESPONSE, None
        if request is not None:
            raise IrregularError
        if session:
            ends.append((opening, started, first, last_id, response.text))
            yield session


def _lacks_file(metadata: JsonObject) -> bool:
    return "file" not in (metadata.get("tags") or ())


def _continues(request: JsonObject, latest: Response, abandoned: set[str]) -> bool:
    """Whether a request belongs to the latest session, which may be waiting for the results of its calls."""
    last, waiting = request["messages"][-1], latest.stop_reason == "tool_use"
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
