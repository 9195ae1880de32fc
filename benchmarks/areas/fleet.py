"""Two gunicorn workers and two Celery workers at full speed, with a process of each killed midway.

It fails unless the shadows that the stored primaries were sampled for equal the fates in `ldai report`.
"""

import contextlib
import http.client
import json
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from redis import Redis

from benchmarks.fleets import celery_worker, children_of, cpu_of, memory_of, surroundings
from benchmarks.harness import Row, timed
from ldai.core.shadow import bucket
from ldai.store.database import Store
from tests.support.processes import ask, until, web_server
from tests.support.serving import shadowed, successes

SAMPLED = 0.5
CALLERS = 16


def fates_in_report(db: str) -> Counter[str]:
    (comparison,) = json.loads(timed([sys.executable, "-m", "ldai", "report", "--json", "--db", db]).out)["comparisons"]
    return Counter(comparison["fates"])


def rows(seed: int, full: bool) -> Iterator[Row]:
    count = 20_000 if full else 2_000
    with (
        surroundings(shadowed("takes-10", rate=SAMPLED)) as (ld, env),
        web_server(f"gunicorn --preload -w 2 --threads {CALLERS} --bind fd://{{fd}} fleet_app:flask", env) as web,
        celery_worker("one", 2, env) as one,
        celery_worker("two", 2, env) as two,
        ThreadPoolExecutor(CALLERS) as callers,
        Store(env["LDAI_DB"]) as store,
    ):

        def call(number: int) -> str | None:
            if number == count // 2:
                for server in (web, one):
                    os.kill(children_of(server)[0], signal.SIGKILL)
            with contextlib.suppress(OSError, http.client.HTTPException):
                return ask(web, user := f"{seed}-u{number}", user)["run"]
            return None

        def serve(numbers: range) -> list[str | None]:
            return list(callers.map(call, numbers))

        # Speed is measured over a stretch after the imports and before the kill.
        answers = serve(range(first := count // 10))
        began, web_cpu, worker_cpu, done = time.perf_counter(), cpu_of(web), cpu_of(one, two), len(successes(ld)[1])
        answers += serve(range(first, count // 2))
        seconds, web_cpu, worker_cpu = time.perf_counter() - began, cpu_of(web) - web_cpu, cpu_of(one, two) - worker_cpu
        timed_requests, timed_shadows = count // 2 - first, len(successes(ld)[1]) - done
        answers += serve(range(count // 2, count))
        memory = [memory_of(web), memory_of(two)]
        web.end()
        until(lambda: not Redis.from_url(env["REDIS_URL"]).llen("ldai"), 600)
        one.end(), two.end()
        until(lambda: not next(store.runs(status="pending"), None))

        users = {run.id: run.input.content for run in store.runs(kind="primary")}
        sampled = sum(bucket("s1", user) < SAMPLED for user in users.values())
        fates = fates_in_report(env["LDAI_DB"])
        orphans = sum(run.parent_id not in users for run in store.runs(kind="shadow"))
    if sampled != fates.total():
        raise RuntimeError(f"the stored primaries were sampled for {sampled} shadows, and the report has {fates}")
    yield Row("requests a second, served", timed_requests / seconds, "/s", count)
    yield Row("gunicorn's CPU, a request", web_cpu / timed_requests * 1000, "ms", count, memory_mb=memory[0])
    yield Row("Celery's CPU, a shadow", worker_cpu / timed_shadows * 1000, "ms", count, memory_mb=memory[1])
    yield Row("requests cut off by the kill", answers.count(None), "requests")
    yield Row("answered primaries that the kill cost the store", len({*answers} - {None, *users}), "runs")
    yield Row("stored shadows whose primary it cost", orphans, "runs")
    yield Row("fates in the report", fates.total(), "shadows", against="sampled", theirs=sampled)
    for fate, number in (+fates).most_common():
        yield Row(f"  {fate}", number, "shadows")
