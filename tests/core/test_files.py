import subprocess
import sys

import ldai
from ldai.core.files import is_database


def test_asking_whether_a_file_is_a_store_leaves_this_process_its_locks(tmp_path):
    with ldai.Store(path := tmp_path / "runs.db") as store:
        store.write([ldai.Run("a", "recorded", "task", "completed", 1.0)])
        assert is_database(path)
        take = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'r+b'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
        assert b"BlockingIOError" in subprocess.run([sys.executable, "-c", take, path], capture_output=True).stderr
    assert is_database(path)
    assert not any(map(is_database, (__file__, tmp_path, tmp_path / "absent")))
