"""Builds the steps of one run from its calls, in which each tool call appears once however many times it was seen."""

from collections.abc import Iterator, Sequence

from ldai.core.messages import Message, ToolCall
from ldai.core.run import ModelStep, Step, ToolStep


def closing_results(messages: Sequence[Message]) -> Iterator[Message]:
    """The tool results since the model last spoke, latest first."""
    for message in reversed(messages):
        if message.role == "assistant":
            return
        if message.role == "tool":
            yield message


class Steps:
    """A tool call is seen in the response that asks for it, as it runs, and in the request that carries its result."""

    __slots__ = ("_places", "all")

    def __init__(self) -> None:
        self.all: list[Step] = []
        self._places: dict[str, tuple[int, ToolStep]] = {}

    def ask(self, step: ModelStep) -> None:
        """Note the tool calls that a step's response asks for."""
        for call in step.response.tool_calls if step.response else ():
            self.add_tool(ToolStep(call, None, step.started_at + step.duration_ms / 1000))

    def add_tool(self, step: ToolStep) -> None:
        self._put(len(self.all), step)

    def known(self, call_id: str) -> ToolStep | None:
        """The latest step with this tool call id."""
        return found[1] if (found := self._places.get(call_id)) else None

    def update(self, step: ToolStep) -> None:
        self._put(self._places[step.call.id][0], step)

    def unanswered(self) -> list[ToolCall]:
        return [step.call for _, step in self._places.values() if step.result is None]

    def take_results(self, messages: Sequence[Message], at: float) -> None:
        """Answer the waiting calls from the messages of a request that is sent `at` this time."""
        for message in closing_results(messages) if self._places else ():
            if (step := self.known(message.tool_call_id)) and step.result is None:
                waited = max(at - step.started_at, 0.0) * 1000
                self.update(step._replace(result=message.text, is_error=message.is_error, duration_ms=waited))

    def _put(self, place: int, step: ToolStep) -> None:
        self.all[place : place + 1] = [step]
        self._places[step.call.id] = (place, step)
