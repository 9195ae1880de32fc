import subprocess
import sys

import pytest

PROGRAM = """
import gc, os, threading
from ldai.background.lifecycle import Deadline
from ldai.background.pacing import Pacer
from ldai.background.pool import Pool

class Job:
    timeout = 60

    def run(self):
        together.wait()
        together.wait()

{setting}
before, together, pool = gc.get_threshold(), threading.Barrier({jobs} + 1), Pool("shadow", {jobs}, 0, Pacer())
pool.submit([Job() for _ in range({jobs})])
together.wait()
print(gc.get_threshold()[0] - before[0], flush=True)
if not (child := os.fork()):
    os._exit(gc.get_threshold() != before)
assert os.waitpid(child, 0)[1] == 0
together.wait()
pool.close(Deadline(60))
for thread in threading.enumerate()[1:]:
    thread.join()
assert gc.get_threshold() == before
"""


@pytest.mark.parametrize(
    ("setting", "jobs", "added"),
    [("", 3, 600), ("", 60, 10_000), ("gc.set_threshold(50_000)", 3, 0), ("gc.set_threshold(0)", 3, 0)],
    ids=["a few", "very many", "the application's own", "switched off"],
)
def test_shadows_raise_pythons_own_threshold_only_while_their_threads_live(setting, jobs, added):
    program = PROGRAM.format(setting=setting, jobs=jobs)
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == (0, f"{added}\n"), ran.stderr
