"""Watches the exchanges of an httpx client without changing them. Both SDKs send every call through one method."""

import sys
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Sequence
from functools import cache, lru_cache
from time import perf_counter
from typing import Any

from ldai.core.errors import InputError
from ldai.core.scope import IN_SHADOW
from ldai.providers.wire import is_model_call
from ldai.recording.blocks import CURRENT
from ldai.recording.calls import Call, Sink

HOOK = "_send_single_request"

_is_model_call = lru_cache(maxsize=256)(is_model_call)


def check_hook(client_type: type) -> None:
    """Refuse an HTTP client that no longer sends through the hook, since its calls would go unrecorded."""
    codes = [getattr(member, "__code__", None) for base in client_type.__mro__ for member in vars(base).values()]
    if not callable(getattr(client_type, HOOK, None)) or not any(code and HOOK in code.co_names for code in codes):
        raise InputError(
            f"Calls cannot be recorded: this version of {client_type.__module__.partition('.')[0]} no longer sends "
            f"them through {client_type.__name__}.{HOOK}. Upgrade ldai, or go back to the earlier version of the SDK."
        )


def begin(request: Any, sinks: Sequence[Sink], captured: bool = True) -> Call | None:
    """Start to record a request, unless it is not a model call or a shadow makes it."""
    if request.method != "POST" or IN_SHADOW.get() or not _is_model_call(request.url.path):
        return None
    call = Call(request, sinks, captured)
    if block := CURRENT.get():
        block.adopt(call)
    return call


def watch(call: Call, send: Callable[[Any, Any], Any], client: Any) -> Any:
    start = perf_counter()
    try:
        response = send(client, call.request)
    except BaseException as error:
        call.fail(error, start)
        call.end()
        raise
    return _follow(call, response, start)


async def watch_async(call: Call, send: Callable[[Any, Any], Awaitable[Any]], client: Any) -> Any:
    start = perf_counter()
    try:
        response = await send(client, call.request)
    except BaseException as error:
        call.fail(error, start)
        call.end()
        raise
    return _follow(call, response, start)


def _follow(call: Call, response: Any, start: float) -> Any:
    call.waited = perf_counter() - start
    call.status, call.headers, call.response_type = response.status_code, response.headers, type(response)
    if response.is_closed:  # A mock transport or a cache has read the body already.
        call.chunks.append(getattr(response, "_content", b""))
        call.exhausted = call.is_decoded = True
        call.end()
    else:
        response.stream = _tee_type(call.response_type)(response.stream, call)
    return response


class _Tee:
    """A response's byte stream, which keeps a reference to each chunk that passes."""

    def __init__(self, stream: Any, call: Call) -> None:
        self._stream, self._call = stream, call

    def __iter__(self) -> Iterator[bytes]:
        call, start = self._call, perf_counter()
        try:
            for chunk in self._stream:
                call.waited += perf_counter() - start
                call.first_chunk = call.first_chunk or call.waited
                call.chunks.append(chunk)
                yield chunk
                start = perf_counter()
            call.exhausted = True
        except GeneratorExit:
            raise
        except BaseException as error:
            call.fail(error, start)
            raise

    async def __aiter__(self) -> AsyncIterator[bytes]:
        call, start = self._call, perf_counter()
        chunks = aiter(self._stream)
        try:
            async for chunk in chunks:
                call.waited += perf_counter() - start
                call.first_chunk = call.first_chunk or call.waited
                call.chunks.append(chunk)
                yield chunk
                start = perf_counter()
            call.exhausted = True
        except GeneratorExit:
            raise
        except BaseException as error:
            call.fail(error, start)
            raise
        finally:
            if isinstance(chunks, AsyncGenerator):
                await chunks.aclose()

    def close(self) -> None:
        self._call.end()
        self._stream.close()

    async def aclose(self) -> None:
        self._call.end()
        await self._stream.aclose()

    def __del__(self) -> None:
        if not self._call.done:
            self._call.end()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_stream"), name)


@cache
def _tee_type(response_type: type) -> type:
    """httpx and httpx2 each insist on streams of their own classes."""
    packages = (sys.modules[base.__module__.partition(".")[0]] for base in response_type.__mro__)
    package = next(package for package in packages if hasattr(package, "SyncByteStream"))
    return type("Tee", (_Tee, package.SyncByteStream, package.AsyncByteStream), {})
