"""The table of commands. Only the module of the command that runs is imported."""

import atexit
import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import click

from ldai.cli.signatures import InOrder, command
from ldai.core.errors import LdaiError
from ldai.core.release import __version__

# Name: (module in this package, a function or a group in it, one line of help).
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
    "verify-fix": ("verify_fix", "verify_fix", "Check that a fix repairs the traces that a diagnosis found affected."),
    "certify": ("certify", "certify", "Write a release certificate."),
    "verify-cert": ("certify", "verify_cert", "Check a release certificate, offline."),
    "mcp-serve": ("mcp", "mcp_serve", "Serve these commands to an MCP client over stdio."),
}


_ABOUT = """Try a prompt or model on real traffic without serving it, and get a verdict you can trust.

Exit status: 0 fine, 1 a regression or violation was found, 2 bad input or usage.
"""


def _build(chosen: str | None) -> click.Group:
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
    app = click.version_option(__version__, message="%(version)s")(InOrder(help=_ABOUT, context_settings=settings))
    if chosen not in COMMANDS:
        for name, (_, _, summary) in COMMANDS.items():
            app.add_command(click.Command(name, short_help=summary))
        return app
    module, attribute, _ = COMMANDS[chosen]
    found = getattr(importlib.import_module(f"ldai.cli.{module}"), attribute)
    app.add_command(found if isinstance(found, click.Group) else command(found, chosen), chosen)
    return app


def _collect_less() -> None:
    """A command keeps most of what it imports and reads, so looking for garbage, at exit too, mostly wastes time."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def main(args: Sequence[str] | None = None) -> NoReturn:
    """Run one command, and exit."""
    if args is None:
        _collect_less()
    args = list(sys.argv[1:] if args is None else args)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError):
            stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        app = _build(next((word for word in args if word != "--"), None))
        # click's own main would exit 1 for Ctrl-C or a closed pipe, and 1 means a regression here.
        with app.make_context("ldai", args) as context:
            app.invoke(context)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (LdaiError, OSError) as error:
        text = importlib.import_module("ldai.reports.text")
        print(f"ldai: {text.printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    except click.exceptions.Exit as ended:
        sys.exit(ended.exit_code)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception:
        # Left to itself, Python would exit 1, which means a regression.
        sys.excepthook(*sys.exc_info())
        sys.exit(2)
    sys.exit(0)
