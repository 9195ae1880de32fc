"""OpenTelemetry spans for a run and its steps, in the GenAI conventions."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry import context as otel_context, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from ldai.core.context import Context
from ldai.core.messages import Message, ToolCall, Usage
from ldai.core.run import ModelStep, Run, Score, ToolStep
from ldai.core.task import Task
from ldai.core.values import Json, as_text, to_json
from ldai.core.variation import Variation

_NOT_TRACING = (trace.ProxyTracerProvider, trace.NoOpTracerProvider)
_TRACEPARENT = TraceContextTextMapPropagator()
_CAPTURE_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


class Tracing:
    """Starts spans once the application has set a tracer provider, and costs next to nothing until then."""

    def __init__(self, provider: trace.TracerProvider | None = None, capture_content: bool | None = None) -> None:
        self._provider = provider
        self._tracer: trace.Tracer | None = None
        if capture_content is None:
            capture_content = os.environ.get(_CAPTURE_VARIABLE, "").lower() in ("true", "span_only", "span_and_event")
        self.capture_content = capture_content
        trace.get_tracer_provider()  # Loads a provider that the environment names.

    def tracer(self) -> trace.Tracer | None:
        if self._tracer is None:
            # The public getter reads the environment on each call while no provider is set: a tenth of an invoke.
            provider: object = self._provider or getattr(trace, "_TRACER_PROVIDER", _NOT_TRACING)
            if provider is None or isinstance(provider, _NOT_TRACING):
                return None
            self._tracer = (self._provider or trace.get_tracer_provider()).get_tracer("ldai")
        return self._tracer

    def start_run(self, task: Task, parent: trace.Span | None) -> RunSpans | None:
        tracer = self.tracer()
        return None if tracer is None else RunSpans(tracer, task, parent, self.capture_content)

    @contextmanager
    def graph(self, key: str, variation_key: str, run_id: str, context: Context) -> Iterator[trace.Span | None]:
        """The span of a graph's run. It is not made current, since the block may yield to the reader of a stream."""
        if (tracer := self.tracer()) is None:
            yield None
            return
        attributes = _identity(key, variation_key, run_id, key, context)
        span = tracer.start_span("launchdarkly.graph", attributes=attributes)
        _mark_flag(span, key, context)
        try:
            yield span
        except Exception as error:
            _fail(span, type(error).__name__)
            raise
        finally:
            span.end()


class RunSpans:
    """The root span of one run, and those of its steps. None is current except inside `active`."""

    def __init__(self, tracer: trace.Tracer, task: Task, parent: trace.Span | None, capture_content: bool) -> None:
        self._tracer, self._capture = tracer, capture_content
        variation, link = task.variation, task.shadow
        self._model = _model(variation)
        run_id = task.parent_id if link and task.parent_id else task.id
        attributes = _identity(variation.config_key, variation.key, run_id, task.graph_key, task.context)
        attributes |= {"gen_ai.operation.name": "invoke_agent", **self._model}
        if task.conversation_id:
            attributes["gen_ai.conversation.id"] = task.conversation_id
        if link:
            attributes["launchdarkly.is_shadow"] = True
            attributes["launchdarkly.shadow.request.id"] = link.shadow_request_id
            attributes["launchdarkly.shadow.primary.variation.key"] = link.primary_variation_key
        linked = trace.get_current_span(_TRACEPARENT.extract({"traceparent": task.traceparent or ""}))
        # Background work outlives the request, so it has a trace of its own that links back.
        self._root = tracer.start_span(
            "invoke_agent",
            context=otel_context.Context() if task.parent_id else trace.set_span_in_context(parent) if parent else None,
            attributes=attributes,
            links=[trace.Link(target)] if (target := linked.get_span_context()).is_valid else None,
        )
        self._parent = trace.set_span_in_context(self._root)
        self._open: set[trace.Span] = set()
        if task.context:
            _mark_flag(self._root, variation.config_key, task.context)

    @property
    def traceparent(self) -> str | None:
        carrier: dict[str, str] = {}
        _TRACEPARENT.inject(carrier, self._parent)
        return carrier.get("traceparent")

    def start_model(self) -> trace.Span:
        attributes = {"gen_ai.operation.name": "chat", **self._model}
        return self._start(f"chat {self._model['gen_ai.request.model']}", trace.SpanKind.CLIENT, attributes)

    def end_model(self, span: trace.Span, step: ModelStep, error_type: str | None) -> None:
        if response := step.response:
            span.set_attributes(_usage(response.usage))
            span.set_attribute("gen_ai.response.model", response.model or step.request.model)
            if response.stop_reason:
                span.set_attribute("gen_ai.response.finish_reasons", [response.stop_reason])
        if self._capture:
            span.set_attributes(_content(step))
        self._end(span, error_type)

    def start_tool(self, call: ToolCall) -> trace.Span:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.call.id": call.id,
        }
        return self._start(f"execute_tool {call.name}", trace.SpanKind.INTERNAL, attributes)

    def end_tool(self, span: trace.Span, step: ToolStep) -> None:
        if self._capture:
            span.set_attribute("gen_ai.tool.call.arguments", as_text(step.call.arguments))
            span.set_attribute("gen_ai.tool.call.result", step.result or "")
        self._end(span, "tool_error" if step.is_error else None)

    def end(self, run: Run, output: object) -> None:
        for span in list(self._open):
            self._end(span, None)
        root = self._root
        root.set_attributes(_usage(run.usage))
        if isinstance(output, Score):
            result = {"gen_ai.evaluation.name": output.name, "gen_ai.evaluation.score.value": output.value}
            root.add_event("gen_ai.evaluation.result", result)  # type: ignore[arg-type]
        if run.status == "abandoned":
            root.set_attribute("launchdarkly.stream.abandoned", True)
        elif run.status == "cancelled":
            root.set_attribute("launchdarkly.run.cancelled", True)
        elif run.status in ("failed", "timed_out"):
            # An error's message may quote the prompt.
            _fail(root, run.error_type or "timeout", run.error if self._capture else None)
        root.end()

    def _start(self, name: str, kind: trace.SpanKind, attributes: dict[str, Any]) -> trace.Span:
        span = self._tracer.start_span(name, self._parent, kind, attributes)
        self._open.add(span)
        return span

    def _end(self, span: trace.Span, error_type: str | None) -> None:
        try:
            self._open.remove(span)
        except KeyError:  # The run timed out, and ended it.
            return
        if error_type:
            _fail(span, error_type)
        span.end()


def active(span: trace.Span) -> Any:
    """Makes `span` current for a block, which must not yield to the reader of a stream."""
    return trace.use_span(span, record_exception=False, set_status_on_exception=False)


def _fail(span: trace.Span, error_type: str, message: str | None = None) -> None:
    span.set_attribute("error.type", error_type)
    span.set_status(trace.StatusCode.ERROR, message or error_type)


def _identity(key: str, variation_key: str, run_id: str, graph_key: str | None, context: Context | None) -> Any:
    attributes = {
        "launchdarkly.operation.type": "gen_ai",
        "launchdarkly.config.key": key,
        "launchdarkly.variation.key": variation_key,
        "launchdarkly.run.id": run_id,
    }
    if graph_key:
        attributes["launchdarkly.graph.key"] = graph_key
    if context and context.key:
        attributes |= {f"context.contextKeys.{kind}": name for kind, name in context.keys.items()}
    return attributes


def _mark_flag(span: trace.Span, key: str, context: Context) -> None:
    """LaunchDarkly finds a trace by this event."""
    attributes = {"feature_flag.key": key, "feature_flag.provider.name": "LaunchDarkly"}
    if context.key:
        attributes["feature_flag.context.id"] = context.key
        attributes["feature_flag.contextKeys"] = to_json(dict(sorted(context.keys.items())))
    if environment_id := os.environ.get("LD_ENVIRONMENT_ID"):
        attributes["feature_flag.set.id"] = environment_id
    span.add_event("feature_flag", attributes)


def _model(variation: Variation) -> dict[str, Any]:
    provider = variation.provider.lower()
    return {"gen_ai.provider.name": provider, "gen_ai.system": provider, "gen_ai.request.model": variation.model}


def _usage(usage: Usage | None) -> dict[str, int]:
    if usage is None:
        return {}
    return {
        "gen_ai.usage.input_tokens": usage.input,
        "gen_ai.usage.output_tokens": usage.output,
        "gen_ai.usage.total_tokens": usage.total,
        "gen_ai.usage.cache_read.input_tokens": usage.cached,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write,
        "gen_ai.usage.prompt_tokens": usage.input,
        "gen_ai.usage.completion_tokens": usage.output,
    }


def _content(step: ModelStep) -> dict[str, str]:
    request, response = step.request, step.response
    content: dict[str, Json] = {
        "gen_ai.system_instructions": [part for m in request.messages if m.role == "system" for part in _parts(m)],
        "gen_ai.input.messages": [{"role": m.role, "parts": _parts(m)} for m in request.messages if m.role != "system"],
        "gen_ai.tool.definitions": [
            {"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters}
            for tool in request.tools
        ],
    }
    if response:
        parts = _parts(Message("assistant", response.text, tuple(response.tool_calls)))
        content["gen_ai.output.messages"] = [
            {"role": "assistant", "parts": parts, "finish_reason": response.stop_reason}
        ]
    return {name: to_json(value) for name, value in content.items() if value}


def _parts(message: Message) -> list[Json]:
    if message.role == "tool":
        return [{"type": "tool_call_response", "id": message.tool_call_id, "response": message.text}]
    text = [{"type": "text", "content": message.text}] if message.text else []
    return text + [{"type": "tool_call", **call._asdict()} for call in message.tool_calls]
