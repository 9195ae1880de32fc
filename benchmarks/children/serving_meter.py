"""Reads a serving case from the command line, times its calls, and prints CPU microseconds a call as JSON."""

import json
import sys
import time
from collections.abc import Awaitable, Callable
from typing import Any

import ldclient

CASE: dict[str, Any] = json.loads(sys.argv[1])
CONTEXTS = [{"kind": "user", "key": f"user-{number}", "plan": "pro"} for number in range(200)]
QUESTION, VARIABLES, HISTORY = CASE["question"], CASE["variables"], CASE["history"]
STEPS, CHUNKS = CASE["steps"], ["word "] * CASE["chunks"]


def peer_ldclient() -> ldclient.LDClient:
    """With room for every event, since one that is dropped costs nothing to send."""
    return ldclient.LDClient(ldclient.Config("sdk-test", events_max_pending=1_000_000, **CASE["ld_options"]))


def deliver(client: ldclient.LDClient) -> None:
    client._event_processor._wait_until_inactive()
    client.flush()
    client._event_processor._wait_until_inactive()


class Meter:
    """Iterating gives each call's context. Each round ends with `flush`, and the best after the first counts."""

    def __init__(self, flush: Callable[[], object]) -> None:
        self._flush = flush

    def __iter__(self) -> Any:
        calls, rate = CASE["calls"], CASE["rate"]
        caller, process = [], []
        for _ in range(CASE["rounds"]):
            contexts = [CONTEXTS[number % len(CONTEXTS)] for number in range(calls)]
            began, process_began, caller_began, paced = time.perf_counter(), time.process_time(), time.thread_time(), 0
            if rate:
                for number, context in enumerate(contexts):
                    time.sleep(max(0, began + number / rate - time.perf_counter()))
                    before = time.thread_time()
                    yield context
                    paced += time.thread_time() - before
            else:
                yield from contexts
            caller.append(paced or time.thread_time() - caller_began)
            seconds = time.perf_counter() - began
            self._flush()
            process.append(time.process_time() - process_began)
        caller_us, process_us = (min(times[1:]) / calls * 1e6 for times in (caller, process))
        print(json.dumps({"caller": caller_us, "process": process_us, "rate": calls / seconds}))


def measure(call: Callable[[Any], object], flush: Callable[[], object]) -> None:
    for context in Meter(flush):
        call(context)


async def measure_async(call: Callable[[Any], Awaitable[object]], flush: Callable[[], object]) -> None:
    for context in Meter(flush):
        await call(context)
