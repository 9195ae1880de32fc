"""The CPU that a call costs through a built-in handler, beside the SDK's own `create`; and the demo."""

import json
import random
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import anthropic
import httpx2
import openai

from benchmarks.harness import ROOT, Row, timed
from ldai.core.messages import Message, Request
from ldai.providers import wire
from ldai.providers.anthropic import AnthropicHandler
from ldai.providers.apis import api_named
from ldai.providers.openai import OpenAIHandler

_WORDS = ("order", "refund", "parcel", "politely", "check", "the", "and", "tomorrow")
_RAW = httpx2.Response
_USAGE = {"input_tokens": 90, "output_tokens": 9}
_IN_A_ROW = 5

Bodies = tuple[dict[str, Any], list[dict[str, Any]]]


def _chat(words: list[str]) -> Bodies:
    head = {"id": "1", "model": "m", "created": 1, "object": "chat.completion.chunk"}
    message = {"role": "assistant", "content": "".join(words)}
    whole = {**head, "choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}
    events = [{**head, "choices": [{"index": 0, "delta": {"content": word}}]} for word in words]
    events.append({**head, "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
    return {**whole, "usage": {"prompt_tokens": 90, "completion_tokens": 9, "total_tokens": 99}}, events


def _responses(words: list[str]) -> Bodies:
    content = [{"type": "output_text", "text": "".join(words), "annotations": []}]
    output = [{"type": "message", "role": "assistant", "content": content}]
    whole = {"id": "1", "model": "m", "status": "completed", "output": output, "usage": _USAGE}
    place = {"item_id": "1", "output_index": 0, "content_index": 0, "sequence_number": 1, "logprobs": []}
    events = [{"type": "response.output_text.delta", "delta": word, **place} for word in words]
    return whole, [*events, {"type": "response.completed", "response": whole}]


def _messages(words: list[str]) -> Bodies:
    head = {"id": "1", "model": "m", "type": "message", "role": "assistant", "usage": _USAGE}
    events = [
        {"type": "message_start", "message": {**head, "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": word}} for word in words),
        {"type": "message_stop"},
    ]
    return {**head, "content": [{"type": "text", "text": "".join(words)}], "stop_reason": "end_turn"}, events


# How each API's replies are written, its SDK's client, its handler, and the SDK's own call.
_APIS = {
    "chat": (_chat, openai.OpenAI, OpenAIHandler, lambda client: client.chat.completions.create),
    "responses": (_responses, openai.OpenAI, OpenAIHandler, lambda client: client.responses.create),
    "anthropic": (_messages, anthropic.Anthropic, AnthropicHandler, lambda client: client.messages.create),
}


def _client(kind: Any, bodies: Bodies, stream: bool) -> Any:
    """An SDK client whose transport answers from memory, an event at a time."""
    whole, events = json.dumps(bodies[0]).encode(), []
    for event in bodies[1]:
        name = f"event: {event['type']}\n" if "type" in event else ""
        events.append(f"{name}data: {json.dumps(event)}\n\n".encode())

    def answer(_: httpx2.Request) -> httpx2.Response:
        headers = {"content-type": "text/event-stream" if stream else "application/json"}
        return httpx2.Response(200, headers=headers, content=iter(events if stream else [whole]))

    transport = httpx2.Client(transport=httpx2.MockTransport(answer))
    return kind(base_url="http://127.0.0.1:9", api_key="none", http_client=transport)


def _cpu_us(calls: list[Callable[[], Any]], stream: bool, repeats: int) -> list[float]:
    """The mean of each call, which take turns."""
    totals = [0.0] * len(calls)
    for _, (number, call) in product(range(repeats), enumerate(calls)):
        start = time.process_time()
        for _ in range(_IN_A_ROW):
            answer = call()
            if stream:
                deque(answer, 0)
        totals[number] += time.process_time() - start
    return [total / repeats / _IN_A_ROW * 1e6 for total in totals]


def _beside_sdk(name: str, size: int, api: str, request: Request, words: list[str], repeats: int) -> Iterator[Row]:
    write, kind, handler, create = _APIS[api]
    client = _client(kind, write(words), request.stream)
    request, spoken = request._replace(custom={"api": api}), api_named(api, request)
    ours = partial(handler(client=client), request)
    if (list(ours())[-1] if request.stream else ours()).text != "".join(words):
        raise RuntimeError(f"the {api} handler misread its reply")
    sides = {"ldai": ours, "the SDK's create": partial(create(client), **wire.arguments(request, api))}
    if not request.stream:
        sides["its post, unread"] = partial(client.post, spoken.path, body=spoken.write(request), cast_to=_RAW)
    _cpu_us([*sides.values()], request.stream, 1)
    mine, *theirs = _cpu_us([*sides.values()], request.stream, repeats)
    for against, figure in zip(list(sides)[1:], theirs, strict=True):
        yield Row(f"{api}: {name}", mine, "µs CPU", size, against, figure)


def _demo(questions: list[str]) -> Row:
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "questions.txt").write_text("\n".join(questions))
        ran = timed([sys.executable, ROOT / "examples/demo/demo.py", "--questions", "questions.txt"], cwd=Path(name))
    if ran.code:
        raise RuntimeError(f"the demo exited {ran.code}")
    return Row("demo, with its simulated server", ran.cpu_s, "s CPU", len(questions), memory_mb=ran.memory_mb)


def rows(seed: int, full: bool) -> Iterator[Row]:
    rng = random.Random(seed)

    def words(count: int) -> list[str]:
        return [f"{word} " for word in rng.choices(_WORDS, k=count)]

    def request(turns: int, stream: bool) -> Request:
        roles = ["user", "assistant"] * turns
        messages = tuple(Message(role, "".join(words(40))) for role in roles[1 : turns + 1])
        return Request("m", messages, {"max_tokens": 300}, stream=stream)

    for api in _APIS:
        for turns in (10, 100):
            yield from _beside_sdk("a call, by turns", turns, api, request(turns, False), words(100), 80)
        for chunks in (200, 2_000):
            yield from _beside_sdk("a stream, by chunks", chunks, api, request(2, True), words(chunks), 6_000 // chunks)
    for count in (200, 2_000) if full else (20, 200):
        yield _demo([f"{''.join(words(8))}{number}?" for number in range(count)])
