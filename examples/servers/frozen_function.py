"""A function whose process is frozen between requests, as on AWS Lambda. Here it reads one JSON event a line.

echo '{"user": "u1", "question": "Where is it?"}' | LDAI_FLAGS=flags.yaml LDAI_DB=runs.db python frozen_function.py
"""

import json
import sys

import ldai

client = ldai.Client(shadow_timeout_ms=5_000)


def handle(event: dict[str, str], _context: object = None) -> dict[str, str]:
    try:
        result = client.config("support-bot", {"kind": "user", "key": event["user"]}).invoke(event["question"])
        return {"answer": result.output, "variation": result.variation_key, "run": result.run_id}
    finally:
        # No thread runs once this returns. With a queue, this waits only for the send and not for the shadow.
        client.flush()


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(handle(json.loads(line))), flush=True)
