import os
import signal
import sqlite3
import subprocess
import sys
import textwrap
import threading
from contextlib import closing
from pathlib import Path

import pytest

from ldai.background.lifecycle import Deadline
from ldai.core.errors import InputError, MissingExtraError
from ldai.core.messages import Usage
from ldai.core.run import Score
from ldai.store.database import Store
from ldai.store.recorder import Recorder, recorder_for
from ldai.store.target import find_target
from tests.support.stored_runs import served

PRELUDE = """
import os, sys
from ldai.store.recorder import recorder_for
from tests.support.stored_runs import *
recorder = recorder_for(sys.argv[1])
def note(**fields):
    return served(usage=None, **fields)
"""


def start(script, target):
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + textwrap.dedent(script), str(target)]
    return subprocess.Popen(command, cwd=Path(__file__).parents[2], stdout=-1, stderr=-1, stdin=-1, text=True)


def finish(child):
    out, err = child.communicate()
    assert child.returncode == 0, err
    return out.strip(), err


def count(target):
    with Store(target) as store:
        return len(list(store.runs()))


def test_runs_scores_and_functions_are_stored_behind_the_caller(store, target):
    recorder, run, threads = recorder_for(target), served(), []
    assert recorder_for(target) is recorder
    for item in (run, Score(run.id, "feedback", "user", 1), lambda: threads.append(threading.current_thread()), served):
        recorder.add(item)
    assert recorder.flush(60)
    assert (len(list(store.runs())), len(list(store.scores())), recorder.depth, recorder.dropped) == (2, 1, 0, 0)
    assert [thread.name for thread in threads] == ["ldai-store"]
    recorder.close()
    assert recorder_for(target) is not recorder


def test_a_bad_item_costs_only_itself(target, caplog):
    with closing(recorder_for(target)) as recorder:
        bad = [served(usage=Usage(2**70, 1)), served(at=float("nan")), served(answer=5), lambda: int("my secret")]
        for item in (served(), *bad, Score("r", "feedback", "user", float("nan")), served()):
            recorder.add(item)
    assert (count(target), recorder.dropped) == (2, 5)
    assert "my secret" not in caplog.text


def test_runs_wait_for_a_locked_file_and_those_that_find_no_room_are_counted(tmp_path):
    path = tmp_path / "runs.db"
    Store(path).write([])
    with closing(sqlite3.connect(path)) as other, closing(Recorder(find_target(path), capacity=5)) as recorder:
        other.execute("BEGIN IMMEDIATE")
        recorder.add(served())
        assert not recorder.flush(0.2)
        accepted = 1 + sum(recorder.add(served()) for _ in range(20))
        other.rollback()
        assert recorder.flush(60)
    assert count(path) == accepted == 21 - recorder.dropped <= 6


def test_a_file_that_stays_locked_is_given_up_at_shutdown_and_counted(tmp_path, caplog):
    Store(path := tmp_path / "runs.db").write([served()])
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        (recorder := recorder_for(path)).add(served())
        assert recorder.close(Deadline(2))
    assert recorder.dropped == 1
    assert "locked by another process" in caplog.text


@pytest.mark.parametrize("fault", ["garbage", "overwritten", "folder", "under a file"])
def test_a_store_that_cannot_be_used_is_logged_once_and_counted(tmp_path, caplog, fault):
    path = tmp_path / "runs.db"
    if fault == "overwritten":
        with Store(path) as store:
            store.write([served()])
        path.write_bytes(path.read_bytes()[:8192].ljust(path.stat().st_size, b"\xff"))
    else:
        path.mkdir() if fault == "folder" else path.write_text("not a database " * 99)
    with closing(recorder_for(path / "below.db" if fault == "under a file" else path)) as recorder:
        for _ in range(3):
            recorder.add(served())
            assert recorder.flush(60)
    assert (recorder.dropped, recorder.errors) == (3, 3)
    assert [str(path) in record.message for record in caplog.records] == [True]


def test_a_file_that_is_deleted_is_made_again(tmp_path):
    with closing(recorder_for(path := tmp_path / "store/runs.db")) as recorder:
        recorder.add(served())
        recorder.flush()
        for file in path.parent.iterdir():
            file.unlink()
        recorder.add(served())
        recorder.flush()
        assert count(path) == 1


def test_a_full_disk_is_logged_once_and_counted_and_writing_resumes(tmp_path):
    script = """
        import resource
        def write(size):
            recorder.add(note(text="word " * size)); recorder.flush()
        write(1)
        most = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, most))
        write(200_000); write(200_000)
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
        write(1)
        print(recorder.dropped)
    """
    out, err = finish(start(script, tmp_path / "runs.db"))
    assert (out, len(err.splitlines()), count(tmp_path / "runs.db")) == ("2", 1, 2)


def test_after_kill_9_in_the_middle_of_a_write_the_store_has_all_that_was_committed(store, target):
    script = """
        from ldai.store import statements
        for _ in range(100): recorder.add(note())
        assert recorder.flush(60)
        def hang(*_):
            print(flush=True); sys.stdin.read()
        statements.add_spend = hang
        # With so small a cache, the rows of the open transaction are already in the files.
        if recorder._database.target.is_file: recorder._database.rows("PRAGMA cache_size=5")
        for _ in range(100): recorder.add(note(text="word " * 999))
        recorder.flush(60)
    """
    with start(script, target) as child:
        assert child.stdout.readline() == "\n"
        os.kill(child.pid, signal.SIGKILL)
    if store.database.target.is_file:
        assert store.database.rows("PRAGMA integrity_check") == [("ok",)]
    store.write([served()])
    assert store.spend()[0].calls == count(target) == 101


def test_a_script_that_just_ends_has_its_runs_stored_and_never_loads_prices_or_patterns_itself(tmp_path):
    script = """
        import atexit, threading
        assert not {"genai_prices", "re2"} & sys.modules.keys()
        def refuse(thread): raise RuntimeError("can't create new thread at interpreter shutdown")
        if "threadless" in sys.argv[1]: threading.Thread.start = refuse
        for _ in range(50): recorder.add(served())
        atexit.register(recorder.add, served())
    """
    for path in (tmp_path / "usual.db", tmp_path / "threadless.db"):
        assert finish(start(script, path)) == ("", "")
        assert count(path) == 51


def test_forked_children_write_beside_their_parent_and_after_it_has_gone(target):
    script = """
        import time
        from ldai.background.lifecycle import shutdown
        recorder.add(note())
        while "re2" not in sys.modules: time.sleep(0.001)
        ready, parent = os.pipe(), os.pipe()
        if os.fork() == 0:
            os.close(parent[1])
            recorder.add(note()); assert recorder.flush(60)
            os.write(ready[1], b"x"); os.read(parent[0], 1)
            recorder.add(note()); assert recorder.flush(60)
            os._exit(0)
        recorder.add(note())
        os.read(ready[0], 1)
        shutdown()
    """
    assert finish(start(script, target)) == ("", "")
    assert count(target) == 4


def test_workers_that_start_together_migrate_once_and_lose_nothing_while_one_reads(store, target):
    script = """
        for _ in range(3):
            if os.fork() == 0: break
        else:
            sys.exit(any([os.wait()[1] for _ in range(3)]))
        for number in range(20):
            primary = note(shadows=(shadow(),), id=f"shared-{number}")
            for item in (primary, finished(primary)._replace(steps=primary.steps), note()): recorder.add(item)
            assert recorder.flush(60)
        os._exit(recorder.dropped)
    """
    child = start(script, target)
    while child.poll() is None:
        if store.exists():
            list(store.shadow_pairs())
        threading.Event().wait(0.05)
    finish(child)
    assert len(store.database.rows("SELECT * FROM ldai_store")) == 1
    assert [run.status for _, run in store.shadow_pairs()] == ["completed"] * 20
    assert sum(row.calls for row in store.spend()) == count(target) == 100


def test_settings_that_would_cost_every_run_are_refused_at_the_start(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(MissingExtraError, match=r"\[postgres\]"):
        recorder_for("postgresql://127.0.0.1:1/never")
    monkeypatch.setenv("LDAI_REDACT_PATTERNS", str(tmp_path / "typo.yaml"))
    with pytest.raises(InputError, match="typo.yaml"):
        recorder_for(tmp_path / "runs.db")


def test_a_backlog_is_stored_whole_and_in_order_by_the_time_that_a_flush_returns(store, target, release):
    recorder, runs = recorder_for(target), [served() for _ in range(1_700)]
    recorder.add(lambda: release.wait() and None)
    for run in runs:
        recorder.add(run)
    release.set()
    assert recorder.flush(120)
    assert [row[0] for row in store.database.rows("SELECT id FROM ldai_runs ORDER BY seq")] == [run.id for run in runs]
    assert (recorder.depth, recorder.dropped) == (0, 0)
