"""Runs a command, and writes its wall time, CPU time, peak memory and exit status to the descriptor named first.

A child's peak memory starts at its parent's, so the parent has to be as small as this.
"""

import os
import sys
import time

start = time.perf_counter()
_, status, used = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
figures = (time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
os.write(int(sys.argv[1]), " ".join(map(str, (*figures, os.waitstatus_to_exitcode(status)))).encode())
