"""Turns runs and scores into rows: fingerprinted, priced, and then redacted."""

import math
import time
from functools import lru_cache
from typing import Any

from ldai.core.context import Context
from ldai.core.ids import digest
from ldai.core.messages import Request
from ldai.core.pairing_keys import fingerprints
from ldai.core.prices import Prices
from ldai.core.redaction import Redactor
from ldai.core.run import ModelStep, Run, Score
from ldai.core.run_format import NO_BASE, base_data, base_of, run_data, variation_data
from ldai.core.run_redaction import private_values
from ldai.core.values import to_json
from ldai.core.variation import Variation
from ldai.store.encoding import encode
from ldai.store.labels import context_identity, conversation_identity, label, marks_of
from ldai.store.spend import calls_of
from ldai.store.statements import ENDED, NEVER_RAN, PENDING, Batch, RunRow, ScoreRow

_NEVER_RAN = frozenset({"lost", "dropped", "cancelled", "paused", "over_budget"})
_REMEMBERED = 4096
_STEPS, _CONTEXT, _CONVERSATION, _PRIVATE, _HASHES = map(
    Run._fields.index, ("steps", "context", "conversation_id", "private", "fingerprints")
)
_new = tuple.__new__


class RowMaker:
    """Makes the rows of one store."""

    def __init__(self) -> None:
        self._prices = Prices()
        # A judge's reasoning can repeat a private value, and a score does not carry them.
        self._private: dict[str, tuple[str, ...]] = {}

    def add(self, batch: Batch, item: Run | Score, key: bytes, redactor: Redactor) -> None:
        if isinstance(item, Score):
            self._add_score(batch, item, redactor)
            return
        # A judge is shown the run that it scores, and may not have that run's context.
        if private := private_values(item) or self._private.get(item.parent_id or "", ()):
            self._remember(private, item.id, item.parent_id)
        self._add_run(batch, item, key, redactor, private, item.started_at)
        for shadow in item.pending_shadows() if item.shadows else ():
            self._add_run(batch, shadow, key, redactor, private, item.started_at + item.duration_ms / 1000)

    def _remember(self, private: tuple[str, ...], *run_ids: str | None) -> None:
        if len(self._private) > 2 * _REMEMBERED:
            self._private = dict(list(self._private.items())[-_REMEMBERED:])
        self._private.update((run_id, private) for run_id in run_ids if run_id)

    def _add_run(
        self, batch: Batch, run: Run, key: bytes, redactor: Redactor, private: tuple[str, ...], waits_from: float
    ) -> None:
        status, run_id = run.status, label(run.id)
        stage = PENDING if status == "pending" else NEVER_RAN if not run.steps and status in _NEVER_RAN else ENDED
        if (earlier := batch.runs.get(run_id)) and earlier.stage >= stage:
            return
        fields: list[Any] = list(run)  # This is several times faster than `_replace`.
        price = self._prices.of_step
        identities = _identities(run.context, key) if run.context else ""
        if run.conversation_id:
            fields[_CONVERSATION] = conversation_identity(str(run.conversation_id), key)
            identities += fields[_CONVERSATION]
        fields[_STEPS] = tuple(
            [_new(ModelStep, (*step[:6], price(step))) if type(step) is ModelStep else step for step in run.steps]
        )
        fields[_HASHES], fields[_CONTEXT], fields[_PRIVATE] = run.fingerprints or fingerprints(run, key), None, private
        run = redactor.run(_new(Run, fields))
        variation_id, variation, base = _stored(run.variation) if run.variation else (None, "", NO_BASE)
        batch.runs[run_id] = RunRow(
            run_id,
            label(run.kind),
            label(run.task_type),
            label(status),
            stage,
            _finite(run.started_at),
            waits_from + _overdue_after(run) if stage == PENDING else None,
            run.parent_id and label(run.parent_id),
            variation_id,
            identities or None,
            encode(run_data(run, base)).decode(),
            calls_of(run),
            marks_of(run.trace_id, run.tags) if run.trace_id or run.tags else (),
        )
        if variation_id:
            batch.variations[variation_id] = variation

    def _add_score(self, batch: Batch, score: Score, redactor: Redactor) -> None:
        run_id, source, name = map(label, score[:3])
        reasoning = to_json(redactor.text(score.reasoning, self._private.get(score.run_id, ())))
        created_at = _finite(score.created_at) or time.time()
        batch.scores[run_id, source, name] = ScoreRow(run_id, source, name, _finite(score.value), reasoning, created_at)


def _overdue_after(shadow: Run) -> float:
    """Seconds after its primary's end: its own timeout, twice that again in a queue, and a moment to be written."""
    return 3 * shadow.shadow.timeout_ms / 1000 + 1 if shadow.shadow else 0


def _finite(number: float) -> float:
    if not math.isfinite(number):
        raise ValueError("not a finite number")
    return float(number)


def _identities(context: Context, key: bytes) -> str:
    """One for each kind, so that a user is found inside a multi-context too."""
    keys = context.keys or {"user": context.key}
    return "".join([f"{context_identity(kind, name, key)} " for kind, name in keys.items()])


@lru_cache(maxsize=256)
def _stored(variation: Variation) -> tuple[str, str, Request]:
    base = base_of(variation)
    body = to_json({**variation_data(variation), "base": base_data(base)})
    return digest(body), body, base
