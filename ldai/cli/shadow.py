"""`ldai shadow add`, `list` and `stop`."""

from typing import Annotated, Literal

from ldai.cli.flags import FlagsFile, ShadowsFile
from ldai.cli.options import AsJson
from ldai.cli.signatures import Argument, Option, group
from ldai.compare.planning import usual_pairs
from ldai.flags import shadow_edits
from ldai.flags.reading import find_any, split_file
from ldai.reports import flags as views

Rule = Annotated[str | None, Option(help='A rule\'s id, or "fallthrough".')]


def add(
    words: Annotated[list[str], Argument(metavar="CONFIG [VARIATION] [FILE]")],
    variation: Annotated[str | None, Option(help="The candidate, if it is not given as an argument.")] = None,
    rate: Annotated[str, Option(help="The share of contexts, as 0.25 or 25%.")] = "0.1",
    until: Annotated[
        str | None, Option("--until", "--for", help="A date, a time, or a duration such as 7d. Default: no end.")
    ] = None,
    model: Annotated[str | None, Option(help="Change the served variation's model.")] = None,
    provider: Annotated[str | None, Option(help="Change its provider.")] = None,
    instructions: Annotated[str | None, Option(metavar="TEXT|@FILE", help="Change its system prompt.")] = None,
    param: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Change a parameter.")] = None,
    name: Annotated[str | None, Option("--id", help="Default: CONFIG-VARIATION.")] = None,
    rule: Rule = None,
    primary: Annotated[str | None, Option(help="Run only beside this served variation.")] = None,
    tools: Annotated[Literal["stripped", "replay"] | None, Option(help="What becomes of its tools.")] = None,
    owner: Annotated[str | None, Option(help="Sent with its events as ownerId.")] = None,
    flags: FlagsFile = None,
    shadows: ShadowsFile = None,
    as_json: AsJson = False,
) -> None:
    """Start a shadow: another variation of the config, or the served one with a few changes."""
    file, (config, candidate) = split_file(words, "CONFIG [VARIATION]")
    path = find_any(file, flags, shadows)
    changes = shadow_edits.typed_changes(provider, model, instructions, param or ())
    limits = {"until": until, "name": name, "rule": rule, "primary": primary, "tools": tools, "owner": owner}
    entry = shadow_edits.new_entry(config, variation or candidate, rate, changes, **limits)
    print(views.added(path, shadow_edits.add_shadow(path, entry, create=bool(shadows)), usual_pairs(), as_json))


def list_(
    words: Annotated[list[str] | None, Argument(metavar="[CONFIG] [FILE]")] = None,
    flags: FlagsFile = None,
    shadows: ShadowsFile = None,
    as_json: AsJson = False,
) -> None:
    """List the shadows of a file."""
    file, (config,) = split_file(words or [], "[CONFIG]")
    path = find_any(file, flags, shadows)
    print(views.shadows(path, shadow_edits.list_shadows(path, config or None), as_json))


def stop(
    words: Annotated[list[str], Argument(metavar="ID | CONFIG [ID|VARIATION] [FILE]")],
    name: Annotated[str | None, Option("--id", "--variation", help="One shadow of the config.")] = None,
    rule: Rule = None,
    flags: FlagsFile = None,
    shadows: ShadowsFile = None,
    as_json: AsJson = False,
) -> None:
    """Remove one shadow, or all those of a config. Their stored runs stay."""
    file, (first, second) = split_file(words, "ID|CONFIG [ID|VARIATION]")
    path = find_any(file, flags, shadows)
    print(views.stopped(path, shadow_edits.stop_shadows(path, first, name or second or None, rule), as_json))


app = group("Add, list and stop shadows, in a flags file or a shadows file.", add, list_, stop)
