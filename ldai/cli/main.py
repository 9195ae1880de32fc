"""The table of commands. Only the module of the command that runs is imported."""

import contextlib
import importlib
import os
import sys
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from ldai.core.errors import LdaiError

# Name: (module in this package, a function or a Typer in it, one line of help).
COMMANDS = {
    "init": ("init", "init", "Write a starter flags file and app."),
    "flags": ("flags", "app", "Check a flags file, or explain what a context gets."),
    "shadow": ("shadow", "app", "Add, list and stop shadows."),
    "doctor": ("doctor", "doctor", "Check flags, keys, store and extras, and say what to fix."),
    "report": ("compare", "report", "Compare each shadow with its primary: promote, reject or wait."),
    "diff": ("compare", "diff", "Compare two .agentlog files or folders."),
    "pairs": ("compare", "pairs", "Show the pairs of a comparison, worst first."),
    "traces": ("look", "traces", "List recent runs."),
    "inspect": ("look", "inspect", "Show the steps of one run."),
    "waterfall": ("look", "waterfall", "Show where one run's time went."),
    "cost": ("look", "cost", "Show spend by model, task or config."),
    "prune": ("retention", "prune", "Delete old runs."),
    "forget": ("retention", "forget", "Delete one context's runs."),
    "record": ("record", "record", "Record the model calls of a program, unchanged."),
    "import": ("agentlog", "import_", "Read .agentlog files into the store."),
    "export": ("agentlog", "export", "Write stored runs as an .agentlog file."),
    "join": ("agentlog", "join", "Merge the .agentlog files of one trace."),
    "redact": ("agentlog", "redact", "Remove secrets from an .agentlog file, or check for them."),
    "gate": ("gate", "gate", "Check a trace against a policy."),
    "eval": ("invariants", "app", "Learn invariants from runs, and check runs against them."),
    "scan": ("scan", "scan", "Find outputs that changed while their inputs did not."),
    "replay": ("replay", "replay", "Run recorded traffic, or one step, again."),
    "bisect": ("bisect", "bisect", "Find the change that causes a regression."),
    "diagnose-pr": ("diagnose", "diagnose_pr", "Write a pull request comment with the verdict and its cause."),
    "gate-pr": ("diagnose", "gate_pr", "Another name for diagnose-pr."),
    "verify-fix": ("diagnose", "verify_fix", "Check that a fix repairs the traces that a diagnosis found affected."),
    "certify": ("certify", "certify", "Write a release certificate."),
    "verify-cert": ("certify", "verify_cert", "Check a release certificate, offline."),
    "mcp-serve": ("mcp", "mcp_serve", "Serve these commands to an MCP client over stdio."),
}


def _version(wanted: bool) -> None:
    if wanted:
        print(importlib.import_module("importlib.metadata").version("ldai-shadow"))
        raise typer.Exit


def _root(
    _: Annotated[bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    """Try a prompt or model on real traffic without serving it, and get a verdict you can trust.

    Exit status: 0 fine, 1 a regression or violation was found, 2 bad input or usage.
    """


def _build(chosen: str | None) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_root)
    if chosen not in COMMANDS:
        for name, (_, _, summary) in COMMANDS.items():
            app.command(name, short_help=summary)(lambda: None)
        return app
    module, attribute, _ = COMMANDS[chosen]
    command = getattr(importlib.import_module(f"ldai.cli.{module}"), attribute)
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=chosen)
    else:
        app.command(chosen, context_settings=getattr(command, "context_settings", None))(command)
    return app


def main(args: Sequence[str] | None = None) -> NoReturn:
    """Run one command, and exit."""
    args = list(sys.argv[1:] if args is None else args)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError):
            stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        _build(next((word for word in args if word != "--"), None))(args, prog_name="ldai")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (LdaiError, OSError) as error:
        text = importlib.import_module("ldai.reports.text")
        print(f"ldai: {text.printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    sys.exit(0)
