"""Serves requests that arrive at random, whether or not earlier ones have ended, and prints how long each took.

Usage: open_loop.py sync|async RATE SECONDS SEED. The flags, the store and the model come from the environment.
"""

import asyncio
import itertools
import json
import logging
import random
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import ldai

WARM_UP_SECONDS = 5

face, rate, seconds, seed = sys.argv[1], *map(int, sys.argv[2:])
latencies: list[float] = []
cpu_times: list[float] = []


def arrivals() -> Iterator[tuple[int, float, bool]]:
    """Each request's number, when it is due, and whether it counts. Its time runs from then, even if it starts late."""
    draw, due = random.Random(seed), (start := time.perf_counter())
    for number in itertools.count():
        if (due := due + draw.expovariate(rate)) > start + WARM_UP_SECONDS + seconds:
            return
        if counts := due > start + WARM_UP_SECONDS:
            cpu_times.append(time.process_time())
        yield number, due, counts


def invoke(client: ldai.Client | ldai.AsyncClient, number: int) -> object:
    return client.config("support-bot", {"kind": "user", "key": f"u{number}"}).invoke(f"Where is order {number}?")


def with_threads() -> ldai.Stats:
    def serve(number: int, due: float, counts: bool) -> None:
        invoke(client, number)
        if counts:
            latencies.append(time.perf_counter() - due)

    invoke(client := ldai.Client(), -1)
    with ThreadPoolExecutor(rate) as callers:
        calls = []
        for arrival in arrivals():
            time.sleep(max(0, arrival[1] - time.perf_counter()))
            calls.append(callers.submit(serve, *arrival))
    for call in calls:
        call.result()
    client.shutdown(2)
    return client.stats()


async def with_tasks() -> ldai.Stats:
    async def serve(number: int, due: float, counts: bool) -> None:
        await invoke(client, number)
        if counts:
            latencies.append(time.perf_counter() - due)

    await invoke(client := ldai.AsyncClient(), -1)
    async with asyncio.TaskGroup() as callers:
        for arrival in arrivals():
            await asyncio.sleep(arrival[1] - time.perf_counter())
            callers.create_task(serve(*arrival))
    await client.shutdown(2)
    return client.stats()


logging.getLogger("ldai").setLevel(logging.ERROR)
stats = with_threads() if face == "sync" else asyncio.run(with_tasks())
cpu = (time.process_time() - cpu_times[0]) / len(cpu_times)
print(json.dumps({"latencies": latencies, "fates": stats.shadows, "cpu": cpu}))
