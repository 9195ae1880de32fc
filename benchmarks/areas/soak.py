"""Ten minutes of traffic through gunicorn, Celery and uvicorn, while the flag keeps changing. It needs --full.

Each figure is a process's peak in the last two minutes, beside its peak in the third and fourth.
"""

import itertools
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.fleets import celery_worker, children_of, surroundings, use_of
from benchmarks.harness import Row
from tests.support.processes import ask, web_server
from tests.support.serving import KEY, shadowed, stored

SECONDS = 600
RATE = 10
"""Requests a second to each of the two web servers."""
CANDIDATES = ("takes-50", "takes-100", "takes-50", "babbles")
SECONDS_A_FLAG = 5


def rows(seed: int, full: bool) -> Iterator[Row]:
    if not full:
        return
    with (
        surroundings(shadowed()) as (ld, env),
        web_server("gunicorn --preload --threads 8 --bind fd://{fd} fleet_app:flask", env) as flask,
        web_server("uvicorn --no-access-log --fd {fd} fastapi_app:app", env) as fastapi,
        celery_worker("soak", 3, env) as worker,
        ThreadPoolExecutor(64) as callers,
    ):
        ask(flask, "first"), ask(fastapi, "first")
        pids = {"gunicorn": children_of(flask)[0], "Celery": children_of(worker)[0], "uvicorn": fastapi.pid}
        samples, calls, candidates, start = [], [], itertools.cycle(CANDIDATES), time.perf_counter()
        for number in range(SECONDS * RATE):
            time.sleep(max(0, start + number / RATE - time.perf_counter()))
            if number % (SECONDS_A_FLAG * RATE) == 0:
                ld.put(KEY, shadowed(next(candidates), "takes-50", instructions=f"Help, as of edit {number}."))
                samples.append({name: use_of(pid) for name, pid in pids.items()})
            calls += [callers.submit(ask, web, f"{seed}-{number}", f"Order {number}?") for web in (flask, fastapi)]
        for call in calls:
            call.result()
        for server in (flask, fastapi, worker):
            server.end()
        primaries = stored(env["LDAI_DB"])["primary completed"] - 2
    yield Row("served primaries that the store lacks", len(calls) - primaries, "runs", len(calls))
    fifth = len(samples) // 5
    for name, (field, unit) in itertools.product(pids, (("memory_mb", "MB"), ("threads", "threads"))):
        values = [getattr(sample[name], field) for sample in samples]
        late, early = max(values[-fifth:]), max(values[fifth : 2 * fifth])
        yield Row(f"{name}, minutes 9 and 10", late, unit, against="minutes 3 and 4", theirs=early)
