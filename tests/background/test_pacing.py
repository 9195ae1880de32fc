import threading

import pytest

from ldai.background import pacing
from ldai.background.lifecycle import Deadline
from ldai.background.pool import Pool
from tests.support.faces import USER
from tests.support.flagfiles import eventually


class Clocks:
    """A process whose clocks move only when the test says so."""

    def __init__(self, monkeypatch):
        self.wall = self.cpu = 0.0
        monkeypatch.setattr(pacing, "monotonic", lambda: self.wall)
        monkeypatch.setattr(pacing, "process_time", lambda: self.cpu)


def started_a_second(clocks, served_share, cost):
    """Of 100 jobs that are offered each second, once the burst is spent."""
    pacer, started = pacing.Pacer(), 0
    for tick in range(4_000):
        clocks.wall += 0.01
        clocks.cpu += 0.01 * served_share
        if not pacer.delay():
            clocks.cpu += cost
            pacer.spent(cost)
            started += tick >= 2_000
    return started / 20


@pytest.mark.parametrize(
    ("served_share", "cost", "expected"),
    [(0.2, 0.002, 100), (0.5, 0.005, 40), (1.0, 0.005, 20), (4.0, 0.005, 20), (1.0, 0.0005, 100)],
    ids=["room for all", "room for some", "no room", "other cores busy", "cheap jobs"],
)
def test_jobs_get_the_cpu_that_is_left_and_never_none(monkeypatch, served_share, cost, expected):
    assert started_a_second(Clocks(monkeypatch), served_share, cost) == pytest.approx(expected, abs=2)


@pytest.fixture
def short_of_cpu(monkeypatch):
    """Jobs are held until this is cleared."""
    (short := threading.Event()).set()
    monkeypatch.setattr(pacing.Pacer, "delay", lambda self: 0.01 if short.is_set() and not self._lifts else 0)
    return short


def test_held_shadows_wait_in_the_bounded_queue_and_run_when_there_is_room(sandbox, short_of_cpu):
    sandbox.serve("bot", shadows={"small": {}})
    client = sandbox.client(max_shadows=2, max_queued_shadows=3)
    for _ in range(7):
        client.config("bot", USER).invoke("Hello")
    assert (client.stats().queued, client.stats().shadows["dropped"]) == (5, 2)
    short_of_cpu.clear()
    eventually(lambda: client.stats().shadows["completed"] == 5)


def test_a_flush_and_a_task_are_never_held(sandbox, short_of_cpu):
    sandbox.serve("bot", shadows={"small": {}})
    client = sandbox.client()
    [task] = client.config("bot", USER, skip_shadows=True).invoke("Hello").shadow_tasks
    assert client.run_shadow(task).status == "completed"
    client.config("bot", USER).invoke("Hello")
    assert client.flush(60)
    assert client.stats().shadows["completed"] == 2


def test_a_pool_tells_its_pacer_what_each_job_cost():
    class Sum:
        timeout = 60

        def run(self):
            sum(range(200_000))

    pool = Pool("test", 1, 10, pacer := pacing.Pacer())
    pool.submit([Sum(), Sum()])
    pool.close(Deadline(60))
    assert len(pacer._costs) == 2 and min(pacer._costs) > 0
