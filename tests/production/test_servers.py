"""The apps of examples/servers, run as their docstrings say."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from redis import Redis

import ldai
from ldai.queues.rq import RQQueue
from tests.support.processes import SERVERS, ask, python, until, web_server
from tests.support.serving import KEY, USER, shadowed, stored, successes

QUESTION = "Where is the parcel for Ada Lovelace?"


@pytest.fixture
def env(ld, model, postgres):
    return {**ld.environment, "LDAI_DB": postgres.new_database()}


def test_preloaded_gunicorn_and_prefork_celery_follow_flags_and_report_everything_once(ld, env, redis, cli):
    env["REDIS_URL"] = redis.url
    celery = ("-m", "celery", "--app", "celery_worker", "worker", "-c", "2", "-l", "info", "--without-mingle")
    with (
        web_server("gunicorn --preload -w 2 --bind fd://{fd} flask_app:app", env) as web,
        python(*celery, env=env, cwd=SERVERS) as worker,
        ThreadPoolExecutor(4) as callers,
    ):
        answers = []

        def variations():
            answers.extend(callers.map(lambda user: ask(web, user, QUESTION), range(8)))
            return {answer["variation"] for answer in answers[-8:]}

        assert variations() == {"large"}
        ld.put(KEY, shadowed(serve="small"))
        until(lambda: variations() == {"small"})
        assert web.end() == 0
        until(lambda: stored(env["LDAI_DB"]).get("shadow completed") == len(answers), explain=lambda: worker.log)
        assert worker.end() == 0
    runs = sorted(answer["run"] for answer in answers)
    assert successes(ld) == (runs, runs)
    assert stored(env["LDAI_DB"]) == {"primary completed": len(runs), "shadow completed": len(runs)}
    report = json.loads(cli("report", "--json", "--db", env["LDAI_DB"]).out)
    assert sum(comparison["pairs"] for comparison in report["comparisons"]) == len(runs)
    assert "ldai.run" in worker.log
    for log in (web.log, worker.log):
        assert "Traceback" not in log
        assert "Lovelace" not in log


def test_uvicorn_finishes_the_shadows_in_flight_after_sigterm(ld, model, env):
    ld.put(KEY, shadowed("hangs"))
    with web_server("uvicorn --fd {fd} fastapi_app:app", env) as web:
        runs = sorted(ask(web, user)["run"] for user in range(3))
        web.send_signal(signal.SIGTERM)
        until(lambda: "Waiting for application shutdown" in web.log)
        model.release.set()
        web.wait(60)
    assert "Traceback" not in web.log
    assert stored(env["LDAI_DB"]) == {"primary completed": 3, "shadow completed": 3}
    assert successes(ld) == (runs, runs)


def test_a_frozen_function_has_nothing_left_to_send_when_it_returns(ld, model, postgres):
    env = {"LDAI_DB": postgres.new_database(), **ld.environment}
    ld.put(KEY, shadowed("takes-50"))
    with python("frozen_function.py", env=env, cwd=SERVERS, talk=True) as function:
        runs = []
        for count in (1, 2):
            function.tell({"user": "u1", "question": QUESTION})
            runs = sorted([*runs, function.read()["run"]])
            with function.stopped():
                assert stored(env["LDAI_DB"]) == {"primary completed": count, "shadow completed": count}
                assert successes(ld) == (runs, runs)


def work_off(kind, **options):
    """The log of an RQ worker that has run all that was queued, and was then killed."""
    with python("-m", "rq.cli", "worker", "--burst", "-w", kind, "-c", "rq_worker", "ldai", **options) as worker:
        # RQ's own exit sometimes waits a minute for its pub/sub thread.
        until(lambda: "done, quitting" in worker.log, explain=lambda: worker.log)
    return worker.log


@pytest.mark.parametrize("kind", ["rq.SimpleWorker", "rq.Worker"])
def test_an_rq_job_has_stored_and_tracked_its_run_before_its_process_vanishes(ld, env, redis, connect, kind):
    connection = Redis.from_url(redis.url)
    client = connect(queue=RQQueue(connection), store=env["LDAI_DB"])
    run = client.config(KEY, USER).invoke(QUESTION).run_id
    client.flush()
    log = work_off(kind, env={**env, "REDIS_URL": redis.url}, cwd=SERVERS)
    assert stored(env["LDAI_DB"]) == {"primary completed": 1, "shadow completed": 1}, log
    assert successes(ld) == ([run], [run])
    assert "Lovelace" not in log
    assert connection.keys("rq:job:*") == []


def test_a_spending_cap_holds_in_an_rq_worker_or_its_jobs_are_refused(ld, redis, connect, db, tmp_path):
    (tmp_path / "rq_worker.py").write_text(f"""
import ldai, ldai.queues.rq
REDIS_URL = {redis.url!r}
costly = lambda request: ldai.Response("Hi", ldai.Usage(10**7, 0))
ldai.queues.rq.register_worker(ldai.Client(handlers={{"*": costly}}, store={db!r}, max_shadow_cost_per_hour=1))
""")
    client, logs = connect(queue=RQQueue(Redis.from_url(redis.url))), []
    for kind in ("rq.Worker", "rq.SimpleWorker"):
        for _ in range(2):
            client.config(KEY, USER).invoke(QUESTION)
        client.flush()
        logs.append(work_off(kind, env=ld.environment, cwd=tmp_path))
    assert ["--worker-class rq.SimpleWorker" in log for log in logs] == [True, False]
    assert stored(db) == {"shadow completed": 1, "shadow over_budget": 1}


def test_the_examples_flags_file_shadows_every_request():
    with ldai.Client(flags=SERVERS / "flags.yaml", handlers={"*": lambda request: request.model}) as client:
        assert client.config(KEY, USER).invoke(QUESTION).output == "gpt-4o"
    assert client.stats().shadows["completed"] == 1
