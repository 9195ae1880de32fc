"""Reads a process's peak memory. Peers' environments import this too, so it needs only the standard library."""

from pathlib import Path


def peak_mb(pid: int | str = "self") -> float:
    # getrusage would count the memory of the parent at the moment of the fork.
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024
