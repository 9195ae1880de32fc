"""Runs with what belongs to them: their shadows, judges, replays and scores."""

import re
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NamedTuple, get_args

from ldai.core.errors import InputError
from ldai.core.run import FATES, Kind, Run, Score
from ldai.core.values import EMPTY
from ldai.store.database import Store
from ldai.store.labels import marks_of
from ldai.store.reading import PAGE, Where

STATUSES = (*FATES, "abandoned", "pending")

_GENERATIONS = 3
_STANDS_ALONE = """(r.parent_id IS NULL OR r.kind = 'replay'
    OR (SELECT 1 FROM ldai_runs p WHERE p.id = r.parent_id) IS NULL)"""
_NAMES_MODEL = """(lower(r.body) LIKE ?
    OR r.variation_id IN (SELECT id FROM ldai_variations WHERE lower(body) LIKE ?))"""


class Family(NamedTuple):
    run: Run
    scores: Sequence[Score] = ()
    children: Sequence[Family] = ()


class Filter(NamedTuple):
    """Which runs to list. `model` is any part of a model's name, and is not indexed."""

    task_type: str | None = None
    kind: str | None = None
    status: str | None = None
    since: float | None = None
    model: str | None = None
    trace_id: str | None = None
    tags: Mapping[str, str] = EMPTY

    def where(self) -> Where:
        for name, value, known in (("kind", self.kind, get_args(Kind)), ("status", self.status, STATUSES)):
            if value not in (None, *known):
                raise InputError(f'There is no {name} "{value}" (known: {", ".join(known)}).')
        where = Where(marks_of(self.trace_id, self.tags)).runs(self.task_type, self.kind, self.status, self.since)
        # The database rules out most runs by their text, many times faster than `keeps` can.
        return where.add(_NAMES_MODEL, *[_mention(self.model).lower()] * 2) if self.model else where

    def keeps(self, run: Run) -> bool:
        return (
            self.trace_id in (None, run.trace_id)
            and self.tags.items() <= run.tags.items()
            and (self.model is None or any(self.model.lower() in name.lower() for name in models_of(run)))
        )


def _mention(text: str) -> str:
    """A LIKE pattern that fits all JSON which holds this text, however it is escaped."""
    return "%" + re.sub(r"[^A-Za-z0-9./:-]+", "%", text[:100]) + "%"


def models_of(run: Run) -> list[str]:
    return list(dict.fromkeys(step.request.model for step in run.model_steps)) or (
        [run.variation.model] if run.variation else []
    )


def read_tags(pairs: Sequence[str]) -> dict[str, str]:
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise InputError(f'--tag "{wrong[0]}" needs a value, as in --tag env=prod.')
    return {name: value for name, _, value in (pair.partition("=") for pair in pairs)}


def recent(store: Store, wanted: Filter, limit: int) -> list[Family]:
    """The newest runs that match. A shadow or a judge is under its primary, unless it alone matches."""
    where = wanted.where()
    if not (wanted.kind or wanted.status or wanted.model):
        where.add(_STANDS_ALONE)
    if not store.readable():
        return []
    runs = store.reader.runs(where, newest_first=True, first_page=limit)
    found = list(islice(filter(wanted.keeps, runs), limit))
    ids = {run.id for run in found}
    return _families(store, [run for run in found if run.parent_id not in ids or run.kind == "replay"], replays=False)


def family(store: Store, id_prefix: str) -> Family:
    return _families(store, [store.get(id_prefix)], replays=True)[0]


def _families(store: Store, runs: list[Run], *, replays: bool, generations: int = _GENERATIONS) -> list[Family]:
    ids = [run.id for run in runs]
    scores: dict[str, list[Score]] = {}
    for score in store.scores(ids):
        scores.setdefault(score.run_id, []).append(score)
    below: dict[str | None, list[Family]] = {}
    for at in range(0, len(ids) if generations else 0, PAGE):
        children = [child for child in store.children(ids[at : at + PAGE]) if replays or child.kind != "replay"]
        for child in _families(store, children, replays=replays, generations=generations - 1):
            below.setdefault(child.run.parent_id, []).append(child)
    return [Family(run, scores.get(run.id, ()), below.get(run.id, ())) for run in runs]
