"""Runs a task on a background thread. Live shadows, deferred ones, judges and replays all come through here."""

import contextlib
import contextvars
import time
from typing import Any, Self

import sniffio

from ldai.background.loops import Loop, LoopEnded, Visit
from ldai.background.pool import Ending
from ldai.core.messages import Response
from ldai.core.run import Run, Status
from ldai.core.scope import IN_SHADOW
from ldai.core.task import Task
from ldai.engine import blocking
from ldai.engine.execution import Execution
from ldai.engine.judging import score_of
from ldai.engine.routing import Router
from ldai.telemetry.spans import Tracing

LOOP_ENDED = "its event loop ended first"


class TaskJob:
    """A job for a pool. Whatever happens, `ended` is called exactly once.

    The task is made on the worker's thread, so that rendering costs the submitter nothing.
    """

    __slots__ = ("_context", "_execution", "_loop", "_router", "_tracing", "_unended", "timeout")

    def __init__(self, router: Router, tracing: Tracing, loop: Loop, timeout_ms: float) -> None:
        self._router, self._tracing, self._loop = router, tracing, loop
        self.timeout = timeout_ms / 1000
        self._context = contextvars.copy_context()
        self._execution: _Background | None = None
        self._unended = [True]

    def task(self) -> Task | None:
        """The task. None means that it must not start, and that `skip` has said why."""
        raise NotImplementedError

    def unstarted(self, status: Status, error: str | None) -> Run:
        """The run of a job that ends before its task begins."""
        raise NotImplementedError

    def ended(self, run: Run, output: Any, error: BaseException | None) -> None:
        raise NotImplementedError

    def skip(self, status: Status, reason: str | None = None) -> None:
        self.finish(self.unstarted(status, reason))

    def fail(self, error: Exception) -> None:
        """End as failed, for a cause outside the handler."""
        self.finish(self.unstarted("failed", str(error))._replace(error_type=type(error).__name__), None, error)

    def run(self) -> None:
        self._context.run(self._run)

    def stop(self, ending: Ending) -> None:
        if execution := self._execution:
            execution.stop(ending)
        else:
            self.skip(ending, "timeout" if ending == "timed_out" else None)

    def finish(self, run: Run, output: Any = None, error: BaseException | None = None) -> None:
        try:
            self._unended.pop()
        except IndexError:
            return
        self._execution = None
        self.ended(run, output, error)

    def _run(self) -> None:
        IN_SHADOW.set(True)
        # The caller's event loop does not run on this thread.
        sniffio.current_async_library_cvar.set(None)
        try:
            if (task := self.task()) is None:
                return
            request = task.variation.request(task.messages, task.kind != "judge", timeout=self.timeout)
            execution = _Background(task, request, self._router.require(task.variation), self._tracing)
        except Exception as error:
            self.fail(error)
            return
        execution.job, execution.loop = self, self._loop
        with contextlib.suppress(BaseException):  # The run has it.
            blocking.invoke(execution)


class _Background(Execution):
    job: TaskJob
    _visit: Visit | None = None

    # The application's tracer runs in these two. If it raises, the job must still get its fate.
    def __enter__(self) -> Self:
        try:
            return super().__enter__()
        except Exception as error:
            self.job.fail(error)
            raise

    def end(self, status: Status, error: BaseException | None = None) -> None:
        try:
            super().end(status, error)
        except Exception as broken:
            self.job.fail(broken)
            raise

    def next_request(self) -> bool:
        if not self.job._unended:
            self.end("cancelled")
            return False
        self.job._execution = self
        return super().next_request()

    def visit(self) -> Visit:
        self._visit = super().visit()
        if not self._unended:
            self._visit.cancel()
        return self._visit

    def streamed(self, item: object) -> str:
        # Passing nothing on brings every chunk here, so that an endless stream stops with its run.
        if not self._unended:
            raise LoopEnded
        super().streamed(item)
        return ""

    def read(self, response: Response) -> Any:
        task = self.task
        # A comparison's judge answers in a form of its own, and has no one run that it scores.
        return score_of(task, response) if task.kind == "judge" and task.judged else super().read(response)

    def stop(self, ending: Ending) -> None:
        self.end(ending)
        if visit := self._visit:
            visit.cancel()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self.elapsed >= self.job.timeout:
            self.end("timed_out")
        elif isinstance(error, LoopEnded):
            self.end("cancelled", LoopEnded(LOOP_ENDED))
        elif error is not None:
            self.end("failed", error)
        else:
            super().__exit__(None, None, None)

    def ended(self, run: Run, error: BaseException | None) -> None:
        self.job.finish(run, self.output if run.status == "completed" else None, error)


class GivenTask(TaskJob):
    """A job whose task exists already."""

    __slots__ = ("given",)
    given: Task

    def task(self) -> Task | None:
        return self.given

    def unstarted(self, status: Status, error: str | None) -> Run:
        return self.given.as_run(status, time.time(), error=error)
