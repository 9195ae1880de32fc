"""The execution of a served request, with the shadows and judges that it sets off."""

from typing import TYPE_CHECKING, Any, Self

from ldai.background.loops import current_loop
from ldai.client.results import Done, Result, TaskData
from ldai.core.log import logger
from ldai.core.run import Run
from ldai.engine.execution import Execution
from ldai.shadows.orders import JudgeOrder, ShadowOrder

if TYPE_CHECKING:
    from ldai.client.config import BaseConfig


class Served(Execution):
    """Nothing that goes wrong with a shadow or a judge leaves this class."""

    config: BaseConfig
    _shadow_tasks: list[TaskData] | None = None
    _judge_tasks: list[TaskData] | None = None
    # Whichever thread pops from this starts the shadows.
    unstarted: list[bool] | None = None

    def result(self) -> Result[Any]:
        return Result(self.output, self.response, self.run, self._shadow_tasks or [], self._judge_tasks or [])

    def done(self) -> Done[Result[Any]]:
        return Done(self.result())

    def began(self) -> None:
        if self.request.stream:
            self.config.services.open_streams.add(self)
        if self.unstarted and not self.config.skips_shadows:
            try:
                self._start(self._plain_orders())
            except Exception:
                logger.exception("Could not start a shadow.")

    def ended(self, run: Run, error: BaseException | None) -> None:
        services = self.config.services
        services.ledger.served(run)
        if self.request.stream:
            services.open_streams.discard(self)
        if error or self.shadows or self.task.variation.judges:
            try:
                self._follow(run, error)
            except Exception:
                logger.exception("Could not start a shadow or a judge.")

    def _follow(self, run: Run, error: BaseException | None) -> None:
        config, variation = self.config, self.task.variation
        dispatcher = config.services.dispatcher
        if error:
            dispatcher.backoff.served_failed(variation.provider, error)
        if orders := self._plain_orders() + self._replay_orders(run):
            if run.status in ("abandoned", "cancelled"):
                dispatcher.give_up(orders, "cancelled", f"its primary was {run.status}")
            elif not config.skips_shadows:
                self._start(orders)
            elif run.status == "completed":
                self._shadow_tasks = dispatcher.defer(orders)
            else:
                dispatcher.give_up(orders, "dropped", "its primary raised, so no task was handed out")
        if variation.judges and run.status == "completed":
            self._judge(run)

    def _plain_orders(self) -> list[ShadowOrder]:
        """The shadows that need nothing from the primary. Only the first call gets them."""
        try:
            (self.unstarted or []).pop()
        except IndexError:
            return []
        task, traceparent = self.task, self.spans.traceparent if self.spans else None
        return [
            tuple.__new__(ShadowOrder, (task, shadow, traceparent, (), 1))
            for shadow in self.shadows
            if shadow.link.tools != "replay"
        ]

    def _replay_orders(self, run: Run) -> list[ShadowOrder]:
        if not (shadows := [shadow for shadow in self.shadows if shadow.link.tools == "replay"]):
            return []
        traceparent, results = self.spans.traceparent if self.spans else None, tuple(run.tool_steps)
        # A primary that could run no tool answers with its calls, and so do its shadows.
        max_steps = self.task.max_steps if self.functions or results else 1
        return [ShadowOrder(self.task, shadow, traceparent, results, max_steps) for shadow in shadows]

    def _judge(self, run: Run) -> None:
        config, variation = self.config, self.task.variation
        services, traceparent = config.services, self.spans.traceparent if self.spans else None
        orders = [
            JudgeOrder(
                judge,
                run,
                services.events.data(run.id, variation, run.graph_key),
                traceparent,
                config.settings.timeout_ms,
            )
            for judge in services.selector.judges(variation, config.context)
        ]
        if config.skips_judges:
            self._judge_tasks = services.dispatcher.defer(orders)
        else:
            self._start(orders)

    def _start(self, orders: list[ShadowOrder] | list[JudgeOrder]) -> None:
        if orders:
            self.config.services.dispatcher.start(orders, self.config.settings.router, self.loop)


class AwaitedServed(Served):
    """Its shadows and judges call async handlers on the loop that runs it."""

    def __enter__(self) -> Self:
        if self.shadows or self.task.variation.judges:
            try:  # noqa: SIM105  (`suppress` costs a shadowed request half a microsecond)
                self.loop = current_loop()
            except RuntimeError:  # Neither asyncio nor trio drives this call, so ldai's own loop takes its shadows.
                pass
        return super().__enter__()


class InsideShadow(Served):
    """A call that a shadow's handler makes. It is part of that shadow, and no served request."""

    def ended(self, run: Run, error: BaseException | None) -> None:
        self.config.services.open_streams.discard(self)
