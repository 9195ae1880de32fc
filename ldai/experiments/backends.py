"""Chooses what answers a replay: the built-in providers, a server at some URL, or the user's own handler."""

import atexit
import gc
import importlib
import os
import runpy
import sys
from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from ldai.core.errors import InputError
from ldai.experiments.options import Options

if TYPE_CHECKING:
    from ldai.engine.routing import Handlers

# shadow-diff's back ends that call no model. They cannot answer a mixture that nobody recorded.
OFFLINE = ("none", "recorded", "mock", "positional")


class NoAnswerError(InputError):
    """The back end has answered no call at all, which says nothing about the candidate."""


class Backend(NamedTuple):
    """`handlers` of None are the built-in providers. `name` is equal for back ends whose replays are as good."""

    name: str
    handlers: Handlers | None = None
    close: Callable[[], object] = tuple


def choose_backend(options: Options, default: str) -> Backend | None:
    """None means that no model is to be called."""
    handler, name, base_url = options.get("handler"), options.get("backend"), options.get("base_url")
    if name and ":" in name and "://" not in name and handler is None:
        handler, name = name, None
    if handler is not None:
        if base_url or name not in (None, "live"):
            raise InputError("Give one back end: --handler, or else --backend and --base-url.")
        if isinstance(handler, str):
            return Backend(handler, load_handler(handler))
        return Backend(getattr(handler, "__qualname__", "handler"), handler)
    name = (name or ("live" if base_url else default)).lower()
    if name in OFFLINE:
        if base_url:
            raise InputError(f"--backend {name} calls no model, so it takes no --base-url.")
        return None
    if name == "live" and not base_url:
        return Backend(" ".join([name, *(os.environ.get(f"{api}_BASE_URL", "") for api in ("OPENAI", "ANTHROPIC"))]))
    if base_url and not base_url.startswith(("http://", "https://")):
        raise InputError("--base-url must start with http:// or https://, as in http://localhost:11434/v1.")
    builtins = importlib.import_module("ldai.providers.registry").Builtins(base_url=base_url)
    if (provider := builtins.get("openai" if name == "live" else name)) is None:
        shown = urlsplit(name).scheme + "://..." if "://" in name else name
        raise InputError(
            f'--backend "{shown}" is not live, none, a provider or module:function. A URL goes in --base-url.'
        )
    return Backend(f"{name} {base_url}", {"*": provider}, builtins.close)


def load_handler(reference: str) -> Any:
    """The function at `module:function` or `file.py:function`. The current folder is searched first."""
    module, _, name = reference.rpartition(":")
    if not module or not name:
        raise InputError(f'The handler "{reference}" must be written as module:function.')
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    # The command line skips the collection at exit, but only that may flush a file which the user's module leaves open.
    atexit.unregister(gc.freeze)
    first, *rest = name.split(".")
    try:
        names = runpy.run_path(module) if module.endswith(".py") else vars(importlib.import_module(module))
    except Exception as error:  # The user's module may raise anything as it loads.
        raise InputError(f'The handler "{reference}" cannot be loaded: {type(error).__name__}: {error}') from None
    found = reduce(lambda owner, attribute: getattr(owner, attribute, None), rest, names.get(first))
    if not callable(found) and not isinstance(found, dict):
        raise InputError(f'The handler "{reference}" cannot be loaded: {module} has no function "{name}".')
    return found
