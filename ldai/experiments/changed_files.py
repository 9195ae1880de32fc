"""Points a prompt's changes at the file that the prompt is kept in, where a config is built from one."""

import contextlib
from collections.abc import Iterable

from ldai.core.documents import MAX_YAML_BYTES, read_text
from ldai.core.errors import InputError
from ldai.core.files import FilePath
from ldai.experiments.changes import Change
from ldai.experiments.config_files import text_at
from ldai.experiments.configs import file_lines

_PROMPT_FILES = (".md", ".txt", ".prompt", ".mustache", ".j2", ".jinja")


class PromptFiles:
    """The lines of those files that look like prompts: as they are, and as they were at `git_ref`."""

    def __init__(self, files: Iterable[FilePath], git_ref: str | None) -> None:
        self._places: dict[tuple[bool, str], list[tuple[str, int]]] = {}
        for name in (name for file in files for name in str(file).splitlines() if name.endswith(_PROMPT_FILES)):
            for removed in (False, True) if git_ref else (False,):
                # A pull request also lists the files that it adds and deletes.
                with contextlib.suppress(InputError):
                    text = text_at(git_ref, name) if removed and git_ref else read_text(name, MAX_YAML_BYTES)
                    for number, line in enumerate(file_lines(text), 1):
                        self._places.setdefault((removed, line.strip()), []).append((name, number))

    def place(self, change: Change) -> Change:
        """A change whose first line the files hold exactly once is placed there."""
        removed = change.kind == "removed"
        first = str(change.before if removed else change.after).partition("\n")[0]
        found = self._places.get((removed, first.strip()), [])
        is_there = len(found) == 1 and change.path.startswith("prompt.")
        return change._replace(file=found[0][0], line=found[0][1]) if is_there else change
