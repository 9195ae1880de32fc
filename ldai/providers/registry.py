"""Finds the built-in handler for a provider's name."""

import re
from collections.abc import Callable
from functools import partial

from ldai.providers.anthropic import AnthropicHandler
from ldai.providers.handler import Handler
from ldai.providers.openai import COMPATIBLE, AzureHandler, CompatibleHandler, OpenAIHandler

_BUILT_IN: dict[str, Callable[[], Handler]] = {
    "openai": OpenAIHandler,
    "azure": AzureHandler,
    "anthropic": AnthropicHandler,
    **{provider.name: partial(CompatibleHandler, provider) for provider in COMPATIBLE},
}
_ALIASES = {"azureopenai": "azure", "google": "gemini", "googlegemini": "gemini", "mistralai": "mistral"}


class Builtins:
    """One client's built-in handlers. None of them imports its SDK until it is called."""

    def __init__(self) -> None:
        self._handlers: dict[str, Handler] = {}

    def get(self, provider_name: str) -> Handler | None:
        """The handler for a name in any letter case, or None."""
        name = re.sub(r"[\s_-]", "", provider_name.lower())
        name = _ALIASES.get(name, name)
        if name not in self._handlers and name in _BUILT_IN:
            self._handlers.setdefault(name, _BUILT_IN[name]())
        return self._handlers.get(name)

    def close(self) -> None:
        for handler in list(self._handlers.values()):
            handler.close()
