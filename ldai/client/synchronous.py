"""The client for code that blocks."""

from collections.abc import Generator
from typing import Any, Self, Unpack, overload

from ldai.background.lifecycle import DEFAULT_TIMEOUT, Deadline
from ldai.background.loops import LASTING_LOOP
from ldai.client.base import BaseClient
from ldai.client.config import BaseConfig, ConfigOptions, History, Variables, check_count
from ldai.client.graph import GraphOptions, Walk
from ldai.client.results import Done, GraphResult, Leftovers, NodeDone, Outcome, Result
from ldai.core.messages import Content
from ldai.engine import blocking
from ldai.engine.chunks import Chunk
from ldai.engine.routing import Handlers
from ldai.flags.context import AnyContext


class Config(BaseConfig):
    """A config and a context. Each call evaluates the flag anew."""

    @overload
    def invoke(self, input: Content = "", variables: Variables = None, history: History = None) -> Result[Any]: ...
    @overload
    def invoke[T](
        self, input: Content = "", variables: Variables = None, history: History = None, *, output_type: type[T]
    ) -> Result[T]: ...
    @overload
    def invoke(
        self, input: Content = "", variables: Variables = None, history: History = None, *, output_type: object
    ) -> Result[Any]: ...
    def invoke(
        self, input: Content = "", variables: Variables = None, history: History = None, *, output_type: Any = None
    ) -> Result[Any]:
        """Serve one request. `output_type`, such as a pydantic model, is the schema and the type of the output."""
        execution = self._prepare(input, variables, history, output_type, False)
        blocking.invoke(execution)
        return execution.result()

    def stream(
        self, input: Content = "", variables: Variables = None, history: History = None, *, output_type: Any = None
    ) -> Generator[Chunk | Done[Result[Any]]]:
        """Serve one request as "chunk" events and then a "done". The model is called when the first is read."""
        execution = self._prepare(input, variables, history, output_type, True)
        return blocking.stream(execution, execution.done)


class Graph:
    """An agent graph and a context."""

    def __init__(self, config: Config, max_visits: int) -> None:
        self._config, self._max_visits = config, check_count("max_visits", max_visits, 1)

    def invoke(self, input: Content = "", variables: Variables = None, history: History = None) -> GraphResult:
        with Walk(self._config, self._max_visits, False, (input, variables, history)) as walk:
            while node := walk.next_node():
                blocking.invoke(node)
        return walk.result()

    def stream(
        self, input: Content = "", variables: Variables = None, history: History = None
    ) -> Generator[Chunk | NodeDone | Done[GraphResult]]:
        """Each node's "chunk" events and its "node" event, and then a "done"."""
        with Walk(self._config, self._max_visits, True, (input, variables, history)) as walk:
            while node := walk.next_node():
                yield from blocking.stream(node, walk.node_done)
        yield walk.done()


class Client(BaseClient):
    """Serves AI Configs, and runs their shadows in the background. It is safe across threads and forks."""

    def config(self, key: str, context: AnyContext, **options: Unpack[ConfigOptions]) -> Config:
        services = self._services
        return Config(services, self._settings, self._functions, key, services.flags.context(context), options)

    def graph(self, key: str, context: AnyContext, *, max_visits: int = 1, **options: Unpack[GraphOptions]) -> Graph:
        return Graph(self.config(key, context, **options), max_visits)

    def run_shadow(self, task: object, handlers: Handlers | None = None) -> Outcome:
        """Run a task from `shadow_tasks` or `judge_tasks`, with `handlers` in place of the client's. Never raises."""
        return self._run_task(task, handlers, LASTING_LOOP)

    run_judge = run_shadow

    def flush(self, timeout: float = DEFAULT_TIMEOUT) -> bool:
        """Wait for the shadows and judges in hand, and write everything out. False means that time ran out."""
        return self._services.drain(Deadline(timeout))

    def shutdown(self, timeout: float = DEFAULT_TIMEOUT) -> Leftovers:
        """Flush and stop. Later calls are still served, from the last flags, and their shadows are dropped."""
        return self._services.close(Deadline(timeout))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
