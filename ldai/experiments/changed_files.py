"""Points a prompt's changes at the file that the prompt is kept in, where a config is built from one."""

import contextlib
from collections.abc import Iterable, Sequence

from ldai.core.documents import MAX_YAML_BYTES, read_text
from ldai.core.errors import InputError
from ldai.experiments.changes import Change
from ldai.experiments.config_files import text_at
from ldai.experiments.options import FilePath

_PROMPT_FILES = (".md", ".txt", ".prompt", ".mustache", ".j2", ".jinja")


def relocate(changes: Sequence[Change], files: Iterable[FilePath], git_ref: str | None) -> tuple[Change, ...]:
    """A changed line that one of the files holds exactly once is placed there; a removed one as of `git_ref`."""
    places: dict[tuple[bool, str], list[tuple[str, int]]] = {}
    for name in (name for file in files for name in str(file).splitlines() if name.endswith(_PROMPT_FILES)):
        for removed in (False, True) if git_ref else (False,):
            # A pull request also lists the files that it adds and deletes.
            with contextlib.suppress(InputError):
                text = text_at(git_ref, name) if removed and git_ref else read_text(name, MAX_YAML_BYTES)
                for number, line in enumerate(text.split("\n"), 1):
                    places.setdefault((removed, line.strip()), []).append((name, number))

    def placed(change: Change) -> Change:
        removed = change.kind == "removed"
        found = places.get((removed, str(change.before if removed else change.after).strip()), ())
        is_there = len(found) == 1 and change.path.startswith("prompt.")
        return change._replace(file=found[0][0], line=found[0][1]) if is_there else change

    return tuple(map(placed, changes))
