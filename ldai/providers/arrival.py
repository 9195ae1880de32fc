"""Reads the body of a reply as it arrives, within limits of time and size."""

from collections.abc import Iterator
from math import inf
from time import monotonic

from ldai.core.errors import ProviderError
from ldai.core.messages import Request, Response
from ldai.providers.reply import Reply

MAX_REPLY_BYTES = 128 * 2**20


class Arrival:
    """Gives text as it comes, and last the Response. Raises TimeoutError once a background call's time is up."""

    def __init__(self, reply: Reply, request: Request) -> None:
        self.reply = reply
        self.is_stream = request.stream
        self._deadline = inf if request.timeout is None else monotonic() + request.timeout
        self._size = 0
        self._whole: list[bytes] = []

    def begin(self, content_type: str) -> None:
        # Gateways answer a request for a stream with plain JSON, most often an error, or with a page to sign in.
        self.is_stream = self.is_stream and not content_type.startswith(("application/json", "text/html"))

    def take(self, chunk: bytes) -> Iterator[str | Response]:
        self._size += len(chunk)
        if self._size > MAX_REPLY_BYTES:
            raise ProviderError(f"The provider's reply is over the limit of {MAX_REPLY_BYTES // 2**20} MB.")
        if monotonic() > self._deadline:
            raise TimeoutError
        if not self.is_stream:
            self._whole.append(chunk)
            return
        reply, counted = self.reply, self.reply.usage
        for text in reply.feed(chunk):
            if reply.usage is not counted:
                # A reader who leaves now is still billed for the input.
                yield Response(usage=(counted := reply.usage), model=reply.model)
            yield text
        if reply.usage is not counted and not reply.finished:
            yield Response(usage=reply.usage, model=reply.model)

    def end(self) -> Iterator[str | Response]:
        if self.is_stream:
            yield from self.reply.end()
            yield self.reply.response()
        else:
            response = self.reply.read(b"".join(self._whole))
            if response.text:
                yield response.text
            yield response
