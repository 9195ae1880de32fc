"""Runs tasks on a client that is made once per process, from the environment."""

import os
import threading

from ldai.client.results import Outcome
from ldai.client.synchronous import Client
from ldai.core.forks import on_fork
from ldai.core.log import logger
from ldai.engine.routing import Handlers


class _Shared:
    def __init__(self) -> None:
        self._client: Client | None = None
        self.after_fork()
        on_fork(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()

    def client(self) -> Client:
        with self._lock:
            if self._client is None or self._client.is_shut_down:
                # A task evaluates no flag, so a worker needs LaunchDarkly only to send events.
                if os.environ.get("LD_SDK_KEY") and not os.environ.get("LDAI_FLAGS"):
                    self._client = Client(ld_options={"start_wait": 0})
                else:
                    self._client = Client(sdk_key="none", ld_options={"offline": True, "send_events": False})
            return self._client


_shared = _Shared()


def run_shadow(task: object, handlers: Handlers | None = None) -> Outcome:
    """Run a task from `shadow_tasks` or `judge_tasks`. Events go to LD_SDK_KEY, and runs to LDAI_DB. Never raises."""
    try:
        client = _shared.client()
    except Exception as error:
        logger.error("A task cannot run. %s", error)
        return Outcome("failed", error=str(error))
    return client.run_shadow(task, handlers)


run_judge = run_shadow
