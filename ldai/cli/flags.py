"""`ldai flags check`, `explain` and `schema`."""

import importlib
from pathlib import Path
from typing import Annotated, Literal

from ldai.cli.options import AsJson
from ldai.cli.signatures import Argument, Option, group
from ldai.flags.check import check_file
from ldai.flags.reading import find_any, find_flags, split_file
from ldai.reports import flags as views

FlagsFile = Annotated[
    Path | None, Option("--flags", help="The flags file. Default: LDAI_FLAGS, or else ./flags.yaml or .json.")
]
ShadowsFile = Annotated[Path | None, Option("--shadows", help="A shadows file.")]


def check(
    file: Annotated[Path | None, Argument(help="A flags or shadows file.")] = None,
    flags: FlagsFile = None,
    shadows: ShadowsFile = None,
    as_json: AsJson = False,
) -> None:
    """List every mistake in a flags or shadows file, with its place. Exits 1 if there is one."""
    result = check_file(find_any(file, flags, shadows))
    print(views.checked(result, as_json))
    raise SystemExit(1 if result.problems else 0)


def explain(
    words: Annotated[list[str], Argument(metavar="KEY [FILE]", help="The config's key.")],
    context: Annotated[
        list[str], Option("--context", "-c", help="JSON, @FILE, a user's key, or name=value. It may be repeated.")
    ],
    flags: FlagsFile = None,
    shadows: ShadowsFile = None,
    as_json: AsJson = False,
) -> None:
    """Show which rule, variation and shadows a context gets, and why."""
    file, (key,) = split_file(words, "KEY")
    # Only this command pays for loading ldclient.
    explaining = importlib.import_module("ldai.flags.explain")
    result = explaining.explain(find_flags(flags or file), key, explaining.typed_context(context), shadows)
    print(views.explanation(result, as_json))


def schema(kind: Annotated[Literal["flags", "shadows"], Argument()] = "flags") -> None:
    """Print the JSON Schema of a flags or shadows file, for an editor."""
    print(importlib.import_module("ldai.flags.schemas").json_schema(kind))


app = group("Check a flags file, or explain what a context gets.", check, explain, schema)
