"""The demo's command line."""

import argparse
import os
from pathlib import Path


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number from 1")
    return int(text)


def parse_options(description: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=description)
    add = parser.add_argument
    add(
        "--questions", type=Path, metavar="FILE", help='one on each line, or JSONL, JSON or CSV with a "question" field'
    )
    add("--limit", type=positive, metavar="N", help="ask only the first N (default: all, or 8 with --local)")
    where = parser.add_mutually_exclusive_group().add_argument
    where("--base-url", metavar="URL", help="an OpenAI-compatible server, such as http://localhost:11434/v1")
    where("--local", action="store_true", help="download two small real models, and run them with llama.cpp")
    add("--key-from", metavar="VARIABLE", help="the environment variable that holds the key for --base-url")
    add("--primary", metavar="MODEL", help="the model that is served")
    add("--shadow", action="append", metavar="MODEL", help="a candidate; may be repeated")
    add("--judge", metavar="MODEL", help="a model that compares the answers")
    add("--max-tokens", type=positive, metavar="N", help="the longest answer (default: 400, or 48 with --local)")
    add("--show", type=positive, default=3, metavar="N", help="questions to print with their answers (default: 3)")
    add("--cache", type=Path, default=Path("~/.cache/ldai-demo"), metavar="FOLDER", help="for --local (%(default)s)")
    add("--output", type=Path, default=Path("demo-output"), metavar="FOLDER", help="default: %(default)s")
    options = parser.parse_args()
    if options.base_url is not None and not options.base_url.startswith(("http://", "https://")):
        parser.error("--base-url must start with http:// or https://")
    if options.base_url and not (options.primary and options.shadow):
        parser.error("--base-url needs --primary MODEL and --shadow MODEL")
    if options.key_from and not (options.base_url and os.environ.get(options.key_from)):
        parser.error("--key-from goes with --base-url, and takes the name of an environment variable that is set")
    if options.local and (options.primary or options.shadow or options.judge):
        parser.error("--local chooses its own models; for others, use --base-url")
    options.limit = options.limit or (8 if options.local else None)
    options.max_tokens = options.max_tokens or (48 if options.local else 400)
    return options
