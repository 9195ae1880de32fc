"""Turns the `judge` option into the variations that do the judging."""

import importlib
import os
from collections.abc import Sequence

from ldai.compare.options import Options
from ldai.compare.rubric import RUBRIC
from ldai.core.errors import ConfigNotFoundError, InputError
from ldai.core.named_model import named_model
from ldai.core.stripping import strip
from ldai.core.variation import Variation

OWN = "own"

_CONTEXT = {"kind": "user", "key": "ldai-judge"}


def named_judge(options: Options) -> Variation:
    """The config of that key where there are flags and they have one; otherwise that model, with the rubric."""
    judge = options.get("judge")
    if isinstance(judge, Variation):
        return strip(judge)
    if not isinstance(judge, str) or not (name := judge.strip()):
        raise InputError(f"A judge is a model's name, an AI Config's key or \"{OWN}\", not {judge!r}.")
    if name.startswith("config:"):
        return configs([name.removeprefix("config:")], options)[0]
    if options.get("flags") or os.environ.get("LDAI_FLAGS"):
        try:
            return configs([name], options)[0]
        except ConfigNotFoundError:
            pass
    return named_model(name, RUBRIC, "ldai-judge", options.get("handlers"))


def configs(keys: Sequence[str], options: Options) -> list[Variation]:
    # Only a judge that is a config needs ldclient.
    source = importlib.import_module("ldai.flags.source").FlagSource(options.get("flags"))
    try:
        return [strip(source.variation(key, source.context(_CONTEXT))) for key in keys]
    finally:
        source.close()
