"""Finds the handler for a provider."""

import inspect
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ldai.core.errors import InputError, NoHandlerError
from ldai.core.messages import Request, Response
from ldai.core.scope import SERVING
from ldai.core.variation import Variation
from ldai.engine.marking import marked
from ldai.providers.handler import Handler as BuiltIn
from ldai.providers.registry import Builtins

Answer = str | Response | Iterable[str | Response] | AsyncIterable[str | Response]
Handler = Callable[[Request], Answer | Awaitable[Answer]]
Handlers = Mapping[str, Handler] | Handler


class Route(NamedTuple):
    """How to call a handler: `blocking` from a thread, `on_loop` from an event loop. It has at least one of them.

    A built-in handler says when it sends its request.
    """

    blocking: Callable[[Request], Any] | None
    on_loop: Callable[[Request], Any] | None
    is_built_in: bool = False


def is_async(function: object) -> bool:
    return any(
        inspect.iscoroutinefunction(candidate) or inspect.isasyncgenfunction(candidate)
        for candidate in (function, type(function).__call__)
    )


def _route(handler: Any, recorder: object = None) -> Route:
    calls: list[Any] = [handler, handler.call_async if hasattr(type(handler), "call_async") else None]
    if is_async(handler):
        calls = [None, handler]
    if recorder:
        calls = [None if call is None else marked(call, SERVING, recorder) for call in calls]
    return Route(calls[0], calls[1], isinstance(handler, BuiltIn))


class Router:
    """Handlers by provider name, then `"*"`, then those of `parent`. With none given, the built-in providers.

    `recorder` is what stores the runs of these handlers, if anything does.
    """

    def __init__(self, handlers: Handlers | None = None, parent: Router | None = None, recorder: object = None) -> None:
        self._parent, self._recorder = parent, recorder
        self._builtins = Builtins() if handlers is None and parent is None else None
        named = handlers if isinstance(handlers, Mapping) else {} if handlers is None else {"*": handlers}
        for name, handler in named.items():
            if not callable(handler):
                raise InputError(f'The handler for "{name}" must be a function, not {type(handler).__name__}.')
        self._given = {name.lower(): _route(handler, recorder) for name, handler in named.items()}
        self._found: dict[str, Route | None] = {}

    def find(self, provider: str) -> Route | None:
        try:
            return self._found[provider]
        except KeyError:
            route = self._given.get(provider.lower()) or self._given.get("*")
            if route is None and self._parent:
                route = self._parent.find(provider)
            if route is None and self._builtins and (builtin := self._builtins.get(provider)):
                route = _route(builtin, self._recorder)
            self._found[provider] = route
            return route

    def require(self, variation: Variation) -> Route:
        if route := self.find(variation.provider):
            return route
        raise NoHandlerError(
            f'No handler serves the provider "{variation.provider}" of "{variation.config_key}". '
            f'Pass handlers={{"{variation.provider}": function}}, or one for "*".'
        )

    def close(self) -> None:
        if self._builtins:
            self._builtins.close()
