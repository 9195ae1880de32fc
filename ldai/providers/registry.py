"""Finds the built-in handler for a provider's name."""

import os
import re
from collections.abc import Callable
from functools import partial

from ldai.providers.anthropic import AnthropicHandler
from ldai.providers.handler import Handler
from ldai.providers.openai import COMPATIBLE, AzureHandler, CompatibleHandler, OpenAIHandler
from ldai.providers.pydantic_ai import PROVIDERS, PydanticAIHandler

_BUILT_IN: dict[str, Callable[[], Handler]] = {
    "openai": OpenAIHandler,
    "azure": AzureHandler,
    "anthropic": AnthropicHandler,
    **{provider.name: partial(CompatibleHandler, provider) for provider in COMPATIBLE},
    **{name: partial(PydanticAIHandler, provider) for name, provider in PROVIDERS.items()},
}
_ALIASES = {"azureopenai": "azure", "google": "gemini", "googlegemini": "gemini", "mistralai": "mistral"}


class Builtins:
    """One client's built-in handlers. None of them imports its SDK until it is called.

    `base_url` takes every provider's calls. It gets the key in LDAI_API_KEY, and never a provider's own.
    """

    def __init__(self, base_url: str | None = None) -> None:
        self._base_url = base_url
        self._handlers: dict[str, Handler] = {}

    def get(self, provider_name: str) -> Handler | None:
        """The handler for a name in any letter case, or None. In "Bedrock:Anthropic", the first name counts."""
        name = re.sub(r"[\s_-]", "", provider_name.partition(":")[0].lower())
        name = _ALIASES.get(name, name)
        if name not in self._handlers and (handler := self._make(name)):
            self._handlers.setdefault(name, handler)
        return self._handlers.get(name)

    def close(self) -> None:
        for handler in list(self._handlers.values()):
            handler.close()

    def _make(self, name: str) -> Handler | None:
        if self._base_url:
            kind = AnthropicHandler if name == "anthropic" else OpenAIHandler
            return kind(base_url=self._base_url, api_key=os.environ.get("LDAI_API_KEY"))
        return _BUILT_IN[name]() if name in _BUILT_IN else None
