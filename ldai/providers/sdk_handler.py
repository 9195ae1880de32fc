"""A handler on an official SDK. The SDK connects, signs, retries and raises; ldai writes the body and reads the reply.

Calls go through the SDK's `post`, since `create` spends most of its time on types that would be thrown away.
"""

import inspect
import os
import sys
from collections.abc import AsyncGenerator, Generator, Iterator
from contextlib import aclosing, closing, suppress
from typing import Any, ClassVar, cast
from urllib.parse import urlsplit

import anyio

from ldai.core.errors import InputError
from ldai.core.extras import load_extra
from ldai.core.log import logger
from ldai.core.messages import Request, Response
from ldai.core.values import Json
from ldai.providers import parameters
from ldai.providers.apis import Api
from ldai.providers.arrival import Arrival
from ldai.providers.clients import Clients, Pools
from ldai.providers.handler import Handler, is_background
from ldai.providers.reply import ReportedError
from ldai.providers.sending import sending, watched

NO_KEY = "none"
"""Sent to a server that needs no key, since an SDK that is given none sends the one in the environment."""

_LINGER_SECONDS = 0.05


class SdkHandler(Handler):
    """Give `base_url` and `api_key`, or your own SDK `client` and perhaps an `async_client`, or nothing.

    A client may be a function that makes one, which is called for each set of connections that is needed.
    """

    _package: ClassVar[str]
    _classes: ClassVar[tuple[str, str]]
    _home: ClassVar[str]
    _fixed_options: ClassVar[dict[str, Any]]

    def __init__(
        self, *, base_url: str | None = None, api_key: str | None = None, client: Any = None, async_client: Any = None
    ) -> None:
        if (client is None and async_client is not None) or inspect.iscoroutinefunction(getattr(client, "post", None)):
            raise InputError("client= must be a sync SDK client, which shadows use. Add an async one as async_client=.")
        if client is not None and (base_url or api_key):
            raise InputError("Give either client=, or base_url= and api_key=. A client has its own URL and key.")
        self._base_url, self._api_key = base_url, api_key
        self._given, self._given_async = client, async_client
        self._unused_async = [async_client]
        self._pid = os.getpid()
        self._clients = Clients()

    def close(self) -> None:
        self._clients.forget()

    def _api(self, request: Request) -> Api:
        raise NotImplementedError

    def _body(self, api: Api, request: Request) -> dict[str, Json]:
        return api.write(request)

    def _stream_error(self, error: ReportedError, http: Any) -> Exception:
        """What the SDK raises for an error inside a stream."""
        raise NotImplementedError

    @property
    def _sdk(self) -> Any:
        return load_extra(self._package, self._package)

    def _settings(self) -> dict[str, Any]:
        """Arguments for the SDK's client. What the environment holds for this provider goes to no other host."""
        if self._base_url is None or (urlsplit(self._base_url).hostname or "").endswith(self._home):
            return {"base_url": self._base_url, "api_key": self._api_key}
        return self._elsewhere(self._base_url, self._api_key or NO_KEY)

    def _elsewhere(self, base_url: str, api_key: str) -> dict[str, Any]:
        return {"base_url": base_url, "api_key": api_key, "default_headers": self._without_ambient_headers()}

    def _without_ambient_headers(self) -> dict[str, Any]:
        lines = os.environ.get(f"{self._package.upper()}_CUSTOM_HEADERS", "").splitlines()
        return {line.partition(":")[0].strip(): self._sdk.omit for line in lines if ":" in line}

    def _make(self, kind: str, **options: Any) -> Any:
        client = getattr(self._sdk, kind)(**self._settings(), **options)
        watched(client._client)
        if client.api_key:
            # A key read from a file often ends in a line break, and the HTTP client's error would quote the key.
            client.api_key = client.api_key.strip()
        return client

    def _build(self, background: bool) -> Any:
        sdk, given = self._sdk, self._given
        if given is None:
            return self._make(self._classes[0])
        if callable(given):
            return given()
        if not background and os.getpid() == self._pid:
            return given
        if _has_default_transport(given):
            return given.with_options(http_client=sdk.DefaultHttpxClient())
        logger.warning(
            "An SDK client with its own http_client cannot be copied, so shadows and forked processes share its "
            "connections. Pass client= a function that makes one."
        )
        return given

    def _build_async(self, background: bool, pools: Pools) -> Any:
        """None means that there is no async client for this loop, and the sync one answers from a thread."""
        sdk, given = self._sdk, self._given_async
        if self._given is None:
            return self._make(self._classes[1], http_client=pools(sdk.DefaultAsyncHttpxClient))
        if given is None or callable(given):
            return given and given()
        if _has_default_transport(given):
            return given.with_options(http_client=pools(sdk.DefaultAsyncHttpxClient))
        # A transport of the user's own stays with the first loop that serves through it.
        mine = not background and os.getpid() == self._pid and self._unused_async
        return self._unused_async.pop() if mine else None

    def _post(self, client: Any, api: Api, request: Request, in_pieces: bool) -> Any:
        # Left out, each of these is deep-copied by the SDK, which also draws an idempotency key that it never sends.
        options = dict.fromkeys(("headers", "max_retries", "timeout", "post_parser"), self._sdk.NOT_GIVEN)
        options.update(self._fixed_options, idempotency_key="")
        if is_background(request):
            options["max_retries"] = 0
        if (seconds := parameters.timeout(request)) is not None:
            options["timeout"] = seconds
        if headers := parameters.headers(request):
            options["headers"] = headers
        raw = sys.modules["httpx2"].Response
        body = self._body(api, request)
        sending()
        return client.post(api.path, body=body, cast_to=raw, options=options, stream=in_pieces)

    def _answer(self, request: Request) -> Response:
        if is_background(request):
            # Read in pieces, since a reply that trickles in would never meet the SDK's timeout.
            *_, response = self._stream(request)
            return cast(Response, response)
        api, client = self._api(request), self._clients.get(False, self._build)
        return api.reply().read(self._post(client, api, request, False).content)

    async def _answer_async(self, request: Request) -> Response:
        if is_background(request):
            *_, response = [item async for item in self._stream_async(request)]
            return cast(Response, response)
        api, client = self._api(request), await self._clients.get_async(False, self._build_async)
        if client is None:
            return await super()._answer_async(request)
        return api.reply().read((await self._post(client, api, request, False)).content)

    def _stream(self, request: Request) -> Generator[str | Response]:
        api, client = self._api(request), self._clients.get(is_background(request), self._build)
        arrival = Arrival(api.reply(), request)
        with closing(self._post(client, api, request, True)) as http:
            try:
                arrival.begin(http.headers.get("content-type", ""))
                for chunk in http.iter_bytes():
                    yield from arrival.take(chunk)
                    if arrival.reply.closed:
                        break
                yield from arrival.end()
            except Exception as error:
                yield from self._fail(arrival, error, http)

    async def _stream_async(self, request: Request) -> AsyncGenerator[str | Response]:
        api, client = self._api(request), await self._clients.get_async(is_background(request), self._build_async)
        if client is None:
            async with aclosing(super()._stream_async(request)) as items:
                async for item in items:
                    yield item
            return
        arrival = Arrival(api.reply(), request)
        http = await self._post(client, api, request, True)
        chunks = http.aiter_bytes()
        try:
            arrival.begin(http.headers.get("content-type", ""))
            async for chunk in chunks:
                for item in arrival.take(chunk):
                    yield item
                if arrival.reply.closed:
                    # A connection can be used again only if its body was read to the end.
                    with anyio.move_on_after(_LINGER_SECONDS), suppress(Exception):
                        await anext(chunks, None)
                    break
            for item in arrival.end():
                yield item
        except Exception as error:
            for item in self._fail(arrival, error, http):
                yield item
        finally:
            with anyio.CancelScope(shield=True):
                await chunks.aclose()
                await http.aclose()

    def _fail(self, arrival: Arrival, error: Exception, http: Any) -> Iterator[Response]:
        """Hand over what had arrived, since it is billed, and then raise as the SDK's own stream does."""
        if so_far := arrival.reply.broken():
            yield so_far
        if isinstance(error, ReportedError) and arrival.is_stream:
            raise self._stream_error(error, http) from None
        transport = sys.modules["httpx2"]
        if isinstance(error, TimeoutError | transport.TimeoutException):
            raise self._sdk.APITimeoutError(request=http.request) from error
        if isinstance(error, transport.RequestError):
            raise self._sdk.APIConnectionError(request=http.request) from error
        raise error


def _has_default_transport(client: Any) -> bool:
    # The SDKs have no public way to ask. Both wrap the HTTP client that they make in a class of their own.
    return type(getattr(client, "_client", None)).__name__.endswith("HttpxClientWrapper")
