"""What a client hands back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from ldai.client.feedback import write_token
from ldai.core.messages import Response, ToolCall, Usage, total_usage
from ldai.core.run import Run, Score, Status
from ldai.core.values import Json

TaskData = dict[str, Json]


class Result[T]:
    """A served answer. `output` is its text, or its parsed value where the answer has a schema."""

    __slots__ = ("judge_tasks", "output", "response", "run", "shadow_tasks")

    def __init__(
        self, output: T, response: Response, run: Run, shadow_tasks: list[TaskData], judge_tasks: list[TaskData]
    ) -> None:
        self.output, self.response, self.run = output, response, run
        self.shadow_tasks, self.judge_tasks = shadow_tasks, judge_tasks

    @property
    def text(self) -> str:
        return self.response.text

    @property
    def usage(self) -> Usage | None:
        """The tokens of all its model calls, or None if the handler reported none."""
        return self.run.usage

    @property
    def tool_calls(self) -> Sequence[ToolCall]:
        """The calls in the final answer. There are some only where no `tools=` were given to run them."""
        return self.response.tool_calls

    @property
    def run_id(self) -> str:
        return self.run.id

    @property
    def variation_key(self) -> str:
        return self.run.variation.key if self.run.variation else ""

    @property
    def token(self) -> str:
        """Names this run to `client.feedback`, in any process."""
        return write_token(self.run)

    def __repr__(self) -> str:
        return f"Result(output={self.output!r}, variation_key={self.variation_key!r}, run_id={self.run_id!r})"


@dataclass(frozen=True)
class GraphResult:
    """The result of each node that ran, in order. The last one's is the graph's answer."""

    run_id: str
    nodes: tuple[Result[Any], ...]

    @property
    def output(self) -> Any:
        return self.nodes[-1].output

    @property
    def path(self) -> list[str]:
        return [node.run.task_type for node in self.nodes]

    @property
    def usage(self) -> Usage | None:
        return total_usage(node.usage for node in self.nodes)


class Done[T]:
    """The last event of a stream."""

    __slots__ = ("result",)
    type: ClassVar[Literal["done"]] = "done"

    def __init__(self, result: T) -> None:
        self.result = result

    @property
    def shadow_tasks(self) -> list[TaskData]:
        return self.result.shadow_tasks if isinstance(self.result, Result) else []

    def __repr__(self) -> str:
        return f"Done({self.result!r})"


@dataclass(frozen=True)
class NodeDone:
    """In a graph's stream, the end of one node. The chunks before it were that node's."""

    result: Result[Any]
    type: ClassVar[Literal["node"]] = "node"


@dataclass(frozen=True)
class Outcome:
    """How a task ended. `status` is its fate, and `run` is None only for a task that could not be read."""

    status: Status
    output: Any = None
    error: str | None = None
    run: Run | None = None

    @property
    def usage(self) -> Usage | None:
        return self.run.usage if self.run else None

    @property
    def score(self) -> float | None:
        """A judge's score, from 0 to 1."""
        return self.output.value if isinstance(self.output, Score) else None


@dataclass(frozen=True)
class Stats:
    """Counts since this process made or inherited the client.

    `shadows` and `judges` count fates, and `skipped` counts entries that could not run. `stuck` threads are still
    inside a handler that timed out. Events are counted by the run, and the store's counts are those of its recorder.
    """

    shadows: dict[str, int]
    judges: dict[str, int]
    skipped: dict[str, int]
    running: int
    queued: int
    stuck: int
    events_queued: int
    events_dropped: int
    store_queued: int
    store_dropped: int


@dataclass(frozen=True)
class Leftovers:
    """What a shutdown had no time for. It is false when there was nothing."""

    cancelled: int = 0
    events_unsent: bool = False
    runs_unstored: int = 0

    def __bool__(self) -> bool:
        return bool(self.cancelled or self.events_unsent or self.runs_unstored)
