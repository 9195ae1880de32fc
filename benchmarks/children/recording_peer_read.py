"""Prints the CPU seconds that shadow-diff takes to read an .agentlog file."""

import sys
import time
import timeit
from pathlib import Path

from shadow import _core

path = Path(sys.argv[1])
print(min(timeit.repeat(lambda: _core.parse_agentlog(path.read_bytes()), "gc.enable()", time.process_time, 3, 1)))
