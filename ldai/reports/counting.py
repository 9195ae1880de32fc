"""Shows how many runs a long command has read."""

from collections.abc import Iterable, Iterator

from ldai.core.run import Run
from ldai.reports.status_line import StatusLine


def counting(runs: Iterable[Run], line: StatusLine) -> Iterator[Run]:
    for count, run in enumerate(runs):
        if not count % 100:
            line.count("Runs read", count, None)
        yield run
