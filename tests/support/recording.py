"""A loopback model that speaks the three APIs, and real SDK clients for it."""

import json

import anthropic
import httpx2
import openai

import ldai
from ldai.store.database import Store
from tests.support.providers import delta, events

CHAT_USAGE = {"prompt_tokens": 1000, "completion_tokens": 15, "prompt_tokens_details": {"cached_tokens": 900}}
CLAUDE_USAGE = {"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 15}
USAGE = ldai.Usage(1000, 15, 900)


def asking(text="Hello", model="gpt-4o", **fields):
    return {"model": model, "messages": [{"role": "user", "content": text}], "max_tokens": 50, **fields}


def completion(text=None, calls=None):
    message = {"role": "assistant", "content": text, "tool_calls": calls}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    return {"id": "c", "object": "chat.completion", "model": "gpt-4o", "choices": [choice], "usage": CHAT_USAGE}


def chunk(text=None, finish=None):
    return {"id": "c", "object": "chat.completion.chunk", **delta(text, finish, role="assistant")}


def claude_message(text):
    head = {"id": "m", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5", "usage": CLAUDE_USAGE}
    return {**head, "content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}


def claude_events(text):
    start = {**claude_message(""), "content": [], "stop_reason": None, "usage": {**CLAUDE_USAGE, "output_tokens": 1}}
    return [
        {"type": "message_start", "message": start},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 15}},
        {"type": "message_stop"},
    ]


def _responses(text):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    usage = {"input_tokens": 1000, "output_tokens": 15, "input_tokens_details": {"cached_tokens": 900}}
    return {"status": "completed", "model": "gpt-4o", "output": [item], "usage": usage}


def answer(connection):
    """Says `{"n": 1}`. Given a tool, it first calls that with the user's text as the order."""
    body, text = connection.body, '{"n": 1}'
    if "/responses" in connection.path:
        reply = _responses(text)
    elif "/chat/" not in connection.path:
        stream = "".join(f"event: {event['type']}\n{events(event)}" for event in claude_events(text))
        reply = stream if body.get("stream") else claude_message(text)
    elif body.get("stream"):
        usage = [{**chunk(), "choices": [], "usage": CHAT_USAGE}] if "stream_options" in body else []
        reply = events(chunk(text[:3]), chunk(text[3:], "stop"), *usage, "[DONE]")
    elif body.get("tools") and (last := body["messages"][-1])["role"] == "user":
        function = {"name": "lookup", "arguments": json.dumps({"order": last["content"]})}
        reply = completion(calls=[{"id": f"call_{last['content']}", "type": "function", "function": function}])
    else:
        reply = completion(text)
    connection.reply(reply, **{"x-request-id": "r1"})


def stall(connection):
    """Starts an answer, and never ends it."""
    connection.begin()
    connection.write(events(chunk("Hel")))
    connection.hang()


def client_of(kind, server, **options):
    """Loading certificates would take longer than the rest of a test."""
    http = httpx2.AsyncClient if kind.__name__.startswith("Async") else httpx2.Client
    url = f"{server.url}/v1" if "OpenAI" in kind.__name__ else server.url
    options.setdefault("http_client", http(verify=False, trust_env=False))
    return kind(api_key="sk-never-stored", base_url=url, **{"max_retries": 0, **options})


def gpt(server, **options):
    return client_of(openai.OpenAI, server, **options)


def claude(server):
    return client_of(anthropic.Anthropic, server)


def stored(path):
    assert ldai.recorder(path).flush(60)
    assert ldai.recorder(path).dropped == 0
    with Store(path) as store:
        return list(store.runs()) if store.exists() else []


@ldai.tool
def lookup(order):
    return {"order": order, "status": "sent"}


TOOLS = [{"type": "function", "function": {"name": "lookup", "parameters": {"type": "object"}}}]


def after_tool(order, message, tool=lookup):
    """The request that follows a model's call of the tool."""
    (call,) = message.tool_calls
    result = json.dumps(tool(**json.loads(call.function.arguments)))
    turns = [message, {"role": "tool", "tool_call_id": call.id, "content": result}]
    return asking(messages=[{"role": "user", "content": order}, *turns], tools=TOOLS)


def agent(client, order="A7", tool=lookup):
    first = client.chat.completions.create(**asking(order, tools=TOOLS))
    client.chat.completions.create(**after_tool(order, first.choices[0].message, tool))


def shape(run):
    """Each step as "model", or as the order that its tool was given."""
    return [step.call.arguments.get("order") if isinstance(step, ldai.ToolStep) else "model" for step in run.steps]


def program(server, body):
    """Source with `ask(text)`, which calls the model through httpx2 as the SDKs do, and loads in far less time."""
    return f"""
import os, sys, time, httpx2{", ldai" if "ldai." in body else ""}
URL = "{server.url}/v1"
def ask(text="Hello"):
    with httpx2.Client(verify=False, trust_env=False) as http:
        http.post(URL + "/chat/completions", json=dict(model="m", messages=[dict(role="user", content=text)]))
{body}"""
