"""Loads the modules that need an optional dependency."""

import importlib
from types import ModuleType

from ldai.core.errors import MissingExtraError


def load_extra(module: str, extra: str) -> ModuleType:
    """Import `module`, or say how to install the extra that it needs."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'This needs the "{extra}" extra (no module named "{error.name}"). '
            f'In your clone of ldai, run: pip install ".[{extra}]"'
        ) from error
