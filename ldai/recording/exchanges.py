"""Parses captured calls into steps and runs, in the background."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ldai.core.ids import new_id
from ldai.core.messages import Message, ToolCall
from ldai.core.run import ModelStep, Run, Status, ToolStep
from ldai.core.values import EMPTY
from ldai.providers.apis import CHAT, MESSAGES, RESPONSES
from ldai.providers.wire import read_exchange
from ldai.recording.calls import Call, ToolRun, private_in
from ldai.recording.clouds import CLOUD_PATHS, as_server_events, cloud_model
from ldai.store.agentlog.draft import UNWAITED
from ldai.store.agentlog.steps import Steps, closing_results

MODEL_PATHS = (CHAT.path, RESPONSES.path, MESSAGES.path, *CLOUD_PATHS)

# The error of a stream that merely stops, as against one in which the provider reports an error.
_CUT_OFF = read_exchange("", b"{}", 200, "text/event-stream", b"").error


class Outcome(NamedTuple):
    """`retry` counts the SDK's earlier attempts at the same call."""

    step: ModelStep
    error_type: str | None
    retry: int

    @property
    def status(self) -> Status:
        return UNWAITED.get(self.error_type, "failed") if self.error_type else "completed"


def read_call(call: Call) -> Outcome | None:
    """None for a call to some other service whose path ends as a model's does."""
    sent, answered = call.request, _by_name(call.headers) if call.status else {}
    body = b"".join(call.chunks)
    if body and b"content-encoding" in answered and not call.is_decoded:
        body = _decoded(call, body)
    path, content_type = sent.url.path, answered.get(b"content-type", b"").decode("latin-1")
    model = None
    if path.endswith(CLOUD_PATHS):
        if not (model := cloud_model(path)):
            return None
        path = MESSAGES.path
        if "amazon.eventstream" in content_type:
            content_type, body = "text/event-stream", as_server_events(body)
    asked = getattr(sent, "_content", b"")  # An upload from an iterator has none.
    request, response, error = read_exchange(path, asked, call.status or 599, content_type, body)
    if not (request.model or "x-stainless-lang" in sent.headers):
        return None
    if model:
        request = request._replace(model=model)
    error_type, is_stream = None, "event-stream" in content_type
    if error or not call.status:
        error_type, error = _cause(call, error or "", is_stream)
    first_token_ms = call.first_chunk * 1000 if call.first_chunk and is_stream else None
    step = ModelStep(request, response, call.started_at, call.waited * 1000, error, first_token_ms)
    retry = sent.headers.get("x-stainless-retry-count", "")
    return Outcome(step, error_type, int(retry) if retry.isdecimal() else 0)


def _by_name(headers: Any) -> dict[bytes, bytes]:
    """Each look-up in httpx's own mapping takes as long as making this."""
    return {name.lower(): value for name, value in headers.raw}


def _decoded(call: Call, raw: bytes) -> bytes:
    parts = []
    with contextlib.suppress(Exception):  # What was decoded before a cut is kept.
        for part in call.response_type(200, headers=call.headers, content=iter([raw])).iter_bytes():
            parts.append(part)
    return b"".join(parts)


def _cause(call: Call, error: str, is_stream: bool) -> tuple[str, str]:
    """The type and the text of the error of a call that has no whole answer."""
    if call.status >= 300:
        return f"HTTP{call.status}", error
    if call.failure:
        kind, text = call.failure
        if not issubclass(kind, Exception):
            return "Cancelled", "The call was cancelled."
        return kind.__name__, f"{kind.__name__}: {text}" if text else kind.__name__
    if not call.exhausted and (error == _CUT_OFF or not is_stream):
        return "Abandoned", "The answer was not read to its end."
    return "ProviderError", error


def asked_as(ran: ToolCall, waiting: Iterable[ToolCall]) -> ToolCall:
    """The model's request that a decorated tool's run answers, or else the run itself under a new id."""
    named = [call for call in waiting if call.name == ran.name]
    equal = (call for call in named if call.arguments == ran.arguments)
    return next(equal, named[0] if named else ran._replace(id=f"call_{new_id()}"))


def unasked(step: ToolStep, captured: bool) -> ToolStep:
    """A tool step that no recorded answer asked for. Its arguments are the program's, so they count as input."""
    return step if captured else step._replace(call=step.call._replace(arguments=EMPTY))


def run_of(header: Run, events: Sequence[Call | ToolRun]) -> Run:
    """The run of a block or of a lone call. Unless the block itself raised, it ends as its last model call did."""
    steps, last = Steps(), None
    for event in events:
        if isinstance(event, ToolRun):
            call = asked_as(event.step.call, waiting := steps.unanswered())
            if call in waiting:
                steps.update(event.step._replace(call=call))
            else:
                steps.add_tool(unasked(event.step._replace(call=call), header.captured))
            continue
        if not (outcome := read_call(event)):
            continue
        last, step = outcome, outcome.step
        for earlier in _earlier_tools(step.request.messages, step.started_at):
            if not steps.known(earlier.call.id) and not any(_is_same(earlier, other) for other in steps.all):
                steps.add_tool(unasked(earlier, header.captured))
        steps.take_results(step.request.messages, step.started_at)
        steps.all.append(step)
        steps.ask(step)
    if last and last.error_type and header.status == "completed":
        header = header._replace(status=last.status, error=last.step.error, error_type=last.error_type)
    if last and last.retry:
        header = header._replace(tags={**header.tags, "retries": str(last.retry)})
    return header._replace(steps=tuple(steps.all), private=private_in(events))


def _earlier_tools(messages: Sequence[Message], at: float) -> list[ToolStep]:
    """The tool calls whose results a request brings. When they ran, and for how long, is not known."""
    if not (results := {message.tool_call_id: message for message in closing_results(messages)}):
        return []
    asker = next((message for message in reversed(messages) if message.role == "assistant"), None)
    calls = [call for call in asker.tool_calls if call.id in results] if asker else []
    return [ToolStep(call, results[call.id].text, at, 0.0, results[call.id].is_error) for call in calls]


def _is_same(step: ToolStep, other: object) -> bool:
    return isinstance(other, ToolStep) and other.call[:2] == step.call[:2]
