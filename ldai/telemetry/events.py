"""Derives LaunchDarkly's `$ld:ai:*` events from runs, and tracks them off the caller's thread."""

import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

from ldai.background.batcher import Batcher
from ldai.background.lifecycle import Deadline
from ldai.core.context import Context
from ldai.core.graph import HANDOFF_PREFIX
from ldai.core.messages import Usage
from ldai.core.run import ModelStep, Run, ToolStep
from ldai.core.shadow import ShadowLink
from ldai.core.values import Json, JsonObject
from ldai.core.variation import Variation

_CAPACITY = 100_000
_MAX_EVENTS_A_FLUSH = 5_000


class Destination(Protocol):
    """The ldclient that events go to."""

    sends_events: bool
    max_pending_events: int

    @property
    def client(self) -> Any: ...
    @property
    def undelivered(self) -> int: ...
    def settle(self) -> None: ...
    def deliver(self) -> None: ...
    def close(self) -> None: ...


class _Event(NamedTuple):
    context: Any
    name: str
    data: JsonObject
    value: float


class _Summary(NamedTuple):
    """What a run's events need. The run itself would keep its prompts in memory while LaunchDarkly is slow."""

    context: Any
    run_id: str
    variation: Variation
    link: ShadowLink | None
    graph_key: str | None
    duration_ms: float
    succeeded: bool
    usage: Usage | None
    first_token_ms: float | None
    tools: list[str] | None


class Events:
    """A bounded buffer in front of ldclient, which it feeds no faster than ldclient can send."""

    def __init__(self, destination: Destination, always: bool = False) -> None:
        self._destination = destination
        self._enabled = always or destination.sends_events
        self._environment_id = os.environ.get("LD_ENVIRONMENT_ID")
        # ldclient drops what does not fit, and its buffer also takes evaluations and the contexts' own events.
        self._events_a_flush = max(1, min(destination.max_pending_events // 3, _MAX_EVENTS_A_FLUSH))
        self._unflushed = 0
        self._buffer: Batcher[_Summary | _Event] = Batcher("events", self._track, capacity=_CAPACITY)
        self._buffer.start()

    @property
    def dropped(self) -> int:
        """Runs and single events that found no room here, or that LaunchDarkly never took."""
        return self._buffer.dropped + self._destination.undelivered

    @property
    def depth(self) -> int:
        return self._buffer.depth

    def add_run(self, run: Run) -> None:
        link, context = run.shadow, run.context
        if not (self._enabled and context and context.key) or (link and not link.tracked):
            return
        usage = first_token_ms = tools = None
        if steps := run.steps:
            first = steps[0]
            if len(steps) == 1 and type(first) is ModelStep and first.first_token_ms is None:
                usage = first.response and first.response.usage
            else:
                usage, first_token_ms, tools = _totals(run)
        status = run.status
        succeeded = status == "completed" or status == "diverged" or (_left_early(run) and first_token_ms is not None)
        run_id = run.parent_id if link else run.id
        summary = (
            *(context.native, run_id, run.variation, link, run.graph_key),
            *(run.duration_ms, succeeded, usage, first_token_ms, tools),
        )
        self._buffer.add(tuple.__new__(_Summary, summary))

    def add(self, name: str, context: Context, data: JsonObject, value: float = 1) -> None:
        if self._enabled and context.key:
            self._buffer.add(_Event(context.native, name, data, value))

    def data(
        self, run_id: str, variation: Variation, graph_key: str | None = None, link: ShadowLink | None = None
    ) -> dict[str, Json]:
        """The data that every event of a run carries."""
        data: dict[str, Json] = {
            "runId": run_id,
            "configKey": variation.config_key,
            "variationKey": variation.key,
            "version": variation.version,
            "modelName": variation.model,
            "providerName": variation.provider,
        }
        if variation.model_key:
            data["modelKey"] = variation.model_key
        if variation.model_version is not None:
            data["modelVersion"] = variation.model_version
        if graph_key:
            data["graphKey"] = graph_key
        if self._environment_id:
            data["environmentId"] = self._environment_id
        if link:
            data["isShadow"] = True
            data["primaryVariationKey"] = link.primary_variation_key
            data["shadowRequestId"] = link.shadow_request_id
            data["ownerKind"] = link.owner_kind
            data["ownerId"] = link.owner_id
        return data

    def flush(self, deadline: Deadline) -> bool:
        return self._buffer.flush(deadline, self._destination.deliver) if self._enabled else True

    def close(self, deadline: Deadline) -> bool:
        """Flush, then close the destination. False means that time ran out."""
        return self._buffer.close(deadline, self._destination.close)

    def _track(self, items: list[_Summary | _Event]) -> None:
        client = self._destination.client
        track: Callable[[str, Any, Json, float], None] = client.track
        for item in items:
            context = item.context
            try:
                for name, data, value in self._events_of(item) if isinstance(item, _Summary) else (item[1:],):
                    track(name, context, data, value)
                    self._unflushed += 1
            except Exception as error:
                self._buffer.count_dropped(1, f"tracking failed with {type(error).__name__}")
            if self._unflushed >= self._events_a_flush:
                self._unflushed = 0
                self._destination.settle()
                client.flush()

    def _events_of(self, run: _Summary) -> Iterator[tuple[str, JsonObject, float]]:
        data = self.data(run.run_id, run.variation, run.graph_key, run.link)
        for name in run.tools or ():
            if not name.startswith(HANDOFF_PREFIX):
                yield "$ld:ai:tool_call", {**data, "toolKey": name}, 1
        yield "$ld:ai:duration:total", data, int(run.duration_ms)
        yield "$ld:ai:generation:success" if run.succeeded else "$ld:ai:generation:error", data, 1
        if run.succeeded and (usage := run.usage):
            if usage.total > 0:
                yield "$ld:ai:tokens:total", data, usage.total
            if usage.input > 0:
                yield "$ld:ai:tokens:input", data, usage.input
            if usage.output > 0:
                yield "$ld:ai:tokens:output", data, usage.output
        if run.first_token_ms is not None:
            yield "$ld:ai:tokens:ttf", data, int(run.first_token_ms)


def _left_early(run: Run) -> bool:
    """A reader who leaves a stream that had begun is no failure of the model's."""
    return run.status in ("abandoned", "cancelled")


def _totals(run: Run) -> tuple[Usage | None, float | None, list[str]]:
    """The tokens, the time to the first of them, and the tools' names, in one pass on the caller's thread."""
    tokens_in = tokens_out = 0
    first_token_ms, tools = None, []
    for step in run.steps:
        if isinstance(step, ToolStep):
            tools.append(step.call.name)
            continue
        if step.response and (usage := step.response.usage):
            tokens_in += usage.input
            tokens_out += usage.output
        if first_token_ms is None and step.first_token_ms is not None:
            first_token_ms = max(0.0, step.started_at - run.started_at) * 1000 + step.first_token_ms
    return Usage(tokens_in, tokens_out), first_token_ms, tools
