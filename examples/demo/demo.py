"""Serves questions through a flag, runs a shadow of each on other models, and ends with a verdict."""

import argparse
import json
import os
import shlex
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import side_by_side
from models import TIMEOUT_SECONDS, Models, start
from options import parse_options
from questions import BUILT_IN, read_questions
from rich.console import Console

import ldai
from ldai.reports import colours, terminal
from ldai.reports.html import page
from ldai.reports.status_line import StatusLine
from ldai.reports.text import printable
from ldai.store.database import Store

OUTPUTS = ("flags.json", "prices.json", "report.html", "runs.db", "runs.db-wal", "runs.db-shm")


def claim(folder: Path) -> None:
    """Mark the folder as the demo's, unless that would cost someone a file."""
    if folder.is_file():
        raise ldai.InputError(f"{folder} is a file. Pass a folder as --output.")
    mark = folder / ".ldai-demo"
    if not mark.exists() and (taken := [name for name in OUTPUTS if (folder / name).exists()]):
        raise ldai.InputError(f"{folder / taken[0]} is not the demo's, and would be replaced. Pass another --output.")
    folder.mkdir(parents=True, exist_ok=True)
    mark.touch()


def flags_for(models: Models, max_tokens: int) -> dict[str, Any]:
    def variation(model: str) -> dict[str, Any]:
        prompt = "You are a helpful assistant. Answer in plain words."
        return {"provider": "OpenAI", "model": model, "parameters": {"max_tokens": max_tokens}, "instructions": prompt}

    config = {
        "serve": models.primary,
        "variations": {model: variation(model) for model in (models.primary, *models.shadows)},
        "shadows": [{"variation": model, "rate": 1} for model in models.shadows],
    }
    return {"configs": {models.config: config}}


def serve(client: ldai.Client, questions: list[str], models: Models) -> None:
    """Ask each question as another user. The client starts the shadows by itself."""

    def ask(number: int) -> None:
        with suppress(Exception):  # The store keeps a failed request, and the tables show it.
            client.config(models.config, {"kind": "user", "key": f"user-{number}"}).invoke(questions[number])

    users = ThreadPoolExecutor(models.at_once)
    with StatusLine(sys.stderr) as status:
        for done, _ in enumerate(users.map(ask, range(len(questions))), 1):
            status.count("Serving", done, len(questions))
        users.shutdown()
        status.show("Waiting for the last shadows")
        client.shutdown(TIMEOUT_SECONDS)


def conclude(store: Store, models: Models, folder: Path, console: Console) -> None:
    database, html = str(folder / "runs.db"), folder / "report.html"
    options: dict[str, Any] = {}
    if models.prices:
        options["prices"] = folder / "prices.json"
        options["prices"].write_text(json.dumps(models.prices, indent=2))
    with StatusLine(sys.stderr, quiet_for=1) as status:
        options["progress"] = status.count
        comparisons = ldai.report(
            store, judge=models.judge, handlers={"*": models.answer}, semantic="lexical", **options
        )
    html.write_text(page.render(comparisons, database), encoding="utf-8")
    paint = colours.paint_for(sys.stdout)
    print(terminal.render(comparisons, database, paint, console.width), end="\n\n")
    console.rule("Verdict", style="none")
    for comparison in comparisons:
        print(terminal.headline(comparison, paint), f"  {printable(comparison.reason)}", sep="\n")
    console.print(f"\n{models.about}")
    if models.prices:
        server = shlex.join([sys.executable, str(Path(__file__).with_name("simulated_model.py"))])
        print(f'For "ldai bisect", start them again, and pass their URL as --base-url:\n  {server}')
    command = [Path(sys.executable).with_name("ldai"), "pairs", "--db", database]
    print(f"Every pair: {shlex.join(map(str, command))}\nThe page:   {html.resolve()}")


def run(options: argparse.Namespace, running: ExitStack) -> None:
    console, folder = Console(markup=False, highlight=False, emoji=False), options.output
    questions = (read_questions(options.questions) if options.questions else BUILT_IN)[: options.limit]
    claim(folder)
    models = start(options, running)
    console.print(models.about, style="bold")
    console.print(f"Users get {models.primary}. Shadows, which no user sees, go to {' and '.join(models.shadows)}.")
    with console.status("Greeting the models"):
        models.check(options.max_tokens)

    for name in OUTPUTS:
        (folder / name).unlink(missing_ok=True)
    (folder / "flags.json").write_text(json.dumps(flags_for(models, options.max_tokens), indent=2))
    client = ldai.Client(
        flags=folder / "flags.json",
        store=folder / "runs.db",
        handlers={"*": models.answer},
        shadow_timeout_ms=TIMEOUT_SECONDS * 1000,
    )
    serve(client, questions, models)
    with Store(folder / "runs.db") as store:
        console.print(f"\nQuestions asked, each by another user: {len(questions):,}\n")
        side_by_side.show(store.shadow_pairs(), options.show, console)
        conclude(store, models, folder, console)


def main() -> None:
    sys.stdout.reconfigure(errors="replace", line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with ExitStack() as running:
            run(parse_options(__doc__), running)
    except (ldai.LdaiError, OSError) as error:
        print(f"demo: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        # An ordinary exit would wait for every request that is under way.
        os._exit(130)


if __name__ == "__main__":
    main()
