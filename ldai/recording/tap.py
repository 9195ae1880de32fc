"""Watches the exchanges of an httpx client without changing them. Both SDKs send every call through one method.

This runs on the caller's thread, between long stretches of SDK code, where each Python call meets a cold cache and
costs about a microsecond. So it makes as few as it can.
"""

import sys
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Sequence
from functools import cache, wraps
from inspect import iscoroutinefunction
from time import perf_counter, time
from typing import Any, NamedTuple
from weakref import ref

from ldai.core.errors import InputError
from ldai.core.run_redaction import PRIVATE_CONTEXT
from ldai.core.scope import IN_SHADOW, SERVING
from ldai.recording.blocks import CURRENT
from ldai.recording.calls import UNFINISHED, Call, Sink
from ldai.recording.exchanges import MODEL_PATHS
from ldai.recording.listeners import OPEN, listening

HOOK = "_send_single_request"


class Wrapping(NamedTuple):
    """What `ldai.wrap` was asked for."""

    sinks: Sequence[Sink] = ()
    captured: bool = True


def check_hook(client_type: type) -> None:
    """Refuse an HTTP client that no longer sends through the hook, since its calls would go unrecorded."""
    codes = [getattr(member, "__code__", None) for base in client_type.__mro__ for member in vars(base).values()]
    is_used = callable(getattr(client_type, HOOK, None)) and any(code and HOOK in code.co_names for code in codes)
    package = _package_of(client_type)
    if not (is_used and package and hasattr(getattr(package.URL("/"), "_uri_reference", None), "path")):
        raise InputError(
            f"Calls cannot be recorded: this version of {client_type.__module__.partition('.')[0]} no longer sends "
            f"them through {client_type.__name__}.{HOOK}. Upgrade ldai, or go back to the earlier version of the SDK."
        )


def _package_of(client_type: type) -> Any:
    """httpx or httpx2."""
    packages = (sys.modules.get(base.__module__.partition(".")[0]) for base in client_type.__mro__)
    return next((package for package in packages if hasattr(package, "SyncByteStream")), None)


@cache
def _tee_type(package: Any) -> type:
    """Each package insists on streams of its own classes."""
    return type("Tee", (_Tee, package.SyncByteStream, package.AsyncByteStream), {})


def tapped(client_type: type, wrapping: Wrapping) -> Callable[..., Any]:
    """The class's hook, made to tell the wrapping's sinks and the open sessions of each model call."""
    send = getattr(client_type, HOOK)
    send, tee_type = getattr(send, "_ldai_original", send), _tee_type(_package_of(client_type))
    own, captured = list(wrapping.sinks), wrapping.captured

    def begin(request: Any) -> Call | None:
        # The public `url.path` costs as much as all the rest of this function.
        if not request.url._uri_reference.path.endswith(MODEL_PATHS) or request.method != "POST" or IN_SHADOW.get():
            return None
        call = Call()
        call.request, call.captured, call.serving = request, captured, SERVING.get()
        call.sinks = own + listening() if OPEN else own
        call.context, call.chunks, call.started_at = PRIVATE_CONTEXT.get(), [], time()
        UNFINISHED[call] = True
        if block := CURRENT.get():
            block.adopt(call)
        call.since = perf_counter()
        return call

    def follow(call: Call, response: Any) -> Any:
        call.waited = perf_counter() - call.since
        call.status, call.headers, call.response_type = response.status_code, response.headers, type(response)
        if response.is_closed:  # A mock transport or a cache has read the body already.
            call.chunks.append(getattr(response, "_content", b""))
            call.exhausted = call.is_decoded = True
            call.end()
        else:
            tee = tee_type()
            tee._stream, tee._call, response.stream = response.stream, call, tee
            UNFINISHED[call] = ref(tee, call.end)  # A stream that is never closed ends when it is collected.
        return response

    def tap(client: Any, request: Any) -> Any:
        if not (call := begin(request)):
            return send(client, request)
        try:
            response = send(client, request)
        except BaseException as error:
            call.fail(error)
            call.end()
            raise
        return follow(call, response)

    async def tap_async(client: Any, request: Any) -> Any:
        if not (call := begin(request)):
            return await send(client, request)
        try:
            response = await send(client, request)
        except BaseException as error:
            call.fail(error)
            call.end()
            raise
        return follow(call, response)

    hook: Any = wraps(send)(tap_async if iscoroutinefunction(send) else tap)
    hook._ldai_original = send
    return hook  # type: ignore[no-any-return]


class _Tee:
    """A response's byte stream, which keeps a reference to each chunk that passes."""

    __slots__ = ("_call", "_stream")
    _call: Call
    _stream: Any

    def __iter__(self) -> Iterator[bytes]:
        call = self._call
        call.since = perf_counter()
        try:
            for chunk in self._stream:
                yield call.receive(chunk)
                call.since = perf_counter()
            call.exhausted = True
        except BaseException as error:
            call.fail(error)
            raise

    async def __aiter__(self) -> AsyncIterator[bytes]:
        call, chunks = self._call, aiter(self._stream)
        call.since = perf_counter()
        try:
            async for chunk in chunks:
                yield call.receive(chunk)
                call.since = perf_counter()
            call.exhausted = True
        except BaseException as error:
            call.fail(error)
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

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_stream"), name)
