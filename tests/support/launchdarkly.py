"""A stand-in for LaunchDarkly's stream, polling and events services on loopback, for the real ldclient."""

import contextlib
import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import SimpleQueue

SDK_KEY = "sdk-test"
FUTURE = 4102444800000
ENDPOINTS = ("stream", "poll", "events")
_PATHS = {"/all": "stream", "/sdk/latest-all": "poll", "/bulk": "events", "/diagnostic": "diagnostic"}


def ai_variation(model="gpt-4o", instructions="Help.", **fields):
    """A variation in LaunchDarkly's own form. `ai_flag` fills in its `_ldMeta`."""
    return {"model": {"name": model}, "provider": {"name": "OpenAI"}, "instructions": instructions, **fields}


def ai_flag(key, variations, serve=None, shadows=()):
    """A flag that serves one of `variations` (by default the first) to everyone.

    A shadow is a variation's name, or an entry such as `{"variationKey": "small", "samplingRate": 0.5}`. Unless it
    says otherwise, an entry takes every context, never ends, and has the id `s1`, `s2` and so on.
    """
    values = {
        name: {**value, "_ldMeta": {"enabled": True, "variationKey": name, "version": 1, **value.get("_ldMeta", {})}}
        for name, value in variations.items()
    }
    serve = serve or next(iter(values))
    entries = [
        {"id": f"s{number}", "samplingRate": 1, "endsAt": FUTURE}
        | ({"variationKey": entry} if isinstance(entry, str) else entry)
        for number, entry in enumerate(shadows, 1)
    ]
    if entries:
        candidates = {name: values[name] for entry in entries if (name := entry.get("variationKey")) in values}
        configuration = {"shadows": {"fallthrough": entries}, "variations": candidates}
        values[serve] = {**values[serve], "shadowConfiguration": configuration}
    return {
        "key": key,
        "version": 1,
        "on": True,
        "salt": "x",
        "offVariation": len(values),
        "fallthrough": {"variation": list(values).index(serve)},
        "variations": [*values.values(), {"_ldMeta": {"enabled": False}}],
    }


class StandIn:
    """`with StandIn(flags={key: flag}) as ld: ldai.Client(sdk_key="sdk-test", ld_options=ld.options)`.

    `down`, `slow`, `answer` and `restore` take any of `ENDPOINTS`, and by default apply to all.
    """

    def __init__(self, flags=None):
        self._flags = dict(flags or {})
        self._changed = threading.Condition()
        self._faults = {}
        self._streams = []
        self._payloads = {}
        self.requests = []
        """(endpoint, what it got: a status, or "down") for each request that was dealt with."""
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.stand_in = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.down()
        self._server.shutdown()
        self._server.server_close()

    @property
    def options(self):
        """Arguments of `ldclient.Config` that send it here, and shorten its wait before it reconnects."""
        uris = dict.fromkeys(("stream_uri", "base_uri", "events_uri"), self.url)
        return {**uris, "diagnostic_opt_out": True, "initial_reconnect_delay": 0.05}

    @property
    def environment(self):
        """Variables that send another process's `ldai.Client()` here."""
        return {"LD_SDK_KEY": SDK_KEY, **dict.fromkeys(("LD_STREAM_URI", "LD_BASE_URI", "LD_EVENTS_URI"), self.url)}

    @property
    def events(self):
        """Every event delivered. A batch that ldclient sent again counts once, as it does at LaunchDarkly."""
        with self._changed:
            return [event for batch in self._payloads.values() for event in batch]

    def take_events(self):
        """The events so far, which are then forgotten."""
        with self._changed:
            events, self._payloads = self.events, {}
            return events

    def tracked(self, key=None):
        """The custom events, or those with one key, such as `$ld:ai:generation:success`."""
        return [event for event in self.events if event["kind"] == "custom" and key in (None, event["key"])]

    def put(self, key, flag):
        """Add or replace a flag, and stream the change. Its version is raised, or ldclient would ignore it."""
        with self._changed:
            version = max(flag.get("version", 1), self._flags.get(key, {}).get("version", 0) + 1)
            self._flags[key] = flag = {**flag, "version": version}
            for stream in self._streams:
                stream.put(("patch", {"path": f"/flags/{key}", "data": flag}))

    def wait_for(self, predicate, timeout=30):
        """Wait until `predicate(self.events)` is true, and return the events. It is tried after each request."""
        with self._changed:
            met = self._changed.wait_for(lambda: predicate(self.events), timeout)
            assert met, f"still false after {timeout} s and {len(self.events)} events; requests: {self.requests[-20:]}"
            return self.events

    def down(self, *endpoints):
        """Close connections without an answer, open streams included."""
        self._set("down", endpoints)

    def slow(self, *endpoints):
        """Hold new requests until the next `restore`, `down` or `answer`."""
        self._set("slow", endpoints)

    def answer(self, status, *endpoints):
        """Refuse requests with an HTTP status, and close open streams."""
        self._set(status, endpoints)

    def restore(self, *endpoints):
        self._set(200, endpoints)

    def _set(self, fault, endpoints):
        assert set(endpoints) <= set(ENDPOINTS), f"the endpoints are {ENDPOINTS}"
        with self._changed:
            self._faults |= dict.fromkeys(endpoints or ENDPOINTS, fault)
            if self._faults.get("stream", 200) not in (200, "slow"):
                while self._streams:
                    self._streams.pop().put(None)
            self._changed.notify_all()

    def _take(self, endpoint, headers, body):
        """The status for a request, and its body: bytes, or a queue of a stream's messages."""
        with self._changed:
            self._changed.wait_for(lambda: self._faults.get(endpoint) != "slow")
            status = self._faults.get(endpoint, 200) if endpoint else 404
            self.requests.append((endpoint, status))
            self._changed.notify_all()
            data = {"flags": dict(self._flags), "segments": {}}
            match status, endpoint:
                case 200, "stream":
                    self._streams.append(stream := SimpleQueue())
                    stream.put(("put", {"path": "/", "data": data}))
                    return status, stream
                case 200, "poll":
                    return status, json.dumps(data).encode()
                case 200, "events":
                    text = gzip.decompress(body) if headers["Content-Encoding"] == "gzip" else body
                    self._payloads[headers["X-LaunchDarkly-Payload-ID"]] = json.loads(text)
            return status, b""


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        sent = self.rfile.read(length := int(self.headers["Content-Length"] or 0))
        endpoint = _PATHS.get(self.path.partition("?")[0])
        status, body = (
            self.server.stand_in._take(endpoint, self.headers, sent) if len(sent) == length else ("down", b"")
        )
        self.close_connection = status == "down" or not isinstance(body, bytes)
        if status == "down":
            return
        self.send_response(status)
        if isinstance(body, bytes):
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
            return
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        while message := body.get():
            chunk = f"event: {message[0]}\ndata: {json.dumps(message[1])}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    do_POST = do_GET

    def log_message(self, *_):
        pass
