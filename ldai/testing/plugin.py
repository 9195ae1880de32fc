"""The pytest plugin. Installing ldai is enough for pytest to find it."""

from collections.abc import Iterator

import pytest

from ldai.testing.sandbox import Sandbox


@pytest.fixture
def ldai_sandbox() -> Iterator[Sandbox]:
    """Flags in memory, a scripted model and captured events. Its clients are shut down after the test."""
    with Sandbox() as sandbox:
        yield sandbox
