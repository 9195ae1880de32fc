"""Splits the difference between two configs into single changes, each with its place, and mixes them."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from ldai.core.redaction import default_redactor
from ldai.core.values import Json, canonical, thaw
from ldai.experiments.configs import Config
from ldai.experiments.prompt_edits import Line, apply_edits, edits_between, joined, lines_of

_WITH_THE_MODEL = ("model", "provider", "region")


class Change(NamedTuple):
    """One difference, with its values redacted. `id` is the path, numbered where a path has several changes.

    `file` and `line` are in the candidate, or in the baseline for what was removed. A config in no file has neither.
    """

    id: str
    path: str
    kind: Literal["added", "removed", "changed"]
    before: Json
    after: Json
    file: str | None = None
    line: int | None = None

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file or ""


class Difference:
    """The changes from one config to another, which sets the same sections. `place` may move a change elsewhere."""

    def __init__(self, baseline: Config, candidate: Config, place: Callable[[Change], Change] | None = None) -> None:
        self.baseline, self.candidate, self._place = baseline, candidate, place
        self._old, self._new = lines_of(baseline), lines_of(candidate)
        self._edits = edits_between(self._old, self._new)
        before, after = baseline.settings, candidate.settings
        paths = [path for path in {**before, **after} if canonical(before.get(path)) != canonical(after.get(path))]
        # A model's name means nothing at another provider.
        together = [path for path in _WITH_THE_MODEL if path in paths and "model" in paths]
        self._groups = ([together] if together else []) + [[path] for path in paths if path not in together]

    def __len__(self) -> int:
        return len(self._groups) + len(self._edits)

    @property
    def by_paragraph(self) -> Difference:
        """The same difference, in which neighbouring lines of a paragraph change as one."""
        whole = Difference(self.baseline, self.candidate, self._place)
        whole._edits = joined(self._old, self._new, self._edits)
        return whole

    def mix(self, chosen: Collection[int]) -> Config:
        """The baseline with the changes of these numbers made."""
        if not chosen or len(chosen) == len(self):
            return self.candidate if chosen else self.baseline
        settings = dict(self.baseline.settings)
        for path in (path for number, group in enumerate(self._groups) if number in chosen for path in group):
            if path in self.candidate.settings:
                settings[path] = self.candidate.settings[path]
            else:
                del settings[path]
        edits = [edit for number, edit in enumerate(self._edits, len(self._groups)) if number in chosen]
        prompt = apply_edits(self._old, self._new, edits) if edits else self.baseline.prompt
        templated = self.baseline.templated or (self.candidate.templated and bool(edits))
        return dataclasses.replace(self.baseline, settings=settings, prompt=prompt, templated=templated, key="mixture")

    @cached_property
    def changes(self) -> tuple[Change, ...]:
        found = [self._of_setting(group[0]) for group in self._groups]
        found += [self._of_lines(self._old[a.start : a.stop], self._new[b.start : b.stop]) for a, b in self._edits]
        totals, seen, redactor = Counter(change.path for change in found), Counter[str](), default_redactor()
        for number, change in enumerate(found):
            seen[change.path] += 1
            found[number] = (self._place(change) if self._place else change)._replace(
                id=f"{change.path}[{seen[change.path]}]" if totals[change.path] > 1 else change.path,
                before=thaw(redactor.value(change.before)),
                after=thaw(redactor.value(change.after)),
            )
        return tuple(found)

    def _of_setting(self, path: str) -> Change:
        before, after = self.baseline.settings.get(path), self.candidate.settings.get(path)
        config = self.baseline if after is None else self.candidate
        document, at = config.document, config.places.get(path)
        return _change(path, before, after, config, document.line(at) if document and at else None)

    def _of_lines(self, old: Sequence[Line], new: Sequence[Line]) -> Change:
        before, after = _worded(old), _worded(new)
        if not before and not after:
            before, after = list(old), list(new)
        config, line = (self.candidate, after[0]) if after else (self.baseline, before[0])
        texts = ["\n".join(line.text for line in lines) if lines else None for lines in (before, after)]
        return _change(f"prompt.{line.role}", texts[0], texts[1], config, _file_line(config, line))


def _worded(lines: Sequence[Line]) -> list[Line]:
    return [line for line in lines if not line.is_blank]


def _change(path: str, before: Json, after: Json, config: Config, line: int | None) -> Change:
    file = config.document.name if config.document and config.places else None
    kind = "added" if before is None else "removed" if after is None else "changed"
    return Change(path, path, kind, before, after, file, line)  # type: ignore[arg-type]


def _file_line(config: Config, line: Line) -> int | None:
    """Where a prompt's line is written: exactly in a literal block, and by its opening words in a folded one."""
    document, at = config.document, config.places.get(line.turn)
    if not document or not at or not (start := document.line(at)):
        return None
    words = line.text.strip().partition("\n")[0]
    written = config.written_lines
    if start + line.number < len(written) and written[start + line.number].strip() == words:
        return start + line.number + 1
    depth = _indent(written[start - 1])
    for number in range(start - 1, min(len(written), start + 500)):
        if number >= start and written[number].strip() and _indent(written[number]) <= depth:
            break
        if words[:20] in written[number]:
            return number + 1
    return start


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t-"))
