"""Serves requests that arrive at random, whether or not earlier ones have ended, and prints how long each took.

Usage: open_loop.py sync|async [COLLECTOR'S THRESHOLD]. Each line of input, "RATE SECONDS SEED", asks for a round.
The flags, the store and the model come from the environment.
"""

import asyncio
import gc
import itertools
import json
import logging
import random
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from peak_memory import peak_mb

import ldai

# Connections open again in this time, after the other sides' turns.
WARM_UP_SECONDS = 0.5
THREADS = 100
NUMBERS = itertools.count()


class Round:
    def __init__(self, client: ldai.Client | ldai.AsyncClient, line: str) -> None:
        self._client = client
        self._rate, self._seconds, self._seed = map(int, line.split())
        self._latencies: list[float] = []
        self._requests = 0
        self._cpu, self._began = time.process_time(), time.perf_counter()
        self._completed = client.stats().shadows["completed"]

    def arrivals(self) -> Iterator[float]:
        """When each request is due. Its time runs from then, even if it starts late."""
        draw, due = random.Random(self._seed), self._began
        while (due := due + draw.expovariate(self._rate)) < self._began + WARM_UP_SECONDS + self._seconds:
            self._requests += 1
            yield due

    def served(self, due: float) -> None:
        if due > self._began + WARM_UP_SECONDS:
            self._latencies.append(time.perf_counter() - due)

    def end(self) -> None:
        """Shadows that still wait as the last request ends did not keep up. They run before the next side's turn."""
        behind = self._client.stats().queued
        cpu = time.process_time() - self._cpu
        last = None
        while last != (last := self._client.stats()):
            time.sleep(0.3)
        figures = {
            "latencies": self._latencies,
            "requests": self._requests,
            "kept_up": last.shadows["completed"] - self._completed - behind,
            "cpu": cpu,
            "memory": peak_mb(),
        }
        print(json.dumps(figures), flush=True)


def invoke(client: ldai.Client | ldai.AsyncClient) -> object:
    number = next(NUMBERS)
    return client.config("support-bot", {"kind": "user", "key": f"u{number}"}).invoke(f"Where is order {number}?")


def with_threads() -> None:
    def serve(due: float) -> None:
        invoke(client)
        turn.served(due)

    invoke(client := ldai.Client())
    with ThreadPoolExecutor(THREADS) as callers:
        for line in sys.stdin:
            turn, calls = Round(client, line), set()
            for due in turn.arrivals():
                time.sleep(max(0, due - time.perf_counter()))
                calls.add(call := callers.submit(serve, due))
                # A call that failed stays, and raises below. The rest would only give the collector work.
                call.add_done_callback(lambda call, calls=calls: call.exception() or calls.discard(call))
            for call in calls.copy():
                call.result()
            turn.end()
    client.shutdown(0)


async def with_tasks() -> None:
    async def serve(due: float) -> None:
        await invoke(client)
        turn.served(due)

    await invoke(client := ldai.AsyncClient())
    for line in sys.stdin:
        turn = Round(client, line)
        async with asyncio.TaskGroup() as callers:
            for due in turn.arrivals():
                await asyncio.sleep(due - time.perf_counter())
                callers.create_task(serve(due))
        turn.end()
    await client.shutdown(0)


logging.getLogger("ldai").setLevel(logging.ERROR)
if threshold := sys.argv[2:]:
    gc.set_threshold(int(*threshold))
with_threads() if sys.argv[1] == "sync" else asyncio.run(with_tasks())
