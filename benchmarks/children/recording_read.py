"""Prints the CPU seconds that one way of reading an .agentlog file takes.

Each way has a process to itself, since the collector's work grows with all that a process has loaded.
"""

import importlib
import sys
import time
import timeit
from collections import deque
from pathlib import Path

way, path = sys.argv[1], Path(sys.argv[2])
module = importlib.import_module("shadow._core" if way == "peer" else "ldai.store.agentlog")
# shadow-diff gives a list of records, and checks no id.
WAYS = {
    "peer": lambda: module.parse_agentlog(path.read_bytes()),
    "read records into a list": lambda: list(module.read_records(path, check_ids=False)),
    "stream records": lambda: deque(module.read_records(path, check_ids=False), 0),
    "stream records, checking ids": lambda: deque(module.read_records(path), 0),
    "stream runs, checking ids": lambda: deque(module.read_runs(path), 0),
}
print(min(timeit.repeat(WAYS[way], "gc.enable()", time.process_time, 3, 1)))
