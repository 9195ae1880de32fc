"""What `Client` and `AsyncClient` share: everything that does not wait."""

import os
from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

import ldclient
from opentelemetry.trace import TracerProvider

from ldai.background.lifecycle import Deadline
from ldai.background.loops import Loop
from ldai.client.config import check_count, check_settings
from ldai.client.feedback import Feedback, read_feedback, read_token
from ldai.client.results import Outcome, Result, Stats
from ldai.client.services import Services
from ldai.core.errors import InputError
from ldai.core.files import FilePath
from ldai.core.shadow import DEFAULT_TIMEOUT_MS
from ldai.core.task_format import read_task
from ldai.core.variation import ShadowTools
from ldai.engine.routing import Handlers, Router
from ldai.engine.tools import Tools, toolbox
from ldai.flags.context import AnyContext
from ldai.flags.source import FlagSource
from ldai.shadows.dispatch import Dispatcher, Queue
from ldai.shadows.ledger import Ledger
from ldai.shadows.orders import GivenOrder
from ldai.shadows.selection import Selector, Settings
from ldai.telemetry.events import Events
from ldai.telemetry.spans import Tracing

if TYPE_CHECKING:
    from opentelemetry.metrics import MeterProvider

    from ldai.shadows.budget import Budget
    from ldai.store.recorder import Recorder


_TASK_FLUSH_SECONDS = 15.0


class BaseClient:
    def __init__(
        self,
        flags: FilePath | None = None,
        *,
        sdk_key: str | None = None,
        ld_client: ldclient.LDClient | None = None,
        ld_options: Mapping[str, Any] | None = None,
        handlers: Handlers | None = None,
        tools: Tools | None = None,
        store: FilePath | bool | None = None,
        shadows: FilePath | None = None,
        track_local_shadows: bool = False,
        shadow_timeout_ms: float = DEFAULT_TIMEOUT_MS,
        shadow_tools: ShadowTools = "stripped",
        max_shadows: int = 32,
        max_queued_shadows: int = 1_000,
        max_shadow_cost_per_hour: float | None = None,
        prices: Mapping[str, Any] | FilePath | None = None,
        queue: Queue | None = None,
        tracer_provider: TracerProvider | None = None,
        meter_provider: "MeterProvider | None" = None,  # noqa: UP037  (`inspect.signature` would evaluate it)
        capture_content: bool | None = None,
    ) -> None:
        """Make one for the whole process. docs/reference.md describes each argument.

        Flags come from one of `flags`, `sdk_key` and `ld_client`, or else from LDAI_FLAGS or LD_SDK_KEY.
        Runs are kept only with a `store`, or LDAI_DB.
        """
        # Arguments are checked before anything connects. Parts that few clients use are imported when asked for.
        recorder = _recorder(store)
        router = Router(handlers, recorder=recorder)
        self._settings = check_settings(Settings(router, shadow_tools, shadow_timeout_ms))
        self._functions = toolbox(tools)
        workers = check_count("max_shadows", max_shadows, 1)
        queued = check_count("max_queued_shadows", max_queued_shadows, 0)
        budget = _budget(max_shadow_cost_per_hour, prices)
        if queue is not None and not callable(getattr(queue, "send", None)):
            raise InputError("queue= needs a `send(task)` method. See ldai.queues.celery and ldai.queues.rq.")
        local = None if shadows is None else import_module("ldai.flags.local_shadows").LocalShadows(shadows)
        try:
            source = FlagSource(flags, sdk_key, ld_client, ld_options)
        except BaseException:
            if local:
                local.close()
            raise
        # The application's own ldclient gets every `track`, whatever its settings: it may be a subclass or a spy.
        ledger = Ledger(Events(source, always=ld_client is not None), recorder.add if recorder else None)
        dispatcher = Dispatcher(ledger, Tracing(tracer_provider, capture_content), workers, queued, budget, queue)
        selector = Selector(source, local, track_local_shadows)
        self._services = Services(source, local, selector, dispatcher, router, recorder)
        import_module("ldai.client.metrics").observe(self._services, meter_provider)

    @property
    def is_shut_down(self) -> bool:
        return self._services.is_closed

    def stats(self) -> Stats:
        return self._services.stats()

    def feedback(self, run: Result[Any] | str, value: Feedback, context: AnyContext | None = None) -> None:
        """Track "positive", "negative" or a number, for a result or its `token`. It never waits.

        A token holds no context, so with one LaunchDarkly needs `context`.
        """
        services = self._services
        if isinstance(run, Result) and run.run.variation:
            data, whose = services.events.data(run.run_id, run.run.variation, run.run.graph_key), run.run.context
        else:
            data, whose = read_token(run), None
        if context is not None:
            whose = services.flags.context(context)
        name, amount, score = read_feedback(data["runId"], value)
        if whose and whose.key:
            services.events.add(name, whose, data, amount)
        elif services.flags.sends_events and not isinstance(run, Result):
            raise InputError("LaunchDarkly needs to know whose feedback this is. Pass a valid context=.")
        if services.recorder:
            services.recorder.add(score)

    def _run_task(self, data: object, handlers: Handlers | None, loop: Loop) -> Outcome:
        """Blocks until the task's run and events have left, since a worker may end without exit hooks."""
        services = self._services
        try:
            router = self._settings.router if handlers is None else Router(handlers, recorder=services.recorder)
            task = read_task(data)
            if task.context and task.context.key:
                task = task._replace(context=services.flags.context(task.context.attributes))
        except Exception as error:
            services.ledger.counts["shadow"].add("failed")
            services.warnings.once("A task was refused. %s", str(error))
            return Outcome("failed", error=str(error))
        timeout_ms = task.shadow.timeout_ms if task.shadow else self._settings.timeout_ms
        run, output = services.dispatcher.run(GivenOrder(task, timeout_ms), router, loop)
        services.write_out(Deadline(_TASK_FLUSH_SECONDS))
        return Outcome(run.status, output, run.error, run)


def _recorder(store: FilePath | bool | None) -> Recorder | None:
    if store is False or (store is None and not os.environ.get("LDAI_DB")):
        return None
    recorder: Recorder = import_module("ldai.store.recorder").recorder_for(store)
    return recorder


def _budget(cap: float | None, prices: Mapping[str, Any] | FilePath | None) -> Budget | None:
    if cap is None:
        if prices is not None:
            raise InputError("prices= is for max_shadow_cost_per_hour=. Commands take prices with --prices.")
        return None
    if isinstance(cap, bool) or not isinstance(cap, int | float) or not cap >= 0:
        raise InputError(f"max_shadow_cost_per_hour must be a number of USD, 0 or more, not {cap!r}.")
    budget: Budget = import_module("ldai.shadows.budget").Budget(cap, prices)
    return budget
