"""Reads Claude's calls through Amazon Bedrock and Google Vertex AI as calls to Anthropic's own API."""

import base64
import contextlib
import re

CLOUD_PATHS = ("/invoke", "/invoke-with-response-stream", ":rawPredict", ":streamRawPredict")

_MODEL = re.compile(r"/model/(.+)/invoke[\w-]*$|/publishers/anthropic/models/(?!count-tokens:)([^/]+):\w+$")
_EVENT = re.compile(rb'\{"bytes":\s*"([\w+/=]+)"')


def cloud_model(path: str) -> str | None:
    """The model that the path names. These clouds do not take it in the body."""
    return found[1] or found[2] if (found := _MODEL.search(path)) else None


def as_server_events(frames: bytes) -> bytes:
    """Bedrock streams each of Anthropic's events as base64, in a binary frame."""
    events = []
    with contextlib.suppress(ValueError):
        for found in _EVENT.finditer(frames):
            events.append(b"data: %s\n\n" % base64.b64decode(found[1]))
    return b"".join(events)
