import json
import threading

import pytest
from celery import Celery
from redis import Redis
from rq import Queue

import ldai
from ldai.queues import celery as through_celery, rq as through_rq
from ldai.store.database import Store
from tests.support.launchdarkly import ai_flag, ai_variation
from tests.support.processes import python, running_redis
from tests.support.serving import KEY, USER, fates, shadowed, stored


class CeleryBroker:
    def __init__(self, url):
        self.app = Celery(broker=url, set_as_current=False)
        self.queue = through_celery.CeleryQueue(self.app, retry_policy={"max_retries": 1, "interval_step": 0})

    def take(self):
        with self.app.connection_for_read() as connection, connection.SimpleQueue("ldai", no_ack=True) as queue:
            return [queue.get_nowait() for _ in range(queue.qsize())]

    def shown(self):
        """What logs and monitors show of each job, and whether it expires."""
        return [(message.headers["argsrepr"], bool(message.headers["expires"])) for message in self.take()]

    def work(self, client):
        """Run all that is queued, in this process, and give the error of each job that failed."""
        through_celery.register_worker(self.app, client)
        messages = self.take()
        results = [self.app.tasks[message.headers["task"]].apply(message.payload[0]) for message in messages]
        return [str(result.result) for result in results if result.failed()]


class RQBroker:
    def __init__(self, url):
        self.rq = Queue("ldai", connection=Redis.from_url(url, retry=None))
        self.queue = through_rq.RQQueue(self.rq)

    def shown(self):
        return [(job.description, bool(job.ttl and job.failure_ttl)) for job in self.rq.jobs]

    def work(self, client):
        through_rq.register_worker(client)
        errors = []
        for job in self.rq.jobs:
            try:
                job.perform()
            except ldai.LdaiError as error:
                errors.append(str(error))
        return errors


@pytest.fixture(params=[CeleryBroker, RQBroker])
def broker(request, redis):
    return request.param(redis.url)


def test_shadows_and_judges_run_on_the_worker_and_pair_with_their_primary(ld, broker, connect, db):
    judge = ai_variation(_ldMeta={"mode": "judge"}, evaluationMetricKey="accuracy")
    ld.put("judge", ai_flag("judge", {"judging": judge}))
    ld.put(KEY, shadowed(judgeConfiguration={"judges": [{"key": "judge", "samplingRate": 1}]}))
    served, worked = [], []

    def work(request):
        worked.append(request)
        return '{"score": 0.5, "reasoning": "Fair."}'

    client = connect(lambda request: served.append(request) or "Yes.", queue=broker.queue, store=db)
    # Celery's own JSON would read this mapping as a date.
    run = client.config(KEY, {**USER, "x": {"__type__": "date", "__value__": 1}}).invoke("Née \0 \ud800?").run_id
    client.flush()
    assert (len(served), fates(client)) == (1, {"deferred": 1})
    assert broker.work(connect(work, store=db)) == []
    assert next(request for request in worked if request.is_shadow).messages[-1].content == "Née \0 \ud800?"
    with Store(db) as store:
        children = {(child.kind, child.status) for child in store.children(run)}
    assert children == {("shadow", "completed"), ("judge", "completed")}
    assert (run, 0.5) in [(event["data"]["runId"], event["metricValue"]) for event in ld.tracked("accuracy")]


def test_a_task_delivered_twice_is_stored_once(broker, connect, db):
    client = connect(store=db)
    (task,) = client.config(KEY, USER, skip_shadows=True).invoke("Hi").shadow_tasks
    broker.queue.send(task)
    broker.queue.send(task)
    assert broker.work(client) == []
    assert stored(db) == {"primary completed": 1, "shadow completed": 1}


def test_a_job_shows_only_its_kind_and_id_and_expires(broker, connect):
    (task,) = connect().config(KEY, USER, skip_shadows=True).invoke("Hi").shadow_tasks
    broker.queue.send(task)
    ((shown, expires),) = broker.shown()
    assert (shown.strip("()").removeprefix("ldai "), expires) == (f"shadow {task['id']}", True)


def test_a_task_of_a_newer_format_fails_its_job_and_a_failed_shadow_does_not(broker, connect):
    (task,) = connect().config(KEY, USER, skip_shadows=True).invoke("Hi").shadow_tasks
    broker.queue.send(task)
    broker.queue.send({**task, "version": 2})
    worker = connect(lambda request: 1 / 0)
    (error,) = broker.work(worker)
    assert "format version 2" in error
    assert "Upgrade the worker" in error
    assert fates(worker) == {"failed": 2}


def test_a_dead_broker_is_a_counted_fate_and_sending_resumes_when_it_is_back(broker, redis, connect, db):
    client = connect(queue=broker.queue, store=db)

    def serve():
        assert client.config(KEY, USER).invoke("Hi").output == "large"
        client.flush(30)
        return fates(client)

    assert serve() == {"deferred": 1}
    redis.end()
    assert serve() == {"deferred": 1, "dropped": 1}
    with running_redis(redis.port):
        assert serve() == {"deferred": 2, "dropped": 1}
    assert stored(db) == {"primary completed": 3, "shadow pending": 2, "shadow dropped": 1}


def test_a_broker_that_hangs_delays_nobody_and_holds_a_bounded_number_of_tasks(connect):
    class Hanging:
        def send(self, task):
            assert threading.current_thread() is not threading.main_thread()
            release.wait()

    release = threading.Event()
    client = connect(queue=Hanging(), max_queued_shadows=10)
    for _ in range(100):
        assert client.config(KEY, USER).invoke("Hi").output == "large"
    dropped = fates(client)["dropped"]
    assert 80 <= dropped <= 90
    release.set()
    client.flush()
    assert fates(client) == {"dropped": dropped, "deferred": 100 - dropped}


def test_a_queue_is_used_although_it_is_empty(connect):
    class Outbox(list):
        send = list.append

    client = connect(queue=(outbox := Outbox()))
    client.config(KEY, USER).invoke("Hi")
    client.flush()
    assert (len(outbox), fates(client)) == (1, {"deferred": 1})


def test_a_worker_that_is_given_no_client_makes_one_from_the_environment(ld, model, connect, db):
    (task,) = connect().config(KEY, USER, skip_shadows=True).invoke("Hi").shadow_tasks
    script = "import os, sys, ldai.queues.rq; ldai.queues.rq.run(sys.argv[1]); os._exit(0)"
    with python("-c", script, json.dumps(task), env={**ld.environment, "LDAI_DB": db}) as worker:
        assert worker.wait(60) == 0
    assert stored(db) == {"shadow completed": 1}
