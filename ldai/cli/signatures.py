"""Makes a click command of an annotated function.

typer does this too, but checks arguments with pydantic, which doubles the time that a light command takes to start.
"""

import inspect
from collections.abc import Callable
from pathlib import Path
from types import NoneType
from typing import Any, Literal, Union, get_args, get_origin

import click


class Option:
    """In `Annotated[type, Option(...)]`. It takes click's settings, and `min` and `max` for a number."""

    def __init__(self, *names: str, min: float | None = None, max: float | None = None, **settings: Any) -> None:
        self.names, self.bounds, self.settings = names, (min, max), settings


class Argument(Option):
    """The same, given by position."""


class InOrder(click.Group):
    """Lists its commands as they were added, and not by name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


def command(function: Callable[..., object], name: str | None = None) -> click.Command:
    declared = inspect.signature(function).parameters.values()

    def run(**given: Any) -> None:
        # click gives a tuple for whatever may repeat, and an empty one where it is absent.
        function(**{key: (list(value) or None) if type(value) is tuple else value for key, value in given.items()})

    return click.Command(
        name or function.__name__.rstrip("_"),
        context_settings=getattr(function, "context_settings", None),
        callback=run,
        params=[_parameter(parameter) for parameter in declared],
        help=inspect.getdoc(function),
    )


def group(help: str, *functions: Callable[..., object]) -> click.Group:
    return InOrder(commands=[command(function) for function in functions], help=help)


def _parameter(declared: inspect.Parameter) -> click.Parameter:
    kind, marker = get_args(declared.annotation)
    if get_origin(kind) is Union:
        [kind] = [each for each in get_args(kind) if each is not NoneType]
    if repeats := get_origin(kind) is list:
        [kind] = get_args(kind)
    settings = {"type": _type(kind, *marker.bounds), "required": declared.default is declared.empty, **marker.settings}
    if declared.default not in (declared.empty, None):
        settings["default"] = declared.default
    if isinstance(marker, Argument):
        return click.Argument([declared.name], nargs=-1 if repeats else 1, **settings)
    word = declared.name.replace("_", "-")
    names = marker.names or [f"--{word}/--no-{word}" if declared.default is True else f"--{word}"]
    if kind is bool:
        settings["is_flag"] = True
    return click.Option([*names, declared.name], multiple=repeats, show_default=bool(declared.default), **settings)


def _type(kind: Any, low: Any, high: Any) -> Any:
    if get_origin(kind) is Literal:
        return click.Choice(get_args(kind))
    if kind is Path:
        return click.Path(path_type=Path, readable=False)
    if low is None and high is None:
        return kind
    return _Number(low, high) if kind is float else click.IntRange(low, high)


class _Number(click.FloatRange):
    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if number != number:  # NaN is outside no range.
            self.fail(f"{value!r} is not a number.", param, ctx)
        return number
