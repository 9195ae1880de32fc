"""Sends shadows and judges through RQ.

client = ldai.Client(queue=RQQueue(Redis()))    # where requests are served
register_worker(client)                         # in the module of `rq worker -w rq.SimpleWorker -c MODULE ldai`
"""

import os
from typing import TYPE_CHECKING, Any

from ldai.core.errors import LdaiError
from ldai.core.extras import load_extra
from ldai.core.values import JsonObject, to_json
from ldai.queues.delivery import EXPIRES_SECONDS, QUEUE_NAME, run_delivered

if TYPE_CHECKING:
    from redis import Redis
    from rq import Queue

    from ldai import Client

_client: Client | None = None


class RQQueue:
    """The value for `Client(queue=)`, from a Redis connection or an `rq.Queue`. `options` go to `enqueue_call`."""

    def __init__(self, queue: Redis | Queue, **options: Any) -> None:
        rq = load_extra("rq", "rq")
        self._queue = queue if isinstance(queue, rq.Queue) else rq.Queue(QUEUE_NAME, connection=queue)
        # A job holds the prompt, so none outlives its use. A shadow has a timeout of its own, which RQ's must not cut.
        lifetimes = {"ttl": EXPIRES_SECONDS, "failure_ttl": EXPIRES_SECONDS, "result_ttl": 0}
        self._options = {**lifetimes, "timeout": EXPIRES_SECONDS, **options}

    def send(self, task: JsonObject) -> None:
        # RQ logs the description, which by default quotes the arguments.
        description = f"ldai {task['kind']} {task['id']}"
        self._queue.enqueue_call(run, (to_json(task),), description=description, **self._options)


def register_worker(client: Client) -> None:
    """Run this worker's tasks on `client`. Without it they run on a client made from the environment."""
    global _client
    _client = client


def run(text: str) -> None:
    """The job, which RQ finds by this name."""
    # RQ sets this variable in a process that it has made for one job.
    if _client and _client._services.dispatcher.budget and "RQ_JOB_ID" in os.environ:
        raise LdaiError(
            "max_shadow_cost_per_hour cannot hold in a worker that starts a process for each job, since each would "
            "count from zero. Start the worker with --worker-class rq.SimpleWorker."
        )
    run_delivered(text, _client)
