"""`ldai init`."""

from pathlib import Path
from typing import Annotated

import typer

from ldai.flags.starter import write_starter
from ldai.reports import flags as views


def init(folder: Annotated[Path, typer.Argument(help="Where to write them.")] = Path()) -> None:
    """Write a starter flags.yaml and app.py. A file that exists is never overwritten."""
    print(views.starter(write_starter(folder)))
