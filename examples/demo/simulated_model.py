"""A simulated model behind a real OpenAI-compatible server on this machine. It needs only the standard library.

    with SimulatedModel(delay=0) as model:
        os.environ["OPENAI_BASE_URL"] = model.base_url

Any model name works. One with "mini" or "small" in it is quicker and briefer, and one with "tiny" refuses half of the
questions. It calls the first tool that it is offered, fills in a JSON Schema, and plays a judge when asked to.
"""

import argparse
import json
import random
import re
import runpy
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self

# Loaded by path, so that this file works as a script, as a module of a package, and from any folder.
_answers = runpy.run_path(str(Path(__file__).with_name("simulated_answers.py")))

MAX_REQUEST_BYTES = 32 * 2**20


def complete(request: dict[str, Any]) -> dict[str, Any]:
    """A chat completion, in which a word is a token."""
    message = _answers["reply"](request)
    reason = "tool_calls" if "tool_calls" in message else "stop"
    words = _words(message["content"] or json.dumps(message["tool_calls"]))
    limit = request.get("max_completion_tokens") or request.get("max_tokens")
    if limit and reason == "stop" and len(words) > limit:
        words, reason = words[:limit], "length"
        message["content"] = "".join(words)
    given = sum(3 + len(_answers["text_of"](turn).split()) for turn in request["messages"])
    return {
        "id": "chatcmpl-simulated",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {"prompt_tokens": given, "completion_tokens": len(words), "total_tokens": given + len(words)},
    }


def _words(text: str) -> list[str]:
    return re.findall(r"\S+\s*", text)


def _chunks(completion: dict[str, Any], with_usage: bool) -> Iterator[dict[str, Any]]:
    choice = completion["choices"][0]
    head = {**completion, "object": "chat.completion.chunk", "usage": None}
    deltas = [{"role": "assistant"}, *({"content": word} for word in _words(choice["message"]["content"] or ""))]
    deltas += [{"tool_calls": [{**call, "index": 0}]} for call in choice["message"].get("tool_calls", ())]
    for delta in deltas:
        yield {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if with_usage:
        yield {**head, "choices": [], "usage": completion["usage"]}


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: SimulatedModel

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_: Any) -> None:
        pass

    def do_POST(self) -> None:
        try:
            size = int(self.headers.get("content-length", 0))
            if not 0 <= size <= MAX_REQUEST_BYTES:
                return self._refuse(413, "The request is too large.")
            body = self.rfile.read(size)
            if not self.path.partition("?")[0].endswith("/chat/completions"):
                return self._refuse(404, "The simulated model serves only /v1/chat/completions.")
            request = json.loads(body)
            completion = complete(request)
        except ValueError, LookupError, TypeError, AttributeError, RecursionError:
            return self._refuse(400, 'Send a JSON object with a "model" and "messages".')
        pace = self.server.delay * (0.2 if _answers["is_small"](request["model"]) else 1)
        time.sleep(0.16 * pace * random.Random(body).lognormvariate(0, 0.25))
        if request.get("stream"):
            return self._stream(_chunks(completion, request.get("stream_options", {}).get("include_usage")), pace)
        time.sleep(0.004 * pace * completion["usage"]["completion_tokens"])
        return self._send(200, completion)

    def _refuse(self, status: int, message: str) -> None:
        self.close_connection = True
        self._send(status, {"error": {"message": message, "type": "invalid_request_error"}})

    def _send(self, status: int, data: dict[str, Any]) -> None:
        body = json.dumps(data).encode()
        self._begin(status, "application/json", ("content-length", str(len(body))))
        self.wfile.write(body)

    def _stream(self, chunks: Iterator[dict[str, Any]], pace: float) -> None:
        self._begin(200, "text/event-stream", ("connection", "close"))
        for chunk in chunks:
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
            time.sleep(0.004 * pace)
        self.wfile.write(b"data: [DONE]\n\n")

    def _begin(self, status: int, content_type: str, header: tuple[str, str]) -> None:
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header(*header)
        self.end_headers()


class SimulatedModel(ThreadingHTTPServer):
    """`delay` scales the latency, which is about 370 ms for a large model. 0 answers at once."""

    request_queue_size = 256

    def __init__(self, delay: float = 1.0, port: int = 0) -> None:
        super().__init__(("127.0.0.1", port), _Connection)
        self.delay = delay
        self.base_url = f"http://127.0.0.1:{self.server_address[1]}/v1"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


def main() -> None:
    parser = argparse.ArgumentParser(description="Serve a simulated model, and print its base URL.")
    parser.add_argument("--port", type=int, default=0, help="default: a free one")
    parser.add_argument("--delay", type=float, default=1.0, help="scales the latency; 0 answers at once")
    with SimulatedModel(**vars(parser.parse_args())) as model, suppress(KeyboardInterrupt):
        print(model.base_url, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
