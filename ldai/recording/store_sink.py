"""Hands captured calls and blocks to a store's recorder."""

import importlib
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Literal

from ldai.core.errors import InputError
from ldai.core.ids import new_id
from ldai.core.run import Run
from ldai.core.values import EMPTY
from ldai.recording.calls import Call, ToolRun, end_calls_before_sinks_close
from ldai.recording.exchanges import run_of
from ldai.recording.trace_context import inherited_trace
from ldai.store.agentlog.draft import DEFAULT_TASK_TYPE

if TYPE_CHECKING:
    from ldai.store.recorder import Recorder

Target = str | PathLike[str] | Literal[True]


def recorder(store: Target = True) -> "Recorder":  # noqa: UP037  (`inspect.signature` would evaluate it)
    """The buffer before a store, by default LDAI_DB or ~/.ldai/ldai.db. It has `depth`, `dropped` and `flush()`."""
    # A program that only records to a file must not pay for the store's imports.
    return importlib.import_module("ldai.store.recorder").recorder_for(store)  # type: ignore[no-any-return]


def check_task_type(task_type: object) -> str:
    if not isinstance(task_type, str) or not task_type:
        raise InputError(f'task_type must be a name such as "review", not {task_type!r}.')
    return task_type


class StoreSink:
    """A block's own store `takes_every_call` in it. A wrapped client's takes those of the clients that share it."""

    def __init__(
        self,
        target: Target,
        task_type: str = DEFAULT_TASK_TYPE,
        tags: Mapping[str, str] = EMPTY,
        takes_every_call: bool = False,
    ) -> None:
        self.recorder = recorder(target)
        self._task_type, self._tags, self._takes_every_call = task_type, tags, takes_every_call
        self._trace_id = inherited_trace().trace_id
        end_calls_before_sinks_close()

    def add_call(self, call: Call) -> None:
        # A Client that serves this call stores it itself, and its cost must count once.
        if not call.block and call.serving is not self.recorder:
            self.recorder.add(partial(self._lone_run, call))

    def add_tool(self, tool: ToolRun) -> None:
        """A tool's run is stored with its block."""

    def end_block(self, header: Run, events: Sequence[Call | ToolRun]) -> None:
        self.recorder.add(partial(self._block_run, header, events))

    def _lone_run(self, call: Call) -> Run | None:
        header = Run(
            new_id(),
            "recorded",
            self._task_type,
            "completed",
            call.started_at,
            call.waited * 1000,
            trace_id=self._trace_id,
            tags=self._tags,
            captured=call.captured,
        )
        run = run_of(header, [call])
        return run if run.steps else None

    def _block_run(self, header: Run, events: Sequence[Call | ToolRun]) -> Run | None:
        own = [event for event in events if isinstance(event, ToolRun) or self._takes(event)]
        if events and not own:
            return None
        labels = [sink for call in own if isinstance(call, Call) for sink in call.sinks if isinstance(sink, StoreSink)]
        label = labels[0] if labels else self
        task_type, tags = header.task_type or label._task_type, {**label._tags, **header.tags}
        return run_of(header._replace(task_type=task_type, tags=tags, trace_id=self._trace_id), own)

    def _takes(self, call: Call) -> bool:
        shared = any(isinstance(sink, StoreSink) and sink.recorder is self.recorder for sink in call.sinks)
        return call.serving is not self.recorder and (shared or self._takes_every_call)
