"""The floor of a search: its libraries, its recordings, and so many calls of its handler, each answer kept on disk.

Nothing is mixed, redacted, priced or measured.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from benchmarks.children.experiments_planted import handler
from ldai.core.messages import Message, Request, Tool

for library in ("click", "jsonschema_rs", "mystace", "rapidfuzz", "re2"):
    import_module(library)
records = [json.loads(line) for file in Path(sys.argv[1]).iterdir() for line in file.read_bytes().splitlines()]
asked = [record["payload"] for record in records if record["kind"] == "chat_request"]


def call(number: int) -> None:
    payload = asked[number % len(asked)]
    messages = tuple(Message(message["role"], message["content"]) for message in payload["messages"])
    tools = tuple(Tool(tool["name"], tool["description"], tool["input_schema"]) for tool in payload["tools"])
    request = Request(payload["model"], messages, payload["params"], tools)
    journal.write(json.dumps([payload, handler(request)]).encode())


with open("journal", "wb", buffering=0) as journal, ThreadPoolExecutor(8) as pool:
    list(pool.map(call, range(int(sys.argv[2]))))
