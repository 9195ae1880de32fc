"""Sends shadows and judges through Celery.

client = ldai.Client(queue=CeleryQueue(app))    # where requests are served
register_worker(app, client)                    # in a module that the worker loads
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ldai.core.extras import load_extra
from ldai.core.values import JsonObject, to_json
from ldai.queues.delivery import EXPIRES_SECONDS, QUEUE_NAME, run_delivered

if TYPE_CHECKING:
    from celery import Celery

    from ldai import Client

TASK_NAME = "ldai.run"


class CeleryQueue:
    """The value for `Client(queue=)`. `options` go to Celery's `send_task`, as `queue=` and `expires=` do."""

    def __init__(self, app: Celery, **options: Any) -> None:
        self._app = app
        self._options = {"queue": QUEUE_NAME, "expires": EXPIRES_SECONDS, "ignore_result": True, **options}

    def send(self, task: JsonObject) -> None:
        # Celery's JSON turns some mappings into objects, so the task travels as text. Its logs and monitors show
        # `argsrepr` in place of the arguments, which hold the prompt.
        self._app.send_task(TASK_NAME, (to_json(task),), argsrepr=f"({task['kind']} {task['id']})", **self._options)


def register_worker(app: Celery, client: Client | None = None, *, queue: str = QUEUE_NAME, **options: Any) -> None:
    """Have the workers of `app` run tasks on `client`, or on one made from the environment.

    A worker started without `-Q` also reads `queue`. `options` go to Celery's `task`, as `acks_late=` does.
    """

    def run(text: str) -> None:
        run_delivered(text, client)

    def read_queue(instance: Any, options: Mapping[str, Any], **_: Any) -> None:
        if instance.app is app and not options.get("queues"):
            app.amqp.queues.select_add(queue)

    app.task(**{"name": TASK_NAME, "shared": False, "ignore_result": True, **options})(run)
    load_extra("celery.signals", "celery").celeryd_init.connect(read_queue, weak=False)
