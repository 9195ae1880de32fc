"""Lets a ScriptedServer stand in for Bedrock's Converse API."""

import json
import struct
import zlib

USAGE = {"inputTokens": 3, "outputTokens": 2, "totalTokens": 5}


def point_at(server, monkeypatch):
    for name in ("AWS_PROFILE", "AWS_BEARER_TOKEN_BEDROCK", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME"):
        monkeypatch.delenv(name, raising=False)
    settings = {"ENDPOINT_URL": server.url, "ACCESS_KEY_ID": "id", "SECRET_ACCESS_KEY": "secret", "MAX_ATTEMPTS": "2"}
    for name, value in {**settings, "EC2_METADATA_DISABLED": "true", "DEFAULT_REGION": "us-east-1"}.items():
        monkeypatch.setenv(f"AWS_{name}", value)


def _frame(kind, event):
    fields = {b":message-type": b"event", b":event-type": kind.encode()}
    headers = b"".join(
        bytes([len(name)]) + name + struct.pack(">BH", 7, len(text)) + text for name, text in fields.items()
    )
    payload = json.dumps(event).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def hello(connection):
    if connection.path.endswith("/converse"):
        message = {"role": "assistant", "content": [{"text": "Hi"}]}
        return connection.reply({"output": {"message": message}, "stopReason": "end_turn", "usage": USAGE})
    events = {
        "messageStart": {"role": "assistant"},
        "contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": "Hi"}},
        "contentBlockStop": {"contentBlockIndex": 0},
        "messageStop": {"stopReason": "end_turn"},
        "metadata": {"usage": USAGE},
    }
    body = b"".join(_frame(*event) for event in events.items())
    connection.begin("application/vnd.amazon.eventstream")
    return connection.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body))
