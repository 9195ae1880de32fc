"""The stages that every comparison goes through, set up once from the options."""

import importlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

from ldai.compare.axes import units_of
from ldai.compare.conclusion import conclude
from ldai.compare.control import apply_control
from ldai.compare.evidence import Evidence
from ldai.compare.measuring import mark_unrelated
from ldai.compare.options import Options, progress_of, read_criteria
from ldai.compare.pairing import PairBy, Paired
from ldai.compare.reading import Reader, Reading
from ldai.compare.result import BrokenRule, Comparison
from ldai.compare.similarity import add_similarity, read_semantic
from ldai.core.collector import collector_paused
from ldai.core.prices import Prices, read_prices
from ldai.core.run import Score

if TYPE_CHECKING:
    from ldai.compare.judge import Judging
    from ldai.store.database import Store


def _stage(name: str) -> Any:
    """Most comparisons have no judge, scores or rules, and do not wait for their imports."""
    return importlib.import_module(f"ldai.compare.{name}")


class Comparer:
    """Checks the options at once, so that a mistake is reported before any run is read or any money spent."""

    def __init__(self, options: Options, store: Store | None = None, pair_by: PairBy = None) -> None:
        self._store, self._pair_by = store, pair_by
        self._progress = progress_of(options)
        self._criteria = read_criteria(options)
        self._semantic = read_semantic(options.get("semantic"))
        prices, policy, scores = options.get("prices"), options.get("policy"), options.get("scores")
        if not isinstance(prices, Prices):
            prices = read_prices(prices) if isinstance(prices, str | PathLike) else Prices(prices)
        self._policy = None if policy is None else _stage("breaches").as_policy(policy)
        self._scores = None if scores is None else _stage("scores").load_scores(scores)
        self._judging: Judging | None = None
        if options.get("judge") is not None:
            self._judging = _stage("judge").Judging(options, prices, store)
        needs_runs = self._judging or self._policy or callable(scores) or (scores and pair_by)
        self.reader = Reader(prices, bool(options.get("keep_runs") or needs_runs), self._progress)

    def collector_paused(self, *sources: object) -> AbstractContextManager[None]:
        """Not where a judge, a function of the user's or a generator of runs may leave cycles behind."""
        runs_code = self._judging or (self._scores and self._scores.function)
        return nullcontext() if runs_code or any(isinstance(each, Iterator) for each in sources) else collector_paused()

    def gather(self, pairs: Iterable[tuple[Reading, Reading]], live: bool = False) -> Evidence:
        evidence = Evidence(live)
        for baseline, candidate in pairs:
            evidence.add(baseline, candidate)
        return evidence

    def rate(self, evidence: Evidence, control: Evidence | None = None) -> None:
        """Add the harms that need more than the pair itself."""
        mark_unrelated(evidence.pairs)
        if control is not None and any(pair.answered for pair in control.pairs):
            mark_unrelated(control.pairs)
            apply_control(evidence, control, self._criteria.unit)
        if self._judging and not evidence.is_control:
            self._judging.rate(evidence)
        if self._scores and not _stage("scores").add_scores(evidence, self._scores, self._pair_by):
            evidence.advice.append(
                "None of the scores matches a pair. Both runs of a pair need one by run_id, or a row's key must be a "
                "run's id, the text of the input, or the value paired by."
            )
        elif not self._scores and self._stored_scores:
            _stage("scores").add_scores(evidence, self._stored_scores)

    def conclude(
        self,
        evidence: Evidence,
        control: Evidence | None = None,
        files: Paired[Reading] | None = None,
        invariants: Any = None,
    ) -> Comparison:
        self.rate(evidence, control)
        violations: list[BrokenRule] = []
        if self._policy and files:
            violations += _stage("breaches").in_files(files, self._policy)
        elif self._policy:
            violations += _stage("breaches").in_pairs(evidence.pairs, self._policy)
        if invariants:
            units = units_of(evidence.pairs, self._criteria.unit)
            violations += _stage("breaches").in_invariants(evidence.pairs, units, invariants, evidence.live)
        measure = add_similarity(evidence, self._semantic, self._progress)
        return conclude(evidence, self._criteria, violations, measure)

    @cached_property
    def _stored_scores(self) -> Any:
        scores: Sequence[Score] = list(self._store.scores()) if self._store else ()
        return _stage("scores").table_of(scores) if scores else None
