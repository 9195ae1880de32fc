import pytest

import ldai
from tests.support.recording import answer
from tests.support.scripted_server import ScriptedServer


@pytest.fixture
def server():
    with ScriptedServer(answer) as started:
        yield started


@pytest.fixture
def db(tmp_path):
    yield (path := tmp_path / "runs.db")
    ldai.recorder(path).close()


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "trace.agentlog"
