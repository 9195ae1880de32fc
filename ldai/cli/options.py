"""Options that several commands share."""

from typing import Annotated

from ldai.cli.signatures import Option

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Database = Annotated[
    str | None,
    Option("--db", metavar="PATH|URL", help="The store. Default: LDAI_DB, or else ~/.ldai/ldai.db."),
]
