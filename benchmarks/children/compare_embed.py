"""The least that compares recordings by embeddings: parse them, and run the model on each answer. FILE..."""

import sys

from ldai.compare.embeddings import load
from ldai.core.values import from_json


def answers(path: str) -> list[str]:
    with open(path, "rb") as file:
        payloads = [record["payload"] for record in map(from_json, file) if record["kind"] == "chat_response"]
    return [" ".join(part.get("text") or part["name"] for part in payload["content"]) for payload in payloads]


list(map(load(None).similarity, *map(answers, sys.argv[1:]), strict=True))
