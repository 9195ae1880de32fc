"""The client for asyncio and trio. Each name means what it does on `Client`."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Self, Unpack, overload

import anyio

from ldai.background.lifecycle import DEFAULT_TIMEOUT, Deadline
from ldai.background.loops import current_loop, in_thread
from ldai.client.base import BaseClient
from ldai.client.config import BaseConfig, ConfigOptions, History, Variables, check_count
from ldai.client.graph import GraphOptions, Walk
from ldai.client.results import Done, GraphResult, Leftovers, NodeDone, Outcome, Result
from ldai.client.served import AwaitedServed
from ldai.core.messages import Content
from ldai.engine import awaiting
from ldai.engine.chunks import Chunk
from ldai.engine.routing import Handlers
from ldai.flags.context import AnyContext


class AsyncConfig(BaseConfig):
    _execution = AwaitedServed

    @overload
    async def invoke(
        self, input: Content = "", variables: Variables = None, history: History = None
    ) -> Result[Any]: ...
    @overload
    async def invoke[T](
        self, input: Content = "", variables: Variables = None, history: History = None, *, output_type: type[T]
    ) -> Result[T]: ...
    @overload
    async def invoke(
        self, input: Content = "", variables: Variables = None, history: History = None, *, output_type: object
    ) -> Result[Any]: ...
    async def invoke(
        self, input: Content = "", variables: Variables = None, history: History = None, *, output_type: Any = None
    ) -> Result[Any]:
        execution = self._prepare(input, variables, history, output_type, False)
        await awaiting.invoke(execution)
        return execution.result()

    def stream(
        self, input: Content = "", variables: Variables = None, history: History = None, *, output_type: Any = None
    ) -> AsyncGenerator[Chunk | Done[Result[Any]]]:
        execution = self._prepare(input, variables, history, output_type, True)
        return awaiting.stream(execution, execution.done)


class AsyncGraph:
    def __init__(self, config: AsyncConfig, max_visits: int) -> None:
        self._config, self._max_visits = config, check_count("max_visits", max_visits, 1)

    async def invoke(self, input: Content = "", variables: Variables = None, history: History = None) -> GraphResult:
        with Walk(self._config, self._max_visits, False, (input, variables, history)) as walk:
            while node := walk.next_node():
                await awaiting.invoke(node)
        return walk.result()

    async def stream(
        self, input: Content = "", variables: Variables = None, history: History = None
    ) -> AsyncGenerator[Chunk | NodeDone | Done[GraphResult]]:
        with Walk(self._config, self._max_visits, True, (input, variables, history)) as walk:
            while node := walk.next_node():
                async with aclosing(awaiting.stream(node, walk.node_done)) as events:
                    async for event in events:
                        yield event
        yield walk.done()


class AsyncClient(BaseClient):
    """Use `async with`, or await `shutdown()`: the shadows of an async handler end with their event loop."""

    def config(self, key: str, context: AnyContext, **options: Unpack[ConfigOptions]) -> AsyncConfig:
        services = self._services
        return AsyncConfig(services, self._settings, self._functions, key, services.flags.context(context), options)

    def graph(
        self, key: str, context: AnyContext, *, max_visits: int = 1, **options: Unpack[GraphOptions]
    ) -> AsyncGraph:
        return AsyncGraph(self.config(key, context, **options), max_visits)

    async def run_shadow(self, task: object, handlers: Handlers | None = None) -> Outcome:
        return await in_thread(self._run_task, task, handlers, current_loop())

    run_judge = run_shadow

    async def flush(self, timeout: float = DEFAULT_TIMEOUT) -> bool:
        return await in_thread(self._services.drain, Deadline(timeout))

    async def shutdown(self, timeout: float = DEFAULT_TIMEOUT) -> Leftovers:
        with anyio.CancelScope(shield=True):
            left = await in_thread(self._services.close, Deadline(timeout))
        return left

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.shutdown()
