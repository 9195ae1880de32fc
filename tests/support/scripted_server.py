"""A real HTTP server on loopback whose replies a test writes piece by piece, for providers that misbehave."""

import json
import select
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections += 1
        with suppress(ConnectionError):
            super().handle()
        self.server.hung_up.set()

    def log_message(self, *_):
        pass

    def do_POST(self):
        self.body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append((self.path, self.headers, self.body))
        self.server.script(self)

    def begin(self, content_type="text/event-stream", status=200, **headers):
        self.send_response(status)
        for name, value in {"content-type": content_type, "transfer-encoding": "chunked", **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def write(self, text):
        """An empty text ends the body."""
        data = text.encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def reply(self, body, status=200, **headers):
        whole = isinstance(body, dict)
        self.begin("application/json" if whole else "text/event-stream", status, **headers)
        data = (json.dumps(body) if whole else body).encode()
        self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(data), data))

    def hang(self):
        """Say nothing until the client hangs up."""
        self.rfile.read()

    def trickle(self, text):
        """Repeat a text until the client hangs up."""
        while not select.select([self.connection], [], [], 0.005)[0]:
            self.write(text)


class ScriptedServer(ThreadingHTTPServer):
    """`script` is given the Connection of each request. `hung_up` is set once a connection has ended."""

    request_queue_size = 128

    def __init__(self, script=None):
        super().__init__(("127.0.0.1", 0), Connection)
        self.script, self.requests, self.connections, self.hung_up = script, [], 0, threading.Event()
        self.url = f"http://127.0.0.1:{self.server_address[1]}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
