"""The decisions of one run: what to ask next, what to do with an answer, and how it ended.

It never waits. `blocking` and `awaiting` do that, each in a loop of this shape:

    with execution:
        while execution.next_request():
            execution.answered(execution.ask(handler))
            run(execution.to_run)
"""

from collections.abc import Callable, Sequence
from time import perf_counter, time
from types import TracebackType
from typing import Any, Self

from ldai.background.loops import LASTING_LOOP, Loop, Visit
from ldai.core.errors import StepLimitError
from ldai.core.graph import HANDOFF_PREFIX
from ldai.core.messages import Message, Request, Response
from ldai.core.run import ModelStep, Run, Status, Step, ToolStep
from ldai.core.run_redaction import PRIVATE_CONTEXT, may_have_private
from ldai.core.scope import ON_SEND
from ldai.core.shadow import Shadow
from ldai.core.task import Task
from ldai.core.values import EMPTY
from ldai.engine.answers import read_answer, read_calls, read_output
from ldai.engine.marking import marked
from ldai.engine.routing import Route
from ldai.engine.tools import Recording, Toolbox, ToolUse, prepare
from ldai.telemetry.spans import RunSpans, Tracing

_new = tuple.__new__
_NO_RESPONSE = Response()


class Execution:
    """One task being run. It ends exactly once, whichever thread ends it, and then calls `ended`."""

    # With slots, each of these is read at the interpreter's best speed, many times in every step.
    __slots__ = (
        *("task", "request", "route", "_tracing", "functions", "output_type", "shadows", "loop"),
        *("spans", "parent_span", "model_span", "_started_at", "_clock", "_step_clock"),
        *("chunks", "reader_seconds", "_partial", "_first_token", "tool_uses", "to_run", "_recording"),
        *("_steps", "_model_calls", "_asking", "_is_private", "_outcome", "_unended", "output", "response", "run"),
    )
    run: Run

    def __init__(self, task: Task, request: Request, route: Route, tracing: Tracing) -> None:
        self.task, self.request, self.route, self._tracing = task, request, route, tracing
        self.functions: Toolbox = EMPTY
        self.output_type: Any = None
        self.shadows: tuple[Shadow, ...] = ()
        self.loop: Loop = LASTING_LOOP
        self.spans: RunSpans | None = None
        self.parent_span: Any = None
        self.model_span: Any = None
        self.chunks: list[str] | None = None
        self.reader_seconds = 0.0
        self._partial: Response | None = None
        self._first_token: float | None = None
        self.tool_uses: Sequence[ToolUse] = ()
        self.to_run: Sequence[ToolUse] = ()
        self._recording: Recording | None = None
        self._steps: list[Step] = []
        self._model_calls = 0
        self._asking = False
        self._is_private = task.context is not None and may_have_private(task.context)
        self._outcome: Status | None = None
        self._unended = [True]
        self.output: Any = None
        self.response = _NO_RESPONSE

    def began(self) -> None:
        """Called just before the first call to the handler, on the thread that makes it."""

    def ended(self, run: Run, error: BaseException | None) -> None:
        """Called once."""

    def visit(self) -> Visit:
        """A way for a thread to wait on the loop that the async handlers and tools belong to."""
        return Visit(self.loop)

    def __enter__(self) -> Self:
        self._started_at = time()
        self._clock = self._step_clock = perf_counter()
        self.spans = self._tracing.start_run(self.task, self.parent_span)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        if error is None:
            self.end(self._outcome or "completed")
        elif isinstance(error, Exception):
            self.end("failed", error)
        else:
            self.end("abandoned" if isinstance(error, GeneratorExit) else "cancelled")

    @property
    def elapsed(self) -> float:
        return perf_counter() - self._clock

    def next_request(self) -> bool:
        """Get `request` ready for the next call to the model. False means that the run is over."""
        if self.tool_uses:
            self._take_tool_results()
            if self._first_token or self.chunks or self._partial:
                self._forget_stream()
        if self._outcome:
            return False
        self._model_calls += 1
        self._asking = True
        if self.spans:
            self.model_span = self.spans.start_model()
        return True

    def ask(self, handler: Callable[[Request], Any]) -> Any:
        if self._model_calls == 1:
            self.began()
        if self._is_private:
            handler = marked(handler, PRIVATE_CONTEXT, self.task.context)
        if self.route.is_built_in:
            handler = marked(handler, ON_SEND, self._start_step_clock)
        self._step_clock = perf_counter()
        return handler(self.request)

    def _start_step_clock(self) -> None:
        self._step_clock = perf_counter()

    def streamed(self, item: object) -> str:
        """Take the first chunk of a stream, or an item that is not text. Returns the text to pass on, if any.

        Whoever reads the stream appends later chunks to `chunks`, and adds its reader's time to `reader_seconds`.
        """
        if not isinstance(item, str):
            self._partial = read_answer(item)
            return ""
        if item:
            if self.chunks is None:
                self.chunks = []
                self._first_token = perf_counter() if self.request.stream else None
            self.chunks.append(item)
        return item

    def answered(self, answer: object = None) -> str:
        """Take a whole answer, or with none the end of a stream. Returns the text that no chunk has carried."""
        response = self._so_far() if self._partial or self.chunks else read_answer(answer)
        unsent = "" if self.chunks else response.text
        if unsent and self.request.stream:
            self._first_token = perf_counter()
        if has_calls := response.tool_calls:
            response = read_calls(response, self._model_calls)
        self.response = response
        self._end_model_step(response)
        if has_calls:
            self._plan_tools(response)
        else:
            self.output = self.read(response)
            self._outcome = "completed"
        return unsent

    def read(self, response: Response) -> Any:
        """The output of a final answer."""
        variation = self.task.variation
        return response.text if variation.output_schema is None else read_output(response, variation, self.output_type)

    def end(self, status: Status, error: BaseException | None = None) -> None:
        try:
            self._unended.pop()
        except IndexError:
            return
        message = error_type = None
        if status == "timed_out":
            message = "timeout"
        elif error is not None:
            error_type = type(error).__name__
            message = _message(error) or error_type
        if self._asking:
            partial = self._so_far() if self._partial or self.chunks else None
            self._end_model_step(partial, message, message and (error_type or "timeout"))
        steps = tuple(self._steps)
        if uses := self.tool_uses:
            steps += tuple(use.step or ToolStep(use.call, None, time()) for use in uses)
        duration_ms = (perf_counter() - self._clock) * 1000
        run = self.task.as_run(status, self._started_at, duration_ms, steps, message, error_type, self.shadows)
        if self.spans:
            if traceparent := self.spans.traceparent:
                run = run._replace(trace_id=traceparent.split("-")[1])
            self.spans.end(run, self.output)
        self.run = run
        self.ended(run, error)

    def _forget_stream(self) -> None:
        self.chunks = self._partial = self._first_token = None
        self.reader_seconds = 0.0

    def _so_far(self) -> Response:
        response = self._partial or Response()
        return response if response.text else response._replace(text="".join(self.chunks or ()))

    def _end_model_step(self, response: Response | None, error: str | None = None, kind: str | None = None) -> None:
        self._asking = False
        began = self._step_clock
        waited_ms = (perf_counter() - began - self.reader_seconds) * 1000
        first_token_ms = None if self._first_token is None else (self._first_token - began) * 1000
        started_at = self._started_at + (began - self._clock)
        step = _new(ModelStep, (self.request, response, started_at, waited_ms, error, first_token_ms, None))
        self._steps.append(step)
        if self.spans:
            self.spans.end_model(self.model_span, step, kind)

    def _plan_tools(self, response: Response) -> None:
        task, calls = self.task, response.tool_calls
        self.output = response.text
        if task.graph_key and any(call.name.startswith(HANDOFF_PREFIX) for call in calls):
            calls = [call for call in calls if not call.name.startswith(HANDOFF_PREFIX)]
            self._outcome = "completed"
        elif not (self.functions or self._replays_tools()):
            self._outcome = "completed"
            return
        elif self._model_calls >= task.max_steps:
            raise StepLimitError(
                f'"{task.variation.config_key}" still asked for tools after {task.max_steps} model calls. '
                "Raise max_steps= if it needs more."
            )
        self.tool_uses = uses = [ToolUse(call, self.spans) for call in calls]
        if task.kind == "primary":
            self.to_run = [use for use in uses if prepare(use, task.variation, self.functions)]
            return
        self._recording = self._recording or Recording(task.tool_results)
        if not all([self._recording.answer(use, task.variation) for use in uses]):  # noqa: C419  (answer every one)
            self._outcome = "diverged"

    def _replays_tools(self) -> bool:
        """Where neither a function nor a recording could answer a tool call, the call itself is the run's answer."""
        task = self.task
        if task.shadow and task.kind == "shadow" and task.shadow.tools != "replay":
            return False
        return task.kind not in ("primary", "judge") and task.max_steps > 1

    def _take_tool_results(self) -> None:
        if self._outcome:
            return
        response, uses = self.response, self.tool_uses
        self.tool_uses = self.to_run = ()
        messages = [_new(Message, ("assistant", response.text, response.tool_calls, "", "", False, response.native))]
        for use in uses:
            if step := use.step:
                self._steps.append(step)
                call = step.call
                messages.append(_new(Message, ("tool", step.result, (), call.id, call.name, step.is_error, None)))
        fields: list[Any] = list(self.request)
        fields[1] += tuple(messages)
        self.request = _new(Request, fields)


def _message(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:  # The caller must get the handler's own exception, even one that cannot be printed.
        return ""
