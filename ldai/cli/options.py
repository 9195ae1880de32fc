"""Options that several commands share."""

from typing import Annotated

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Database = Annotated[
    str | None,
    typer.Option("--db", metavar="PATH|URL", help="The store. Default: LDAI_DB, or else ~/.ldai/ldai.db."),
]
