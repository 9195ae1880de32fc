import contextlib

import pytest

import ldai
from tests.support.launchdarkly import SDK_KEY, StandIn
from tests.support.postgres import postgres  # noqa: F401
from tests.support.processes import running_redis
from tests.support.scripted_model import ScriptedModel
from tests.support.serving import KEY, shadowed


@pytest.fixture
def ld():
    with StandIn({KEY: shadowed()}) as stand_in:
        yield stand_in


@pytest.fixture
def model(monkeypatch):
    """The built-in OpenAI handler calls it, in this process and in its children."""
    with ScriptedModel() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def redis():
    with running_redis() as server:
        yield server


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "runs.db")


@pytest.fixture
def connect(ld):
    """Makes clients of the stand-in, and shuts them down after the test. Their handler answers with its variation."""
    with contextlib.ExitStack() as clients:

        def make(handler=lambda request: request.variation_key, ld_options=None, **options):
            handlers = handler and {"*": handler}
            client = ldai.Client(
                sdk_key=SDK_KEY, ld_options=ld.options | (ld_options or {}), handlers=handlers, **options
            )
            clients.callback(client.shutdown, 1)
            return client

        yield make
