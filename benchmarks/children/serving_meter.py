"""Reads a serving case from the command line, times its calls, and prints CPU microseconds a call as JSON."""

import json
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import ldclient
from peak_memory import peak_mb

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


def _rounds(flush: Callable[[], object]) -> Iterator[Any]:
    """Gives each call's context. Each line of input asks for a round, which ends with `flush` and a line of figures."""
    calls, rate = CASE["calls"], CASE["rate"]
    contexts = [CONTEXTS[number % len(CONTEXTS)] for number in range(calls)]
    for _ in sys.stdin:
        began, process, caller, paced = time.perf_counter(), time.process_time(), time.thread_time(), 0.0
        if rate:
            for number, context in enumerate(contexts):
                if (early := began + number / rate - time.perf_counter()) > 0:
                    time.sleep(early)
                before = time.thread_time()
                yield context
                paced += time.thread_time() - before
        else:
            yield from contexts
        caller, seconds = paced or time.thread_time() - caller, time.perf_counter() - began
        flush()
        process = time.process_time() - process
        figures = {
            "caller": caller / calls * 1e6,
            "process": process / calls * 1e6,
            "seconds": seconds,
            "memory": peak_mb(),
        }
        print(json.dumps(figures), flush=True)


def measure(call: Callable[[Any], object], flush: Callable[[], object]) -> None:
    for context in _rounds(flush):
        call(context)


async def measure_async(call: Callable[[Any], Awaitable[object]], flush: Callable[[], object]) -> None:
    for context in _rounds(flush):
        await call(context)
