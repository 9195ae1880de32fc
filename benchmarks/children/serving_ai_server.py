"""Serves a case with launchdarkly-ai-server. Its handlers render the prompt and run the tool loop themselves."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from launchdarkly_ai_server import config, create_handler, init_client, parse_template
from serving_meter import CHUNKS, HISTORY, QUESTION, STEPS, VARIABLES, deliver, measure_async, peer_ldclient


def render(variation: Any, question: str, variables: Any, history: Any) -> list[Any]:
    prompt = [{"role": m["role"], "content": parse_template(m["content"], variables)} for m in variation["messages"]]
    return [*prompt, *history, {"role": "user", "content": question}]


def model(messages: list[Any]) -> dict[str, Any]:
    usage = {"input_tokens": 12, "output_tokens": 3}
    if len(messages) < 2 + len(HISTORY) + 2 * STEPS:
        calls = [{"id": "call-1", "name": "lookup", "arguments": {"order": "A1"}}]
        return {"role": "assistant", "content": "", "tool_calls": calls, "usage": usage}
    return {"role": "assistant", "content": "Soon.", "usage": usage}


async def answer(variation: Any, question: str, tools: Any, variables: Any, history: Any) -> dict[str, Any]:
    messages, usage = render(variation, question, variables, history), {"input_tokens": 0, "output_tokens": 0}
    while True:
        reply = model(messages)
        usage["input_tokens"] += reply["usage"]["input_tokens"]
        usage["output_tokens"] += reply["usage"]["output_tokens"]
        if "tool_calls" not in reply:
            return {"output": reply["content"], "usage": usage}
        messages.append(reply)
        for call in reply["tool_calls"]:
            result = await tools[call["name"]](call["arguments"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})


async def chunks(variation: Any, question: str, tools: Any, variables: Any, history: Any) -> AsyncIterator[Any]:
    render(variation, question, variables, history)
    for chunk in CHUNKS:
        yield {"type": "chunk", "text": chunk}
    yield {"type": "done", "usage": {"input_tokens": 12, "output_tokens": 3}}


async def lookup(arguments: Any) -> dict[str, str]:
    return {"order": arguments["order"], "status": "shipped"}


async def main() -> None:
    await init_client(client=(client := peer_ldclient()))
    handler = create_handler(("OpenAI", "messages"), answer, chunks)
    bot = config(key="bot", handler=handler, tool_handlers={"lookup": lookup} if STEPS else None)

    async def invoke(context: Any) -> None:
        await bot.invoke(QUESTION, context, VARIABLES, HISTORY)

    async def stream(context: Any) -> None:
        async for _ in bot.stream(QUESTION, context, VARIABLES, HISTORY):
            pass

    await measure_async(stream if CHUNKS else invoke, partial(deliver, client))


logging.disable(logging.WARNING)  # It warns that no OpenTelemetry SDK is installed. No side has one running.
asyncio.run(main())
