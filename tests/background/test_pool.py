import random
import threading

from ldai.background.lifecycle import Deadline
from ldai.background.pool import Pool


class Job:
    def __init__(self, action=int, timeout=60):
        self.action, self.timeout, self.ends = action, timeout, []

    def run(self):
        self.action()
        self.ends.append("ran")

    def stop(self, ending):
        self.ends.append(ending)


def test_a_burst_wakes_every_sleeping_worker():
    pool = Pool("test", 8, 0)
    for _ in range(20):
        together = threading.Barrier(8, timeout=30)
        jobs = [Job(together.wait) for _ in range(8)]
        for job in jobs:
            pool.submit([job])
        assert pool.drain(Deadline(60))
        assert [job.ends for job in jobs] == [["ran"]] * 8
    pool.close(Deadline(60))


def test_every_job_of_many_threads_ends_exactly_once():
    pool, rng = Pool("test", 4, 50), random.Random(7)
    batches = [[[Job() for _ in range(rng.randint(1, 3))] for _ in range(300)] for _ in range(6)]
    threads = [threading.Thread(target=lambda own=own: list(map(pool.submit, own))) for own in batches]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert pool.close(Deadline(60)) == 0
    ends = {tuple(job.ends) for own in batches for batch in own for job in batch}
    assert ("ran",) in ends and ends <= {("ran",), ("dropped",)}
