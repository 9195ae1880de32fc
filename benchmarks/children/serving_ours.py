"""Serves a case with ldai, through the interface that the case names."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from importlib import import_module
from typing import Any

from serving_meter import CASE, CHUNKS, HISTORY, QUESTION, STEPS, VARIABLES, measure, measure_async

import ldai
from ldai import Request, Response, ToolCall, Usage

USAGE = Usage(input=12, output=3)
TOOL_MESSAGES_END = 2 + len(HISTORY) + 2 * STEPS


class Sink:
    def send(self, task: object) -> None: ...


def answer(request: Request) -> Response:
    if len(request.messages) < TOOL_MESSAGES_END:
        return Response("", usage=USAGE, tool_calls=[ToolCall("lookup", {"order": "A1"}, "call-1")])
    return Response("Soon.", usage=USAGE)


def chunks(request: Request) -> Iterator[Any]:
    yield from CHUNKS
    yield Response(usage=USAGE)


async def answer_async(request: Request) -> Response:
    return answer(request)


async def chunks_async(request: Request) -> AsyncIterator[Any]:
    for chunk in CHUNKS:
        yield chunk
    yield Response(usage=USAGE)


def lookup(order: str) -> dict[str, str]:
    return {"order": order, "status": "shipped"}


async def lookup_async(order: str) -> dict[str, str]:
    return {"order": order, "status": "shipped"}


def arguments(handler: Any, tool: Any) -> dict[str, Any]:
    return {
        "sdk_key": "sdk-test",
        "ld_options": CASE["ld_options"],
        "handlers": {"*": handler},
        "tools": {"lookup": tool} if STEPS else None,
        "queue": Sink() if CASE["interface"] == "queue" else None,
    }


def blocking() -> None:
    client = ldai.Client(**arguments(chunks if CHUNKS else answer, lookup))

    def invoke(context: Any) -> None:
        client.config("bot", context).invoke(QUESTION, VARIABLES, HISTORY)

    def stream(context: Any) -> None:
        for _ in client.config("bot", context).stream(QUESTION, VARIABLES, HISTORY):
            pass

    measure(stream if CHUNKS else invoke, client.flush)


async def awaiting() -> None:
    client = ldai.AsyncClient(**arguments(chunks_async if CHUNKS else answer_async, lookup_async))

    async def invoke(context: Any) -> None:
        await client.config("bot", context).invoke(QUESTION, VARIABLES, HISTORY)

    async def stream(context: Any) -> None:
        async for _ in client.config("bot", context).stream(QUESTION, VARIABLES, HISTORY):
            pass

    await measure_async(stream if CHUNKS else invoke, ldai.flush)


match CASE["interface"]:
    case "asyncio":
        asyncio.run(awaiting())
    case "trio":
        import_module("trio").run(awaiting)
    case _:
        blocking()
