"""Fixtures that every test may use."""

import os
import signal
import threading
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# A shell starts a background job with Ctrl-C ignored, and the tests' children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

SHARED = Path(__file__).parents[2] / "shared"
_OUTSIDE_SETTINGS = ("LD_", "LDAI_", "SHADOW_", "OPENAI_", "ANTHROPIC_", "AZURE_", "OTEL_", "TRACEPARENT")


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path_factory):
    """No test sees the developer's keys or default store."""
    for name in list(os.environ):
        if name.startswith(_OUTSIDE_SETTINGS) and not name.startswith("LDAI_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface")))
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="session")
def shared():
    """The folder of outside vectors and data, beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip(f"the outside test data is not at {SHARED}")
    return SHARED


class Exit(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Runs `ldai ...` in this process."""
    from ldai.cli.main import main

    def run(*args):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(arg) for arg in args])
        return Exit(ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def sandbox(ldai_sandbox):
    """The package's own fixture, with a config "bot" that has no shadow yet."""
    ldai_sandbox.serve("bot")
    return ldai_sandbox


@pytest.fixture
def release():
    """An event for a handler to hang on. It is set when the test ends."""
    event = threading.Event()
    yield event
    event.set()
