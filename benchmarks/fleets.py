"""Runs the servers of examples/servers on real Redis and PostgreSQL, and reads their use of the machine from /proc."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness import ROOT
from tests.support.launchdarkly import StandIn
from tests.support.postgres import running_postgres
from tests.support.processes import SERVERS, Process, python, running_redis, until
from tests.support.scripted_model import ScriptedModel
from tests.support.serving import KEY


class Use(NamedTuple):
    cpu_s: float
    """With that of the children which it has waited for."""
    memory_mb: float
    threads: int


def use_of(pid: int) -> Use:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    cpu_s = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return Use(cpu_s, int(fields[21]) * os.sysconf("SC_PAGE_SIZE") / 2**20, int(fields[17]))


def children_of(process: Process) -> list[int]:
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(stat.read_text().rpartition(")")[2].split()[1]) == process.pid:
                found.append(int(stat.parent.name))
    return found


def cpu_of(*servers: Process) -> float:
    total = 0.0
    for pid in [pid for server in servers for pid in (server.pid, *children_of(server))]:
        with contextlib.suppress(OSError):
            total += use_of(pid).cpu_s
    return total


def memory_of(server: Process) -> float:
    """That of its largest process."""
    found = [use_of(server.pid).memory_mb]
    for pid in children_of(server):
        with contextlib.suppress(OSError):
            found.append(use_of(pid).memory_mb)
    return max(found)


@contextlib.contextmanager
def surroundings(flag: dict[str, Any]) -> Iterator[tuple[StandIn, dict[str, str]]]:
    """LaunchDarkly's stand-in, and the variables that lead to it, a model, Redis and PostgreSQL."""
    with StandIn({KEY: flag}) as ld, ScriptedModel() as model, running_redis() as redis, running_postgres() as postgres:
        places = {"REDIS_URL": redis.url, "LDAI_DB": postgres.new_database()}
        yield ld, {**ld.environment, **model.environment, **places, "PYTHONPATH": f"{ROOT}:{ROOT}/benchmarks/children"}


@contextlib.contextmanager
def celery_worker(name: str, processes: int, env: dict[str, str]) -> Iterator[Process]:
    options = ("--hostname", name, "--concurrency", processes, "--without-mingle", "--without-gossip")
    with python("-m", "celery", "--app", "fleet_app:celery", "worker", *options, env=env, cwd=SERVERS) as worker:
        until(lambda: len(children_of(worker)) >= processes, explain=lambda: worker.log)
        yield worker
