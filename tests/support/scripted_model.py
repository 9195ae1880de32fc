"""An OpenAI-compatible server on loopback, where the model's name says how it behaves.

`takes-200` answers after that many milliseconds, `hangs` once `release` is set, `cuts` closes the connection in
mid-answer, `babbles` sends malformed JSON, and `quotes` refuses with an error that repeats the request and its key.
Any other answers at once. The answer is the model's name.
"""

import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

API_KEY = "sk-proj-T3stK3yT3stK3yT3stK3yT3stK3y0123456789abcdef"


class ScriptedModel(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.environment = {"OPENAI_BASE_URL": f"http://127.0.0.1:{self.server_port}/v1", "OPENAI_API_KEY": API_KEY}
        self.release = threading.Event()
        self.hanging = threading.Semaphore(0)
        """Released once for each request that begins to hang."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.release.set()
        self.shutdown()
        self.server_close()


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def finish(self):
        with contextlib.suppress(ConnectionError):
            super().finish()

    def do_POST(self):
        sent = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if not sent.endswith("}"):  # The client was killed in mid-request.
            raise ConnectionError
        request = json.loads(sent)
        model, streams = request["model"], request.get("stream")
        if model.startswith("takes-"):
            time.sleep(int(model.removeprefix("takes-")) / 1000)
        elif model == "hangs":
            self.server.hanging.release()
            self.server.release.wait()
        choice = {"index": 0, "delta" if streams else "message": {"content": model}, "finish_reason": "stop"}
        body = json.dumps({"model": model, "choices": [choice], "usage": {"prompt_tokens": 9, "completion_tokens": 2}})
        if model == "babbles":
            body = "{not JSON"
        if model == "quotes":
            body, streams = json.dumps({"error": {"message": f"{self.headers['Authorization']} sent {sent}"}}), False
        body = (f"data: {body}\n\ndata: [DONE]\n\n" if streams else body).encode()
        self.send_response(400 if model == "quotes" else 200)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.close_connection = model == "cuts"
        self.wfile.write(body[:40] if model == "cuts" else body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    with ScriptedModel() as server:
        print(json.dumps(server.environment), flush=True)
        threading.Event().wait()
