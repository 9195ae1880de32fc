"""Brings in scores from elsewhere, such as rewards and people's labels, as the score axis."""

from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from statistics import fmean

from ldai.compare.evidence import Evidence
from ldai.compare.measuring import Measured
from ldai.compare.options import Scores
from ldai.compare.pairing import PairBy, key_of
from ldai.compare.score_files import Table, number, plain_key, read_scores
from ldai.compare.wording import counted
from ldai.core.errors import InputError
from ldai.core.run import Score

Sides = tuple[float, float]


def load_scores(scores: Scores) -> Table:
    """The scores of a file, a mapping or Score values. A function's are taken later, pair by pair."""
    if isinstance(scores, str | PathLike):
        return read_scores(scores)
    if callable(scores):
        return Table(function=scores)
    if not isinstance(scores, Mapping):
        return table_of(scores)
    table = Table()
    for key, value in scores.items():
        place = f'The score of "{key}"'
        if isinstance(value, tuple | list) and len(value) == 2:
            table.add_pair("score", str(key), (number(value[0], place), number(value[1], place)))
        elif value is not None:
            table.add_run("score", str(key), number(value, place))
    return table


def table_of(scores: Iterable[Score]) -> Table:
    table = Table()
    for score in scores:
        if not isinstance(score, Score):
            raise InputError(f"scores takes a path, a mapping, a function or Score values, not {type(score).__name__}.")
        table.add_run(score.name, score.run_id, number(score.value, f'The score of "{score.run_id}"'))
    return table


def add_scores(evidence: Evidence, table: Table, pair_by: PairBy = None) -> bool:
    """Give the score axis to each pair that has a score of one name on both sides. False if none has."""
    found = [(pair, dict(_sides(pair, table, pair_by))) for pair in evidence.pairs if pair.answered]
    values: dict[str, list[float]] = {}
    for _, by_name in found:
        for name, sides in by_name.items():
            values.setdefault(name, []).extend(sides)
    ranges = {name: (min(seen), max(seen)) for name, seen in values.items()}
    for name, (low, high) in ranges.items():
        if low >= 0 and high <= 1:
            ranges[name] = (0, 1)
        else:
            evidence.facts.append(f'"{name}" runs from {low:g} to {high:g} here, which is scaled to 0 to 1.')
    for pair, by_name in found:
        if by_name:
            scaled = [_scaled(sides, *ranges[name]) for name, sides in by_name.items()]
            old, new = pair.scores = (fmean(old for old, _ in scaled), fmean(new for _, new in scaled))
            pair.harms["score"] = old - new
    if values:
        scored = sum(bool(by_name) for _, by_name in found)
        evidence.facts.append(f"Both sides have a score in {scored:,} of {counted(len(found), 'pair')}.")
    return bool(values)


def _sides(pair: Measured, table: Table, pair_by: PairBy) -> Iterator[tuple[str, Sides]]:
    old, new = pair.baseline.answer, pair.candidate.answer
    if table.function and old.run and new.run:
        left, right = table.function(old.run), table.function(new.run)
        if left is not None and right is not None:
            yield "score", (number(left, "A score"), number(right, "A score"))
    for name, by_run in table.runs.items():
        if old.run_id in by_run and new.run_id in by_run:
            if old.run_id == new.run_id:
                raise InputError(f'Both sides have the run id "{old.run_id}". Give the scores by key instead.')
            yield name, (fmean(by_run[old.run_id]), fmean(by_run[new.run_id]))
    if table.pairs:
        own = key_of(old.run, pair_by) if pair_by and old.run else None
        keys = [plain_key(key) for key in (own, new.run_id, old.run_id, pair.baseline.question) if key]
        for name, by_key in table.pairs.items():
            if rated := next((by_key[key] for key in keys if key in by_key), None):
                yield name, (fmean(old for old, _ in rated), fmean(new for _, new in rated))


def _scaled(sides: Sides, low: float, high: float) -> Sides:
    span = (high - low) or 1.0
    return (sides[0] - low) / span, (sides[1] - low) / span
