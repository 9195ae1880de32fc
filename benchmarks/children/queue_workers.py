"""The workers of examples/servers, and the floor for them: a job that does the same by hand.

That is one call through the OpenAI SDK, one committed row, and five events delivered to LaunchDarkly.
"""

import json
import os
from functools import cache
from importlib import import_module
from typing import Any

import ldclient
from celery_worker import app as celery, client

from ldai.queues.rq import register_worker

REDIS_URL = os.environ["REDIS_URL"]
register_worker(client)


@cache
def connections() -> tuple[Any, Any, ldclient.LDClient]:
    uris = dict.fromkeys(("base_uri", "stream_uri", "events_uri"), os.environ["LD_EVENTS_URI"])
    return (
        import_module("openai").OpenAI(),
        import_module("psycopg").connect(os.environ["LDAI_DB"], autocommit=True),
        ldclient.LDClient(ldclient.Config(os.environ["LD_SDK_KEY"], **uris)),
    )


def by_hand(text: str) -> None:
    task, (model, database, events) = json.loads(text), connections()
    answer = model.chat.completions.create(model="gpt-4o-mini", messages=task["messages"])
    database.execute("INSERT INTO by_hand VALUES (%s, %s)", (text, answer.model_dump_json()))
    context = ldclient.Context.from_dict(task["context"])
    for name in ("duration:total", "generation:success", "tokens:total", "tokens:input", "tokens:output"):
        events.track(f"$ld:ai:{name}", context, {"runId": task["parent_id"], "isShadow": True}, 1)
    events.flush()
    events._event_processor._wait_until_inactive()


celery.task(name="by_hand")(by_hand)
