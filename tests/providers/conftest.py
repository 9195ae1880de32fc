import os

import pytest

from ldai.providers.registry import Builtins
from tests.support.providers import MOCKED, mocked


@pytest.fixture
def route(monkeypatch):
    """No request leaves the process. Each provider's key, and its path on loopback, are named after it."""
    for name in list(os.environ):
        if name.lower().endswith(("_proxy", "_base_url", "_api_key")):
            monkeypatch.delenv(name)
    for provider in ("openai", "anthropic", "azure_openai", "gemini", "groq", "mistral", "deepseek", "openrouter"):
        monkeypatch.setenv(f"{provider.upper()}_API_KEY", f"key-of-{provider}")
    for provider in ("gemini", "groq", "mistral", "deepseek", "openrouter", "ollama"):
        monkeypatch.setenv(f"{provider.upper()}_BASE_URL", f"{MOCKED}/{provider}")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{MOCKED}/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"{MOCKED}/anthropic")
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", MOCKED)
    with mocked() as route:
        yield route


@pytest.fixture
def builtin(route):
    return Builtins().get
