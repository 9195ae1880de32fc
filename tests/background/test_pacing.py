import itertools
import threading

import pytest

from ldai.background import pacing
from ldai.background.lifecycle import Deadline
from ldai.background.pool import Pool
from tests.support.faces import USER
from tests.support.flagfiles import eventually


class Process:
    """Its clocks move only as its pacer sleeps and its jobs run. Served requests take a share of a core meanwhile."""

    def __init__(self, monkeypatch, served_share, timer_slack=0.0):
        self.wall = self.cpu = self.locked_until = 0.0
        self._served_share, self._timer_slack = served_share, timer_slack
        monkeypatch.setattr(pacing, "perf_counter", lambda: self.wall)
        monkeypatch.setattr(pacing, "process_time", lambda: self.cpu)
        monkeypatch.setattr(pacing, "sleep", self.sleep)
        self.pacer = pacing.Pacer()

    def sleep(self, seconds):
        # A thread that holds the interpreter's lock hands it over after the switch interval.
        self.passes(seconds + self._timer_slack + (0.005 if self.wall < self.locked_until else 0))

    def passes(self, seconds):
        self.wall += seconds
        self.cpu += seconds * self._served_share

    def job(self, cost):
        """Returns how long it was held."""
        arrived = self.wall
        if self.pacer.holds_jobs():
            self.pacer.wait()
        self.cpu += cost
        self.pacer.spent(cost)
        return self.wall - arrived

    def started_a_second(self, cost):
        """Of 100 jobs that are offered each second, once the burst is spent."""
        started = 0
        for number in itertools.count():
            self.passes(max(0, number / 100 - self.wall))
            self.job(cost)
            if self.wall >= 40:
                return started / 20
            started += self.wall >= 20


@pytest.mark.parametrize(
    ("served_share", "cost", "expected"),
    [(0.2, 0.002, 100), (0.6, 0.005, 40), (1.0, 0.005, 20), (4.0, 0.005, 20), (1.0, 0.0005, 100)],
    ids=["room for all", "room for some", "no room", "other cores busy", "cheap jobs"],
)
def test_jobs_get_the_cpu_that_is_left_and_never_none(monkeypatch, served_share, cost, expected):
    assert Process(monkeypatch, served_share).started_a_second(cost) == pytest.approx(expected, abs=2)


@pytest.mark.parametrize("timer_slack", [0, 0.001], ids=["a fine timer", "a coarse timer"])
@pytest.mark.parametrize(("busy", "least", "most"), [(0, 0, 0.002), (0.02, 0.02, 0.03), (60, 0.05, 0.06)])
def test_a_job_waits_for_a_quiet_moment_but_not_for_ever(monkeypatch, timer_slack, busy, least, most):
    process = Process(monkeypatch, 0.1, timer_slack)
    process.started_a_second(0.005)
    process.locked_until = process.wall + busy
    assert least <= process.job(0.005) <= most


@pytest.fixture
def short_of_cpu(monkeypatch):
    """Jobs are held until this is cleared."""
    (short := threading.Event()).set()
    monkeypatch.setattr(pacing.Pacer, "_refill", lambda self: None)
    monkeypatch.setattr(pacing, "_CHEAP_SECONDS", 0)
    monkeypatch.setattr(pacing.Pacer, "_credit", property(lambda _: not short.is_set(), lambda *_: None), raising=False)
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
