"""Decides what becomes of a model's tool call: it runs, is refused, or is answered from a recording."""

from collections.abc import Callable, Mapping
from time import perf_counter, time
from typing import Any

from ldai.core.errors import InputError
from ldai.core.messages import ToolCall
from ldai.core.run import ToolStep
from ldai.core.values import Json, as_text, canonical, thaw
from ldai.core.variation import Variation
from ldai.engine.routing import is_async
from ldai.telemetry.spans import RunSpans

Tools = Mapping[str, Callable[..., Any]]
Toolbox = Mapping[str, tuple[Callable[..., Any], bool]]
"""Each function, and whether it is async."""


def toolbox(tools: Tools | None) -> Toolbox:
    if not isinstance(tools or {}, Mapping) or not all(map(callable, (tools or {}).values())):
        raise InputError("tools must map each tool's name to a function.")
    return {name: (function, is_async(function)) for name, function in (tools or {}).items()}


class ToolUse:
    """One call on its way to a step. `function` is None where the answer is known without running anything."""

    __slots__ = ("_clock", "_spans", "_started_at", "arguments", "call", "function", "is_async", "span", "step")

    function: Callable[..., Any] | None
    arguments: Json
    is_async: bool

    def __init__(self, call: ToolCall, spans: RunSpans | None) -> None:
        self.call, self._spans = call, spans
        self.function = None
        self.step: ToolStep | None = None
        self.span: Any = None

    def begin(self) -> None:
        self._started_at, self._clock = time(), perf_counter()
        if self._spans:
            self.span = self._spans.start_tool(self.call)

    def returned(self, value: object, is_error: bool = False) -> None:
        duration_ms = (perf_counter() - self._clock) * 1000
        self.step = step = tuple.__new__(ToolStep, (self.call, as_text(value), self._started_at, duration_ms, is_error))
        if self._spans:
            self._spans.end_tool(self.span, step)

    def raised(self, error: Exception) -> None:
        self.returned(f"Error: {type(error).__name__}: {error}", is_error=True)

    def answer(self, text: str, is_error: bool) -> None:
        self.begin()
        self.returned(text, is_error)


def _refusal(call: ToolCall, arguments: Json, variation: Variation) -> str | None:
    schema = variation.tool_schemas.get(call.name)
    if schema is None:
        return f'Error: there is no tool "{call.name}".'
    if type(arguments) is not dict:
        return "Error: the arguments are not a JSON object."
    problem = schema.problem(arguments)
    return problem and f"Error: invalid arguments {problem}"


def prepare(use: ToolUse, variation: Variation, functions: Toolbox) -> bool:
    """Give a served call its function. False means that it is answered instead: it is unlisted, or malformed."""
    call = use.call
    # The function gets a copy, so that it cannot change the record.
    use.arguments = thaw(call.arguments)
    if refusal := _refusal(call, use.arguments, variation):
        use.answer(refusal, is_error=True)
    elif found := functions.get(call.name):
        use.function, use.is_async = found
        return True
    else:
        use.answer(f'Error: the tool "{call.name}" is not available.', is_error=True)
    return False


class Recording:
    """The results of an earlier run's tools. Equal calls get their results in order, and the last one after that."""

    def __init__(self, steps: tuple[ToolStep, ...]) -> None:
        self._results: dict[tuple[str, str], list[ToolStep]] = {}
        for step in reversed(steps):
            if step.result is not None:
                self._results.setdefault((step.call.name, canonical(step.call.arguments)), []).append(step)

    def answer(self, use: ToolUse, variation: Variation) -> bool:
        """Answer a call. False means that the earlier run never made it."""
        call = use.call
        results = self._results.get((call.name, canonical(call.arguments)))
        if not results:
            return False
        step = results.pop() if len(results) > 1 else results[0]
        # A recording may hold calls without the tools' schemas, and then there is nothing to check against.
        refusal = _refusal(call, thaw(call.arguments), variation) if variation.tools else None
        use.answer(refusal or step.result or "", bool(refusal) or step.is_error)
        return True
