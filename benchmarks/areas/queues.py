"""CPU for each shadow that goes through Celery or RQ: the sender's, and that of each kind of worker.

The sender's floor is the bare enqueue of a task's text. A worker's floor is a job that does the same by hand.
"""

import json
import time
from collections.abc import Callable, Iterator
from functools import partial

import psycopg
from celery import Celery
from redis import Redis
from rq import Queue

import ldai
from benchmarks.fleets import cpu_of, memory_of, surroundings
from benchmarks.harness import Row
from ldai.queues.celery import CeleryQueue
from ldai.queues.rq import RQQueue
from tests.support.launchdarkly import StandIn
from tests.support.processes import SERVERS, Process, python, until
from tests.support.serving import KEY, shadowed, successes

CELERY = "celery --app queue_workers:celery worker --without-mingle --without-gossip --without-heartbeat"
RQ = "rq.cli worker --quiet --config queue_workers ldai --worker-class"
# Name: its command, and how many shadows warm it up. The usual size is five times that.
WORKERS = {
    "Celery, 8 threads": (f"{CELERY} --pool threads --concurrency 8", 8),
    "Celery, prefork": (f"{CELERY} --concurrency 1", 8),
    "RQ, SimpleWorker": (f"{RQ} rq.SimpleWorker", 8),
    "RQ, a fork for each job": (f"{RQ} rq.Worker", 1),
}

Send = Callable[[int], object]


def measure(ld: StandIn, worker: Process, send: Send, count: int) -> tuple[float, float]:
    """The sender's and the worker's CPU for one shadow, in milliseconds."""
    done, worked, began = len(successes(ld)[1]), cpu_of(worker), time.process_time()
    # The worker is held still, or the stand-ins that answer it in this process would count as the sender.
    with worker.stopped():
        send(count)
        sending = time.process_time() - began
    until(lambda: time.sleep(0.2) or len(successes(ld)[1]) >= done + count, 300, lambda: worker.log)
    return sending / count * 1000, (cpu_of(worker) - worked) / count * 1000


def through_ldai(client: ldai.Client, seed: int, count: int) -> None:
    for number in range(count):
        client.config(KEY, {"kind": "user", "key": f"{seed}-{number}"}).invoke(f"Where is order {seed}-{number}?")
    client.flush(60)


def by_hand(enqueue: Callable[[tuple[str]], object], text: str, count: int) -> None:
    for _ in range(count):
        enqueue((text,))


def rows(seed: int, full: bool) -> Iterator[Row]:
    with surroundings(shadowed()) as (ld, env):
        with psycopg.connect(env["LDAI_DB"]) as database:
            database.execute("CREATE TABLE by_hand (task text, answer text)")
        app, jobs = Celery(broker=env["REDIS_URL"]), Queue("ldai", connection=Redis.from_url(env["REDIS_URL"]))
        brokers = {
            "Celery": (CeleryQueue(app), partial(app.send_task, "by_hand", queue="ldai", ignore_result=True)),
            "RQ": (RQQueue(jobs), partial(jobs.enqueue_call, "queue_workers.by_hand", result_ttl=0)),
        }
        for name, (command, few) in WORKERS.items():
            if few == 1 and not full:
                continue
            queue, enqueue = brokers[broker := name.partition(",")[0]]
            with (
                ldai.Client(SERVERS / "flags.yaml", handlers={"*": lambda _: "Soon."}, queue=queue) as client,
                python("-m", *command.split(), env=env, cwd=SERVERS) as worker,
            ):
                config = client.config(KEY, {"kind": "user", "key": "u1"}, skip_shadows=True)
                text = json.dumps(config.invoke("Where is my order?").shadow_tasks[0])
                sides = (partial(through_ldai, client, seed), partial(by_hand, enqueue, text))
                for send in sides:
                    measure(ld, worker, send, few)
                for count in (5 * few,) if few == 1 else (5 * few, 50 * few):
                    (sent, worked), (bare, floor) = (measure(ld, worker, send, count) for send in sides)
                    if "fork" not in name:
                        yield Row(f"{broker}, sender's CPU, with the invoke", sent, "ms", count, "bare enqueue", bare)
                    yield Row(f"{name}, worker's CPU", worked, "ms", count, "by hand", floor, memory_of(worker))
