"""The three ways into a comparison: pairs of runs, two recordings, or the store."""

import contextlib
import importlib
import os
from collections.abc import Iterable, Iterator
from typing import Any, Unpack

from ldai.compare.comparer import Comparer
from ldai.compare.evidence import Evidence
from ldai.compare.facts import unpaired_facts
from ldai.compare.options import Options
from ldai.compare.pairing import PairBy, match
from ldai.compare.reading import Reading
from ldai.compare.result import Comparison
from ldai.core.errors import InputError
from ldai.core.files import FilePath
from ldai.core.run import Run
from ldai.store.agentlog import read_runs

Pairs = Iterable[tuple[Run, Run]]
Source = FilePath | Iterable[Run]


def compare(
    pairs: Pairs, *, live: bool = False, control: Pairs | None = None, **options: Unpack[Options]
) -> Comparison:
    """Compare (baseline, candidate) runs. With `live`, the verdict holds however often it is taken as pairs arrive.

    `control` pairs the baseline with a second run of itself, whose drift is the noise floor.
    """
    comparer = Comparer({"keep_runs": True, **options})
    noise = None if control is None else comparer.gather(_read(comparer, control))
    return comparer.conclude(comparer.gather(_read(comparer, pairs), live), noise)


def harms(pairs: Pairs, **options: Unpack[Options]) -> list[dict[str, float]]:
    """Each pair's harm on every axis that applies to it, in the order given. A missing pair has none."""
    comparer, evidence = Comparer(options), Evidence()
    measured = [evidence.add(baseline, candidate) for baseline, candidate in _read(comparer, pairs)]
    comparer.rate(evidence)
    return [pair.harms if pair else {} for pair in measured]


def diff(
    baseline: Source,
    candidate: Source,
    *,
    pair_by: PairBy = None,
    control: Source | None = None,
    **options: Unpack[Options],
) -> Comparison:
    """Compare two .agentlog files or folders, or two collections of runs.

    Runs pair by content. `pair_by` is the name of a tag or a variable, `file`, `position`, or a function of a run.
    `control` is a second recording of the baseline, whose drift is the noise floor.
    """
    comparer = Comparer(options, pair_by=pair_by)
    with comparer.collector_paused(baseline, candidate, control):
        return _diff(comparer, baseline, candidate, pair_by, control)


def _diff(
    comparer: Comparer, baseline: Source, candidate: Source, pair_by: PairBy, control: Source | None
) -> Comparison:
    problems = list[str]()
    old = _runs(baseline, problems)
    if control is not None:
        old = list(old)
    paired = match(old, _runs(candidate, problems), pair_by, comparer.reader.read)
    if not (paired.pairs or paired.baseline_only):
        raise InputError(f"{_name(baseline, 'The baseline')} has no runs to compare with.")
    noise = None
    if control is not None:
        noise = comparer.gather(match(old, _runs(control, problems), pair_by, comparer.reader.read).pairs)
    evidence = comparer.gather(paired.pairs)
    evidence.baseline, evidence.candidate = _name(baseline, "baseline"), _name(candidate, "candidate")
    evidence.candidate_is_empty = not (paired.pairs or paired.candidate_only)
    # A replay records its failures, and may be a sample.
    if not all(new.is_replay for _, new in paired.pairs):
        evidence.shortfall = max(len(paired.baseline_only) - len(paired.candidate_only), 0)
    for side, alone in (("baseline", paired.baseline_only), ("candidate", paired.candidate_only)):
        evidence.missing.update({f"{side}_only": len(alone)} if alone else {})
        evidence.facts += unpaired_facts(side, alone)
    evidence.facts += problems
    if min(len(paired.baseline_only), len(paired.candidate_only)) > len(paired.pairs):
        evidence.advice.append(
            "Most runs have no partner with the same input. Pair them with --pair-by TAG, file or position."
        )
    return comparer.conclude(evidence, noise, files=paired)


def report(
    store: Any = None, config: str | None = None, *, shadow: str | None = None, **options: Unpack[Options]
) -> list[Comparison]:
    """Compare each stored shadow with its primary, newest first. `store` is a path, a URL or a Store.

    `shadow` keeps the comparisons with that shadow id or candidate key.
    """
    # A diff does not wait for the store's imports.
    stored = importlib.import_module("ldai.compare.stored")
    with contextlib.nullcontext(store) if isinstance(store, stored.Store) else stored.Store(store) as opened:
        comparer = Comparer(options, opened)
        with comparer.collector_paused():
            return list(stored.compare_stored(opened, comparer, config, shadow))


def _read(comparer: Comparer, pairs: Pairs) -> Iterator[tuple[Reading, Reading]]:
    read = comparer.reader.read
    return ((read(baseline), read(candidate)) for baseline, candidate in pairs)


def _runs(source: Source, problems: list[str]) -> Iterable[Run]:
    if not isinstance(source, str | os.PathLike):
        return source
    return read_runs(source, report=lambda problem: problems.append(str(problem)), check_ids=False)


def _name(source: Source, otherwise: str) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else otherwise
