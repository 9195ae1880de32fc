"""Walks an agent graph: which node runs next, with what input, and the events of the whole."""

from collections import Counter
from contextlib import ExitStack
from time import perf_counter
from types import TracebackType
from typing import Any, Self, TypedDict

from ldai.client.config import BaseConfig, History, Variables
from ldai.client.results import Done, GraphResult, NodeDone, Result
from ldai.client.served import Served
from ldai.core.errors import ConfigError, StepLimitError
from ldai.core.graph import HANDOFF_PREFIX, Edge, Graph, parse_graph, with_handoffs
from ldai.core.ids import new_id
from ldai.core.messages import Content
from ldai.core.scope import IN_SHADOW
from ldai.core.values import Json, freeze
from ldai.core.variation import Input, read_input
from ldai.engine.routing import Handlers
from ldai.engine.tools import Tools

MAX_NODES = 100


class GraphOptions(TypedDict, total=False):
    """What `graph()` takes. Each means for every node what it means for a config."""

    handlers: Handlers | None
    tools: Tools | None
    max_steps: int
    conversation_id: str | None
    skip_judges: bool


class Walk:
    """One run of a graph. It never waits: its caller runs each execution that `next_node` gives.

    A node that has run `max_visits` times is no longer offered, so a cycle ends with an answer.
    """

    def __init__(
        self, config: BaseConfig, max_visits: int, stream: bool, given: tuple[Content, Variables, History]
    ) -> None:
        self._config, self._max_visits, self._stream = config, max_visits, stream
        self._given = read_input(*given)
        self._graph: Graph = config.services.flags.evaluate(config.key, config.context, parse_graph)[0].parsed
        self._id = new_id()
        self._visits: Counter[str] = Counter()
        self._results: list[Result[Any]] = []
        self._node: Served | None = None

    def __enter__(self) -> Self:
        config = self._config
        self._clock = perf_counter()
        self._stack = ExitStack()
        self._span = self._stack.enter_context(
            config.services.tracing.graph(config.key, self._graph.variation_key, self._id, config.context)
        )
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._track("duration:total", int((perf_counter() - self._clock) * 1000))
        if (usage := self.result().usage) and usage.total:
            self._track("total_tokens", usage.total)
        self._track("path", path=self.result().path)
        # A reader who leaves a stream is no failure of the graph's. A cancellation is one, as it is for a run.
        self._track("invocation_success" if isinstance(error, GeneratorExit | None) else "invocation_failure")
        self._stack.__exit__(kind, error, traceback)

    def next_node(self) -> Served | None:
        if self._node is None:
            return self._enter(self._graph.root, self._given)
        self._results.append(last := self._node.result())
        source = last.run.task_type
        if (target := self._choice(source, last)) is None:
            return None
        if len(self._results) >= MAX_NODES:
            raise StepLimitError(f'The graph "{self._config.key}" had not ended after {MAX_NODES} nodes.')
        try:
            node = self._enter(target, self._handed_over())
        except ConfigError:
            self._track("handoff_failure", sourceKey=source, targetKey=target)
            raise
        self._track("handoff_success", sourceKey=source, targetKey=target)
        return node

    def node_done(self) -> NodeDone:
        assert self._node
        return NodeDone(self._node.result())

    def result(self) -> GraphResult:
        return GraphResult(self._id, tuple(self._results))

    def done(self) -> Done[GraphResult]:
        return Done(self.result())

    def _open_edges(self, source: str) -> tuple[Edge, ...]:
        return tuple(edge for edge in self._graph.edges.get(source, ()) if self._visits[edge.target] < self._max_visits)

    def _is_lone(self, source: str) -> bool:
        return len(self._graph.edges.get(source, ())) == 1

    def _choice(self, source: str, last: Result[Any]) -> str | None:
        edges = self._open_edges(source)
        if self._is_lone(source):
            return edges[0].target if edges else None
        asked = next((call.name for call in last.tool_calls if call.name.startswith(HANDOFF_PREFIX)), None)
        target = next((edge.target for edge in edges if edge.name == asked), None)
        if asked and target is None:
            self._track("handoff_failure", sourceKey=source, targetKey=asked.removeprefix(HANDOFF_PREFIX))
        return target

    def _enter(self, key: str, given: Input) -> Served:
        config = self._config
        variation = config.services.flags.variation(key, config.context)
        self._visits[key] += 1
        if not self._is_lone(key) and (edges := self._open_edges(key)):
            variation = with_handoffs(variation, edges)
        self._node = config.execution_of(variation, given, self._stream, None, config.key)
        self._node.parent_span = self._span
        self._track("node", nodeKey=key, index=len(self._results))
        return self._node

    def _handed_over(self) -> Input:
        """The original request, and the last reply that said anything."""
        content, variables, _ = self._given
        if last := next((result for result in reversed(self._results) if result.text), None):
            reply = f'The agent "{last.run.task_type}" replied:\n{last.text}'
            if isinstance(content, str):
                content = f"{content}\n\n{reply}".lstrip("\n")
            else:
                content = freeze([*content, {"type": "text", "text": reply}])
        return Input(content, variables)

    def _track(self, name: str, value: float = 1, **more: Json) -> None:
        if not IN_SHADOW.get():
            key, graph, events = self._config.key, self._graph, self._config.services.events
            data = {"runId": self._id, "configKey": key, "variationKey": graph.variation_key, "version": graph.version}
            data |= {"modelName": "", "providerName": "", "graphKey": key, **more}
            events.add(f"$ld:ai:graph:{name}", self._config.context, data, value)
