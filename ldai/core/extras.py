"""Loads the modules that need an optional dependency."""

import importlib
import shlex
from types import ModuleType
from typing import Any

from ldai.core.errors import MissingExtraError

_NAME = "ldai-shadow"


def load_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, or say how to install the extra that it needs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        cause = f'This needs the "{extra}" extra (no module named "{error.name}").'
        raise MissingExtraError(f"{cause} {how_to_install(extra)}") from error


def how_to_install(extra: str) -> str:
    """ldai is on no index, so the command names the place that it was installed from."""
    found = importlib.import_module("importlib.metadata").distributions(name=_NAME)
    origin: Any = next((each.origin for each in found), None)
    if vcs := getattr(origin, "vcs_info", None):
        source = f"{vcs.vcs}+{origin.url}@{vcs.commit_id}"
    elif hasattr(origin, "archive_info"):
        source = origin.url
    else:
        return f'In your clone of ldai, run: pip install ".[{extra}]"'
    return f"Run: pip install {shlex.quote(f'{_NAME}[{extra}] @ {source}')}"
