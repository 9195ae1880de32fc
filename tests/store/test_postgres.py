import traceback
from contextlib import closing

import pytest

from ldai.core.errors import LdaiError
from ldai.store.database import Store
from ldai.store.recorder import recorder_for
from tests.support.postgres import PASSWORD
from tests.support.stored_runs import served


def test_a_restart_of_the_server_loses_nothing_that_fits_the_buffer(postgres, caplog):
    url = postgres.new_database()
    with closing(recorder_for(url)) as recorder, Store(url) as store:
        recorder.add(served())
        assert recorder.flush(60)
        assert len(list(store.runs())) == 1
        postgres.stop()
        try:
            for _ in range(600):
                recorder.add(served())
            assert not recorder.flush(0.5)
        finally:
            postgres.start()
        assert recorder.flush(60)
        assert (len(list(store.runs())), recorder.dropped) == (601, 0)
    assert len(caplog.records) == 1
    assert PASSWORD not in caplog.text


def test_a_connection_that_the_server_ended_while_idle_is_opened_again_without_a_word(postgres, caplog):
    url = postgres.new_database()
    others = "SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE datname = current_database()"
    with closing(recorder_for(url)) as recorder, Store(url) as store, Store(url) as admin:
        for count in (1, 2):
            recorder.add(served())
            assert recorder.flush(60)
            assert len(list(store.runs())) == count
            assert admin.database.rows(f"{others} AND pid <> pg_backend_pid()")
    assert (recorder.errors, caplog.records) == (0, [])


def test_a_wrong_password_is_counted_at_once(postgres, caplog):
    with closing(recorder_for(postgres.url().replace(PASSWORD, "wrong-Pa55"))) as recorder:
        recorder.add(served())
        assert recorder.flush(60)
    assert recorder.dropped == 1
    assert "authentication failed" in caplog.text
    assert "wrong-Pa55" not in caplog.text + repr(recorder)


@pytest.mark.parametrize(
    "url",
    [
        "postgres://ldai:hunter2@{place}/postgres",
        "postgresql+psycopg://ldai@{place}/postgres?password=hunter2",
        "postgresql://ldai:hunter2%zz@{place}/postgres",
        "postgresql://ldai:hunter2@{place}/postgres?no_such=1",
        "postgresql://ldai:hunter2@[{place}/postgres",
        "postgresql://ldai:a@hunter2@{place}/postgres",
        "postgresql://ldai:a/hunter2@{place}/postgres",
        "postgresql:/ldai:hunter2@{place}/postgres",
        "mysql://ldai:hunter2@{place}/postgres",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_a_password_reaches_no_message(postgres, url):
    url = url.format(place=f"127.0.0.1:{postgres.port}")
    with pytest.raises(LdaiError) as raised:
        Store(url).runs()
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))
