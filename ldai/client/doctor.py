"""Checks an installation's flags, keys, store and extras. No finding holds the value of a key."""

import importlib
import os
import re
from collections.abc import Iterable, Iterator
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

from ldai.core.errors import InputError, LdaiError
from ldai.core.extras import how_to_install
from ldai.flags.check import check_file
from ldai.flags.reading import SHADOWS_NAMES, find_flags
from ldai.providers.anthropic import AnthropicHandler
from ldai.providers.openai import COMPATIBLE, AzureHandler, OpenAIHandler
from ldai.providers.registry import Builtins
from ldai.store.database import Store

_CLASSIC_SDK = "launchdarkly-server-sdk-ai"
_EXTRAS = {
    **{name: name for name in ("openai", "anthropic", "celery", "rq", "mcp")},
    "pydantic-ai": "pydantic_ai",
    "postgres": "psycopg",
    "embeddings": "onnxruntime",
    "sign": "cryptography",
}
_SDK_HANDLERS = {"openai": OpenAIHandler, "anthropic": AnthropicHandler}
_OWN_HANDLER = "or pass a handler of your own"
_MAX_SHOWN = 5


class Finding(NamedTuple):
    """`fail` keeps ldai from working. `warn` may, depending on what the application passes to its Client."""

    status: Literal["ok", "warn", "fail"]
    area: str
    message: str
    fix: str | None = None


def examine(flags: Path | None, shadows: Path | None, db: str | None, *, connect: bool = False) -> list[Finding]:
    """Nothing is sent to a provider, and to LaunchDarkly only with `connect`."""
    providers: set[str] = set()
    found = [*_source(flags, providers, connect)]
    if shadows := shadows or next(filter(Path.exists, map(Path, SHADOWS_NAMES)), None):
        found += _file("shadows", shadows, providers)
    return [*found, *_providers(providers), *_store(db), *_installation()]


def _source(flags: Path | None, providers: set[str], connect: bool) -> Iterator[Finding]:
    named = flags or os.environ.get("LDAI_FLAGS")
    if key := os.environ.get("LD_SDK_KEY"):
        yield _sdk_key(key, connect)
        if not named:
            return
        yield Finding("warn", "flags", "A flags file is used instead of LD_SDK_KEY.", "Keep one of the two.")
    try:
        path = find_flags(flags)
    except InputError:
        fix = "Run `ldai init`, or set LDAI_FLAGS to a flags file, or set LD_SDK_KEY."
        yield Finding("fail", "flags", "There is no flags file and no LaunchDarkly key.", fix)
    else:
        yield from _file("flags", path, providers)


def _file(area: str, path: Path, providers: set[str]) -> Iterator[Finding]:
    try:
        checked = check_file(path)
    except InputError as error:
        yield Finding("fail", area, str(error), "Mend the file, or name another.")
        return
    providers.update(checked.providers)
    if not checked.problems:
        yield Finding("ok", area, f"{path}: configs: {checked.configs}, shadows: {checked.shadows}.")
        return
    *first, last = [Finding("fail", area, problem.described(str(path))) for problem in checked.problems[:_MAX_SHOWN]]
    yield from [*first, last._replace(fix=f"Mend each mistake that `ldai flags check {path}` lists.")]


def _sdk_key(key: str, connect: bool) -> Finding:
    fix = "Copy the environment's server-side SDK key, which starts with sdk-, from LaunchDarkly."
    if key.startswith(("mob-", "api-")) or re.fullmatch(r"[0-9a-f]{24}", key):
        return Finding("fail", "keys", "LD_SDK_KEY holds a mobile key, an API token or a client-side id.", fix)
    if not re.fullmatch(r"[\w.-]+", key.strip(), re.ASCII):
        return Finding("fail", "keys", "LD_SDK_KEY holds quotes, spaces or other characters that no key has.", fix)
    if not connect:
        return Finding("ok", "keys", "LD_SDK_KEY is set. `ldai doctor --connect` tries it.")
    # Only this check pays for loading ldclient.
    options = {"send_events": False, "diagnostic_opt_out": True}
    client = importlib.import_module("ldai.flags.source").FlagSource(sdk_key=key, ld_options=options).client
    with client:
        if client.is_initialized():
            return Finding("ok", "keys", "LaunchDarkly accepts LD_SDK_KEY, and its flags arrived.")
        status = getattr(client.data_source_status_provider.status.error, "status_code", 0)
    if status in (401, 403):
        return Finding("fail", "keys", f"LaunchDarkly refuses LD_SDK_KEY (HTTP {status}).", fix)
    cause = f"answers HTTP {status}" if status else "cannot be reached"
    return Finding("fail", "flags", f"LaunchDarkly {cause}.", "Check the network, any proxy, and LD_STREAM_URI.")


def _providers(names: Iterable[str]) -> Iterator[Finding]:
    builtins = Builtins()
    handlers = {builtins.get(name) or name: name for name in sorted(names)}
    for handler, name in handlers.items():
        if isinstance(handler, str):
            fix = f"Check its spelling, {_OWN_HANDLER}."
            yield Finding("warn", "keys", f'No built-in handler serves the provider "{name}".', fix)
            continue
        extra = next((extra for extra, kind in _SDK_HANDLERS.items() if isinstance(handler, kind)), "pydantic-ai")
        if not (is_installed := find_spec(_EXTRAS[extra])):
            fix = f"{how_to_install(extra)}, {_OWN_HANDLER}."
            yield Finding("warn", "extras", f'The provider "{name}" needs the "{extra}" extra.', fix)
        if isinstance(handler, OpenAIHandler | AnthropicHandler):
            yield from (_variable(name, choices) for choices in _variables(handler))
        elif is_installed:
            yield Finding("ok", "keys", f'"{name}" goes through pydantic-ai, whose credentials are not checked.')


def _variables(handler: OpenAIHandler | AnthropicHandler) -> list[tuple[str, ...]]:
    """What a handler needs from the environment: one variable of each group."""
    if isinstance(handler, AnthropicHandler):
        return [("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")]
    if isinstance(handler, AzureHandler):
        return [("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"), ("AZURE_OPENAI_ENDPOINT",)]
    if (provider := getattr(handler, "_provider", None)) in COMPATIBLE and provider:
        return [] if provider.local else [provider.keys]
    return [("OPENAI_API_KEY",)]


def _variable(provider: str, choices: tuple[str, ...]) -> Finding:
    if not (name := next(filter(os.environ.get, choices), None)):
        fix = f"Set {' or '.join(choices)}, {_OWN_HANDLER}."
        return Finding("warn", "keys", f'{choices[0]} is not set, and the provider "{provider}" needs it.', fix)
    if re.search(r"""[^!-~]|["']""", os.environ[name].strip()):
        return Finding("fail", "keys", f"{name} holds quotes, spaces or other odd characters.", "Set it again.")
    return Finding("ok", "keys", f"{name} is set.")


def _store(db: str | None) -> Iterator[Finding]:
    try:
        with Store(db) as store:
            target, empty = store.database.target, store.why_empty()
            exists = store.exists()
    except LdaiError as error:
        yield Finding("fail", "store", str(error), "Mend it, or point --db and LDAI_DB at another store.")
        return
    if target.is_file:
        path = Path(target.address)
        folder = next(parent for parent in path.parents if os.path.exists(parent))
        # SQLite keeps its journal beside the file.
        if not folder.is_dir() or not all(
            os.access(each, os.W_OK) for each in ([path, folder] if exists else [folder])
        ):
            yield Finding("fail", "store", f"{path} cannot be written.", f"Make {folder} a writable folder.")
            return
        if exists and os.name == "posix" and path.stat().st_mode & 0o077:
            yield Finding("warn", "store", f"Other users can read the prompts in {path}.", f"chmod 600 {path}")
    if empty:
        message, _, fix = empty.partition(". ")
        yield Finding("warn", "store", f"{message}.", fix)
    else:
        yield Finding("ok", "store", f"{target.name} holds runs.")


def _installation() -> Iterator[Finding]:
    if any(True for _ in metadata.distributions(name=_CLASSIC_SDK)):
        fix = f"Run `pip uninstall {_CLASSIC_SDK} ldai-shadow` and install ldai again, or use two environments."
        message = f"LaunchDarkly's {_CLASSIC_SDK} is installed too. Both import as ldai, so they overwrite each other."
        yield Finding("fail", "install", message, fix)
    missing = [extra for extra, module in _EXTRAS.items() if not find_spec(module)]
    present = ", ".join(extra for extra in _EXTRAS if extra not in missing) or "none"
    yield Finding("ok", "extras", f"Installed: {present}." + (f" Optional: {', '.join(missing)}." if missing else ""))
