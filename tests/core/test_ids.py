import subprocess
import sys
import uuid

from ldai.core.ids import new_id

FORKS = """
import os
from ldai.core import ids

ids.time_ns = lambda: 0
for _ in range(3):
    if os.fork() == 0:
        print(ids.new_id(), flush=True)
        os._exit(0)
    os.wait()
"""


def test_run_ids_are_distinct_uuids():
    made = {new_id() for _ in range(10_000)}
    assert len(made) == 10_000
    assert {uuid.UUID(each).version for each in made} == {4}


def test_forked_workers_make_different_ids_at_the_same_instant():
    assert len(set(subprocess.check_output([sys.executable, "-c", FORKS], text=True).split())) == 3
