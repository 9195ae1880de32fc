"""Says what `ldai init` wrote, and what to do next."""

from collections.abc import Mapping
from pathlib import Path

from ldai.reports.text import printable


def render(files: Mapping[Path, bool]) -> str:
    lines = [
        f"Wrote {path}." if is_new else f"Left {path} as it is: it exists already." for path, is_new in files.items()
    ]
    *_, (app, is_new) = files.items()
    return "\n".join(map(printable, [*lines, f"Next, run `python {app}` and then `ldai report`."] if is_new else lines))
