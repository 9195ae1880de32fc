"""`ldai flags check`, `explain` and `schema`."""

import importlib
from pathlib import Path
from typing import Annotated, Literal

import typer

from ldai.cli.options import AsJson
from ldai.flags.check import check_file
from ldai.flags.reading import find_any, find_flags, split_file
from ldai.reports import flags as views

app = typer.Typer(no_args_is_help=True, help="Check a flags file, or explain what a context gets.")

FlagsFile = Annotated[
    Path | None, typer.Option("--flags", help="The flags file. Default: LDAI_FLAGS, or else ./flags.yaml or .json.")
]
ShadowsFile = Annotated[Path | None, typer.Option("--shadows", help="A shadows file.")]


@app.command()
def check(
    file: Annotated[Path | None, typer.Argument(help="A flags or shadows file.")] = None,
    flags: FlagsFile = None,
    shadows: ShadowsFile = None,
    as_json: AsJson = False,
) -> None:
    """List every mistake in a flags or shadows file, with its place. Exits 1 if there is one."""
    result = check_file(find_any(file, flags, shadows))
    print(views.checked(result, as_json))
    raise typer.Exit(1 if result.problems else 0)


@app.command()
def explain(
    words: Annotated[list[str], typer.Argument(metavar="KEY [FILE]", help="The config's key.")],
    context: Annotated[
        list[str], typer.Option("--context", "-c", help="JSON, @FILE, a user's key, or name=value. It may be repeated.")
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


@app.command()
def schema(kind: Annotated[Literal["flags", "shadows"], typer.Argument()] = "flags") -> None:
    """Print the JSON Schema of a flags or shadows file, for an editor."""
    print(importlib.import_module("ldai.flags.schemas").json_schema(kind))
