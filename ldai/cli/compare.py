"""`ldai report`, `ldai diff` and `ldai pairs`. Each view is imported only when it is asked for."""

import importlib
import json
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Annotated, NamedTuple

import click

from ldai.cli.comparison_options import Control, PairBy, comparison_options, gathers, with_progress
from ldai.cli.options import AsJson, Database
from ldai.cli.signatures import Argument, Option
from ldai.compare import api
from ldai.compare.options import Options
from ldai.compare.result import Comparison
from ldai.core.errors import InputError
from ldai.core.values import Json
from ldai.reports import terminal
from ldai.reports.colours import paint_for
from ldai.reports.severity import Level, fails

_FILE = click.Path(dir_okay=False, readable=False, path_type=Path)

ShadowId = Annotated[str | None, Option("--shadow", metavar="ID", help="Only this shadow, or this candidate.")]


class Output(NamedTuple):
    """How to show comparisons. The fields are command-line options."""

    as_json: AsJson = False
    markdown: Annotated[bool, Option("--markdown", help="Print Markdown, for a pull request.")] = False
    html: Annotated[Path | None, Option(metavar="FILE", type=_FILE, help="Also write a web page.")] = None
    output_json: Annotated[Path | None, Option(metavar="FILE", type=_FILE, help="Also write the JSON.")] = None
    fail_on: Annotated[
        Level,
        Option(metavar="LEVEL", help="Exit 1 on: reject, wait (or reject), never, severe, moderate or minor."),
    ] = "reject"

    def check(self, *inputs: object) -> None:
        """Refuse a mistake before the comparison is paid for."""
        if self.as_json and self.markdown:
            raise InputError("Choose --json or --markdown. For both, add --output-json FILE to --markdown.")
        read = {os.path.realpath(path) for path in inputs if isinstance(path, str)}
        for path in filter(None, (self.html, self.output_json)):
            if os.path.realpath(path) in read or path.suffix in (".agentlog", ".db"):
                raise InputError(f"{path} would overwrite a recording, a store or an input. Choose another name.")

    def show(self, comparisons: Sequence[Comparison], data: Json, options: Options, db: str | None = None) -> None:
        if self.as_json:
            text = json.dumps(data, indent=2)
        elif self.markdown:
            text = _view("comparison_markdown").render(comparisons, db, options).rstrip()
        else:
            width = max(shutil.get_terminal_size((110, 0)).columns, 60)
            text = terminal.render(comparisons, db, paint_for(sys.stdout), width, options)
        try:
            print(text, flush=True)
        except BrokenPipeError:
            # A reader that leaves early, as `head` does, changes neither the files nor the exit status.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if self.output_json:
            _write(self.output_json, json.dumps(data, indent=2) + "\n")
        if self.html:
            _write(self.html, _view("html").render(comparisons, db, options))
        raise SystemExit(fails(comparisons, self.fail_on))


def _view(name: str) -> ModuleType:
    return importlib.import_module(f"ldai.reports.{name}")


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    print(f"Wrote {path}", file=sys.stderr)


@gathers("options", comparison_options)
@gathers("output", Output)
def report(
    output: Output,
    options: Options,
    config: Annotated[str | None, Argument(metavar="[CONFIG]", help="A config's key. Default: all.")] = None,
    shadow: ShadowId = None,
    db: Database = None,
) -> None:
    """Compare each shadow with its primary: promote, reject or wait. Look as often as you like.

    Exits 1 if any is rejected, unless one of its variations has been edited since.
    """
    output.check(db, *options.values())
    if config and config.endswith(".agentlog"):
        raise InputError("report reads the store. For recordings: ldai diff BASELINE CANDIDATE.")
    with with_progress(options) as watched:
        comparisons = api.report(db, config, shadow=shadow, **watched)
    output.show(comparisons, {"comparisons": [comparison.to_json() for comparison in comparisons]}, options, db)


@gathers("options", comparison_options)
@gathers("output", Output)
def diff(
    output: Output,
    options: Options,
    baseline: Annotated[str, Argument(metavar="BASELINE", help="An .agentlog file, or a folder of them.")],
    candidate: Annotated[str, Argument(metavar="CANDIDATE", help="The same, after the change.")],
    pair_by: PairBy = None,
    control: Control = None,
) -> None:
    """Compare two recordings: promote, reject or wait. Exits 1 on reject."""
    output.check(baseline, candidate, control, *options.values())
    with with_progress(options) as watched:
        comparison = api.diff(baseline, candidate, pair_by=pair_by, control=control, **watched)
    output.show([comparison], comparison.to_json(), options)


@gathers("options", comparison_options)
def pairs(
    options: Options,
    sources: Annotated[
        list[str] | None,
        Argument(metavar="[CONFIG | BASELINE CANDIDATE]", help="A config in the store, or two recordings."),
    ] = None,
    axis: Annotated[str | None, Option("--axis", metavar="AXIS", help="Only pairs with harm on it.")] = None,
    search: Annotated[str, Option(metavar="TEXT", help="Only pairs that hold this text.")] = "",
    limit: Annotated[int, Option("--limit", "-n", metavar="N", min=0, help="How many; 0 for all.")] = 10,
    shadow: ShadowId = None,
    db: Database = None,
    pair_by: PairBy = None,
    control: Control = None,
    as_json: AsJson = False,
) -> None:
    """Show the pairs of a comparison, worst first, with a word-level diff."""
    pair_views = _view("pairs")
    pair_views.check_axis(axis)
    with with_progress(options) as watched:
        match sources:
            case None | []:
                comparisons = api.report(db, shadow=shadow, **watched)
            case [config] if not config.endswith(".agentlog"):
                comparisons = api.report(db, config, shadow=shadow, **watched)
            case [baseline, candidate]:
                comparisons = [api.diff(baseline, candidate, pair_by=pair_by, control=control, **watched)]
            case _:
                raise InputError("Give a config's key, or two recordings: ldai pairs BASELINE CANDIDATE.")
    chosen = [pair_views.select(comparison, axis, search, limit=limit) for comparison in comparisons]
    print(
        json.dumps(pair_views.to_json(chosen), indent=2)
        if as_json
        else pair_views.render(chosen, paint_for(sys.stdout))
    )
