"""Handlers for OpenAI, Azure, and the providers that speak OpenAI's API."""

import os
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from ldai.core.errors import InputError
from ldai.core.messages import Request
from ldai.core.values import Json, to_json
from ldai.providers import parameters
from ldai.providers.apis import CHAT, Api, openai_api
from ldai.providers.reply import ReportedError
from ldai.providers.sdk_handler import NO_KEY, SdkHandler

AZURE_API_VERSION = "2025-04-01-preview"


class OpenAIHandler(SdkHandler):
    """OpenAI, or with `base_url` any server that speaks its API. Without arguments it follows the SDK's variables."""

    _package = "openai"
    _classes = ("OpenAI", "AsyncOpenAI")
    _home = ".openai.com"
    # Otherwise an admin key in the environment would stand in for a missing API key.
    _fixed_options: ClassVar = {"security": {"bearer_auth": True}}

    def _api(self, request: Request) -> Api:
        return openai_api(request)

    def _stream_error(self, error: ReportedError, http: Any) -> Exception:
        raised: Exception = self._sdk.APIError(str(error), http.request, body=error.body)
        return raised

    def _without_ambient_headers(self) -> dict[str, Any]:
        account = dict.fromkeys(("OpenAI-Organization", "OpenAI-Project"), self._sdk.omit)
        return account | super()._without_ambient_headers()

    def _elsewhere(self, base_url: str, api_key: str) -> dict[str, Any]:
        settings = super()._elsewhere(base_url, api_key)
        settings["default_headers"]["Authorization"] = f"Bearer {api_key.strip()}"
        return settings


class AzureHandler(OpenAIHandler):
    """Azure OpenAI. `base_url` is the resource's endpoint, and a variation's model is the name of a deployment."""

    _classes = ("AzureOpenAI", "AsyncAzureOpenAI")

    def _settings(self) -> dict[str, Any]:
        return {
            "azure_endpoint": self._base_url,
            "api_key": self._api_key,
            "api_version": os.environ.get("OPENAI_API_VERSION") or AZURE_API_VERSION,
            "default_headers": self._without_ambient_headers(),
        }


def _for_mistral(body: dict[str, Json]) -> None:
    # Mistral refuses fields that it does not know, and streams its usage unasked.
    body.pop("stream_options", None)
    parameters.rename(body, ("seed",), "random_seed")


def _for_deepseek(body: dict[str, Json]) -> None:
    # DeepSeek has a JSON mode but takes no schema, so the prompt carries it.
    if schema := body.get("response_format", {}).get("json_schema", {}).get("schema"):
        body["response_format"] = {"type": "json_object"}
        body["messages"].insert(0, {"role": "system", "content": f"Answer in JSON with this schema: {to_json(schema)}"})


class Compatible(NamedTuple):
    """A provider that speaks OpenAI's API. It needs one of the variables in `keys`, unless it is `local`."""

    name: str
    base_url: str
    keys: tuple[str, ...]
    local: bool = False
    only_max_tokens: bool = False
    adjust: Callable[[dict[str, Json]], None] | None = None


COMPATIBLE = (
    Compatible(
        "gemini", "https://generativelanguage.googleapis.com/v1beta/openai", ("GEMINI_API_KEY", "GOOGLE_API_KEY")
    ),
    Compatible("groq", "https://api.groq.com/openai/v1", ("GROQ_API_KEY",)),
    Compatible("mistral", "https://api.mistral.ai/v1", ("MISTRAL_API_KEY",), only_max_tokens=True, adjust=_for_mistral),
    Compatible(
        "deepseek", "https://api.deepseek.com", ("DEEPSEEK_API_KEY",), only_max_tokens=True, adjust=_for_deepseek
    ),
    Compatible("openrouter", "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
    Compatible("ollama", "http://localhost:11434/v1", ("OLLAMA_API_KEY",), local=True, only_max_tokens=True),
)


class CompatibleHandler(OpenAIHandler):
    """A provider known by name. `<NAME>_BASE_URL` in the environment moves it."""

    def __init__(self, provider: Compatible) -> None:
        super().__init__()
        self._provider = provider

    def _settings(self) -> dict[str, Any]:
        provider = self._provider
        key = next(filter(None, map(os.environ.get, provider.keys)), NO_KEY if provider.local else None)
        if key is None:
            raise InputError(f'The provider "{provider.name}" needs a key. Set {provider.keys[0]}.')
        return self._elsewhere(os.environ.get(f"{provider.name.upper()}_BASE_URL") or provider.base_url, key)

    def _body(self, api: Api, request: Request) -> dict[str, Json]:
        body = api.write(request)
        if api is CHAT and self._provider.only_max_tokens:
            parameters.rename(body, parameters.MAX_TOKENS, "max_tokens")
        if api is CHAT and self._provider.adjust:
            self._provider.adjust(body)
        return body
