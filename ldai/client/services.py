"""The long-lived parts behind one client, and the order in which they drain and close."""

from typing import TYPE_CHECKING

from ldai.background import lifecycle
from ldai.background.lifecycle import Deadline
from ldai.client.results import Leftovers, Stats
from ldai.core.forks import on_fork
from ldai.core.log import Warnings, logger
from ldai.engine.execution import Execution
from ldai.engine.routing import Router
from ldai.flags.source import FlagSource, FlagValue
from ldai.shadows.dispatch import Dispatcher
from ldai.shadows.selection import Selector

if TYPE_CHECKING:
    from ldai.flags.local_shadows import LocalShadows
    from ldai.store.recorder import Recorder

# Shadows get this much of a deadline. The rest is for writing out what they made.
_SHADOWS_SHARE = 0.8


class Services:
    def __init__(
        self,
        flags: FlagSource,
        local: LocalShadows | None,
        selector: Selector,
        dispatcher: Dispatcher,
        router: Router,
        recorder: Recorder | None,
    ) -> None:
        self.flags, self.selector, self.dispatcher, self.recorder = flags, selector, dispatcher, recorder
        self.ledger, self.events, self.tracing = dispatcher.ledger, dispatcher.ledger.events, dispatcher.tracing
        self._local, self._router = local, router
        self.defaults: dict[str, FlagValue] = {}
        self.warnings = Warnings()
        self.is_closed = False
        self.after_fork()
        on_fork(self)
        lifecycle.register(self)

    def after_fork(self) -> None:
        self.open_streams: set[Execution] = set()

    def stats(self) -> Stats:
        pools, recorder = self.dispatcher.pools, self.recorder
        return Stats(
            shadows=self.ledger.counts["shadow"].read(),
            judges=self.ledger.counts["judge"].read(),
            skipped=self.selector.skipped.read(),
            running=sum(pool.running for pool in pools),
            queued=sum(pool.queued for pool in pools),
            stuck=sum(pool.stuck for pool in pools),
            events_queued=self.events.depth,
            events_dropped=self.events.dropped,
            store_queued=recorder.depth if recorder else 0,
            store_dropped=recorder.dropped if recorder else 0,
        )

    def drain(self, deadline: Deadline) -> bool:
        ended = self.dispatcher.drain(deadline.share(_SHADOWS_SHARE))
        return self.write_out(deadline) and ended

    def write_out(self, deadline: Deadline) -> bool:
        """Store and send what has ended. Each has a thread of its own, so neither waits on the other."""
        stored = self.recorder is None or self.recorder.drain(deadline.share(0.5))
        return self.events.flush(deadline) and (stored or not (self.recorder and self.recorder.depth))

    def close(self, deadline: Deadline) -> Leftovers:
        was_closed, self.is_closed = self.is_closed, True
        # A reader may still finish one of these. It is tracked now, since nothing can be tracked later.
        for stream in list(self.open_streams):
            stream.end("abandoned")
        cancelled = self.dispatcher.close(deadline.share(_SHADOWS_SHARE))
        # The recorder is shared with the process's other clients, and closes at exit.
        if self.recorder:
            self.recorder.drain(deadline.share(0.5))
        sent = self.events.close(deadline)
        if self._local:
            self._local.close()
        self._router.close()
        lifecycle.unregister(self)
        left = Leftovers(cancelled, not sent, self.recorder.depth if self.recorder else 0)
        if left and not was_closed:
            logger.warning("The shutdown ran out of time: %s. shutdown(timeout=...) can allow more.", _describe(left))
        return left


def _describe(left: Leftovers) -> str:
    parts = (
        left.cancelled and f"{left.cancelled} shadows or judges were cancelled",
        left.events_unsent and "some events may not have reached LaunchDarkly",
        left.runs_unstored and f"{left.runs_unstored} runs are not stored yet",
    )
    return ", and ".join(part for part in parts if isinstance(part, str))
