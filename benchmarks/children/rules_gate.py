"""Times one tool's gate on a trace and a policy, and prints its figures as JSON. It runs in that tool's environment."""

import importlib
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def _checker(tool: str, policy: Any) -> tuple[Callable[[Any], Any], Callable[[str], Any]]:
    """The tool's check of records in memory, and of a file."""
    if tool == "ldai":
        gate = importlib.import_module("ldai").gate
        return (lambda trace: gate(trace, policy).violations,) * 2
    rules, core = importlib.import_module("shadow.hierarchical"), importlib.import_module("shadow._core")

    def check(records: Any) -> Any:
        return rules.check_policy(records, rules.load_policy(policy))

    return check, lambda path: check(core.parse_agentlog(Path(path).read_bytes()))


def _milliseconds(check: Callable[[Any], Any], trace: Any) -> tuple[float, int]:
    """The best time, and the number of violations."""
    times: list[float] = []
    while len(times) < 7 and sum(times) < 1.5:
        began = time.process_time()
        violations = check(trace)
        times.append(time.process_time() - began)
    return min(times) * 1000, len(violations)


def measure(tool: str, trace: str, policy: str) -> dict[str, float]:
    in_memory, from_file = _checker(tool, json.loads(Path(policy).read_text()))
    file_ms, _ = _milliseconds(from_file, trace)
    records = [json.loads(line) for line in Path(trace).read_bytes().splitlines()]
    records_ms, violations = _milliseconds(in_memory, records)
    return {"a file": file_ms, "records": records_ms, "violations": violations}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
