"""Starts recording in each Python process under `ldai record`, which puts this folder first on PYTHONPATH.

It may run under an older Python, or one without ldai, and must never stop the program.
"""

import importlib
import os
import sys


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    this = sys.modules.pop("sitecustomize")
    try:
        # The program's own runs first, since it may set up the paths or the patches that everything else needs.
        importlib.import_module("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)
        _record()


def _record() -> None:
    try:
        importlib.import_module("ldai.auto")
    except Exception as error:
        advice = " Install ldai in its environment." if isinstance(error, ImportError) else ""
        sys.stderr.write(f"ldai record: {sys.executable} is not being recorded: {error}.{advice}\n")


_start()
