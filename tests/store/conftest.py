import pytest

from ldai.store.database import Store
from tests.support.postgres import postgres, target  # noqa: F401


@pytest.fixture
def store(target):  # noqa: F811
    with Store(target) as opened:
        yield opened
