"""`ldai init`."""

from pathlib import Path
from typing import Annotated

from ldai.cli.signatures import Argument
from ldai.flags.starter import write_starter
from ldai.reports.starter import render


def init(folder: Annotated[Path, Argument(help="Where to write them.")] = Path()) -> None:
    """Write a starter flags.yaml and app.py. A file that exists is never overwritten."""
    print(render(write_starter(folder)))
