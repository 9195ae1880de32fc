"""Builds a Response from a provider's JSON, whether it arrives whole or as server-sent events."""

from collections.abc import Iterator, Mapping
from typing import ClassVar

from ldai.core.errors import ProviderError
from ldai.core.messages import Message, Response, ToolCall, Usage, parse_arguments
from ldai.core.values import Json, JsonObject, from_json

WRONG_SHAPE = (AttributeError, IndexError, KeyError, TypeError, ValueError)
"""What reading JSON of another shape than expected raises."""

_MAX_ERROR_LENGTH = 1_000
_CUT = "The provider's stream ended before the answer was complete."


class ReportedError(ProviderError):
    """The provider put an error in place of an answer. `body` is its error object."""

    def __init__(self, body: Json) -> None:
        fields = body if isinstance(body, Mapping) else {}
        codes = (fields.get(name) for name in ("status_code", "code", "status"))
        message = str(fields.get("message") or body or "The provider reported an error.")
        super().__init__(message[:_MAX_ERROR_LENGTH], next((code for code in codes if type(code) is int), None))
        self.body = body


class Reply:
    """One answer, as far as it has arrived. Every method raises ProviderError for an error or for nonsense."""

    api: ClassVar[str]

    def __init__(self) -> None:
        self.model = ""
        self.stop_reason = ""
        self.usage: Usage | None = None
        self.finished = False
        self.closed = False
        self._line: list[bytes] = []
        self._data: list[bytes] = []

    def _take_whole(self, data: JsonObject) -> None:
        raise NotImplementedError

    def _take_event(self, data: JsonObject) -> str | None:
        """Take one event, and return the text that it adds to the answer."""
        raise NotImplementedError

    def _contents(self) -> tuple[str, str, list[ToolCall], Json]:
        """The text, the thinking, the tool calls, and what the provider needs back with their results."""
        raise NotImplementedError

    def read(self, body: bytes | JsonObject) -> Response:
        """Take a whole answer."""
        try:
            self._take_whole(_without_error(from_json(body) if isinstance(body, bytes) else body))
        except WRONG_SHAPE:
            raise self._nonsense() from None
        self.finished = True
        return self.response()

    def feed(self, chunk: bytes) -> Iterator[str]:
        """Take the next bytes of a stream, and yield the text that they add."""
        *lines, rest = chunk.split(b"\n")
        if lines and self._line:
            lines[0] = b"".join((*self._line, lines[0]))
            self._line.clear()
        if rest:
            self._line.append(rest)
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:])
            elif self._data and line in (b"", b"\r") and (text := self._dispatch()):
                yield text

    def end(self) -> Iterator[str]:
        """Take the end of a stream, whose last event may lack its blank line."""
        try:
            yield from self.feed(b"\n\n")
        except ReportedError:
            raise
        except ProviderError:
            raise ProviderError(_CUT) from None
        if not self.finished:
            raise ProviderError(_CUT)

    def response(self) -> Response:
        try:
            text, thinking, calls, native = self._contents()
        except WRONG_SHAPE:
            raise self._nonsense() from None
        # Several providers say "stop" after a tool call.
        reason = "tool_use" if calls and self.finished and self.stop_reason in ("", "end_turn") else self.stop_reason
        native = {self.api: native} if calls and native else None
        return Response(text, self.usage, tuple(calls), reason, str(self.model), thinking, native)

    def broken(self) -> Response | None:
        """What had arrived before an error, if anything."""
        try:
            so_far = self.response()._replace(stop_reason="error", native=None)
        except ProviderError:
            so_far = Response(usage=self.usage, stop_reason="error")
        return so_far if so_far.text or so_far.usage or so_far.tool_calls or so_far.thinking else None

    def _dispatch(self) -> str | None:
        data = b"\n".join(self._data).strip()
        self._data.clear()
        if data == b"[DONE]":
            self.finished = self.closed = True
        if self.closed or not data:
            return None
        try:
            event = from_json(data)
            try:
                text = self._take_event(event)
            finally:
                # An event that reports an error may also say what was billed.
                _without_error(event)
        except WRONG_SHAPE:
            raise self._nonsense() from None
        if text and type(text) is not str:
            raise self._nonsense()
        return text

    def _nonsense(self) -> ProviderError:
        return ProviderError(
            f'The provider\'s answer is not JSON in the format of the "{self.api}" API. Check the URL.'
        )


def _without_error(data: JsonObject) -> JsonObject:
    if error := data.get("error"):
        raise ReportedError(error)
    return data


def native_of(message: Message, api: str) -> Json:
    """What this API asked to get back with a turn. Another API's data means nothing to it."""
    return message.native.get(api) if isinstance(message.native, Mapping) else None


def count(fields: JsonObject | None, name: str) -> int:
    value = fields.get(name) if fields else None
    return int(value) if isinstance(value, int | float) and 0 < value < 2**53 else 0


def tool_call(name: Json, arguments: Json, call_id: Json) -> ToolCall:
    return ToolCall(str(name or ""), parse_arguments(arguments), str(call_id or ""))
