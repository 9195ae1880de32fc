"""Prints what recording adds to a call of the real OpenAI SDK, whose transport answers at once.

Usage: recording_calls.py wrap|session|peer FOLDER TEXT_FILE CALLS
"""

import importlib
import json
import random
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from statistics import median

import httpx2
import openai


def client_for(answer: str) -> openai.OpenAI:
    choice = {"index": 0, "message": {"role": "assistant", "content": answer}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 50, "completion_tokens": 20, "total_tokens": 70}
    body = json.dumps({"id": "c", "model": "gpt-4o-mini", "choices": [choice], "usage": usage}).encode()

    def reply(_: httpx2.Request) -> httpx2.Response:
        # An unread stream, as a socket gives.
        return httpx2.Response(200, headers={"content-type": "application/json"}, stream=httpx2.ByteStream(body))

    http = httpx2.Client(transport=httpx2.MockTransport(reply))
    return openai.OpenAI(api_key="none", base_url="http://127.0.0.1:9/v1", http_client=http)


def timer(client: openai.OpenAI, call: Callable[[], object]) -> Callable[[], float]:
    """Times a call through the hook that the client has now. A recorder that is installed later is passed by."""
    send = client._client._send_single_request

    def timed_call() -> float:
        http = client._client
        http._send_single_request = send
        start = time.perf_counter()
        call()
        seconds = time.perf_counter() - start
        del http._send_single_request
        return seconds

    return timed_call


def timers(client: openai.OpenAI, prompt: str) -> list[Callable[[], float]]:
    """A whole call of the SDK, and only the HTTP exchange in it."""
    asked = {"model": "gpt-4o-mini", "messages": [{"role": "user", "content": prompt}]}
    request = client._client.build_request("POST", f"{client.base_url}chat/completions", json=asked)
    calls = (partial(client.chat.completions.create, **asked), partial(client._client.send, request))
    return [timer(client, call) for call in calls]


def added_us(recorded: Callable[[], float], plain: Callable[[], float], calls: int) -> float:
    """The median difference of pairs in random order, so that neither drift nor going first favours a side."""
    rng = random.Random(0)
    return median(recorded() - plain() if rng.random() < 0.5 else -plain() + recorded() for _ in range(calls)) * 1e6


def cpu_us(call: Callable[[], object], flush: Callable[[], object], calls: int) -> float:
    flush()
    start = time.process_time()
    for _ in range(calls):
        call()
    flush()
    return (time.process_time() - start) / calls * 1e6


def main(way: str, folder: str, text_file: str, count: str) -> None:
    text, calls = Path(text_file).read_text(), int(count)
    prompt, answer = text[: len(text) // 2], text[len(text) // 2 :]
    output = Path(folder, f"{way}-{len(text)}")
    package = importlib.import_module("shadow.sdk" if way == "peer" else "ldai")
    flush = getattr(package, "flush", lambda: None)
    # One client serves both sides, since two differ by more than what is measured.
    plain, plain_http = timers(client := client_for(answer), prompt)
    if way == "wrap":
        package.wrap(client, store=output)
    with nullcontext() if way == "wrap" else package.Session(output):
        recorded, recorded_http = timers(client, prompt)
        figures = {"sdk": added_us(recorded, plain, calls)}
        figures["cpu"] = cpu_us(recorded, flush, calls // 4) - cpu_us(plain, flush, calls // 4)
        if way != "peer":  # It does not work at this level.
            figures["http"] = added_us(recorded_http, plain_http, calls)
    flush()
    if way == "wrap":
        kept = sum(1 for _ in importlib.import_module("ldai.store.database").Store(output).runs())
    else:
        kept = output.read_text().count('"chat_response"')
    if kept != (made := calls + calls // 4 + calls * ("http" in figures)):
        sys.exit(f"{way} kept {kept} of {made} calls")
    print(json.dumps(figures))


main(*sys.argv[1:])
