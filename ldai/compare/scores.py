"""Brings in scores from elsewhere, such as rewards and people's labels, as the score axis."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from statistics import fmean

from ldai.compare.evidence import Evidence
from ldai.compare.measuring import Measured
from ldai.compare.options import Scores
from ldai.compare.pairing import PairBy, key_of
from ldai.compare.score_files import Table, number, plain_key, read_scores
from ldai.core.errors import InputError
from ldai.core.run import Score
from ldai.core.wording import counted

Sides = tuple[float, float]

# A score is an outlier once it lies this many times the spread of the middle nine tenths outside them.
_OUTLYING = 2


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
    used = Counter[tuple[str, str]]()
    found = [(pair, dict(_sides(pair, table, pair_by, used))) for pair in evidence.pairs if pair.answered]
    values: dict[str, list[float]] = {}
    for _, by_name in found:
        for name, sides in by_name.items():
            values.setdefault(name, []).extend(sides)
    ranges = {name: _range(sorted(seen)) for name, seen in values.items()}
    for name, (low, high) in ranges.items():
        if (low, high) != (0, 1):
            evidence.facts.append(f'"{name}" runs from {low:g} to {high:g} here, which is scaled to 0 to 1.')
        if far := [value for value in values[name] if not low <= value <= high]:
            evidence.facts.append(
                f'"{name}" has {counted(len(far), "outlier")}, such as {far[0]:g}. '
                "None counts for more than the whole scale."
            )
    for pair, by_name in found:
        if by_name:
            scaled = [_scaled(sides, *ranges[name]) for name, sides in by_name.items()]
            old, new = pair.scores = (fmean(old for old, _ in scaled), fmean(new for _, new in scaled))
            pair.harms["score"] = old - new
    if values:
        scored = sum(bool(by_name) for _, by_name in found)
        evidence.facts.append(f"Both sides have a score in {scored:,} of {counted(len(found), 'pair')}.")
    return bool(values)


def _sides(
    pair: Measured, table: Table, pair_by: PairBy, used: Counter[tuple[str, str]]
) -> Iterator[tuple[str, Sides]]:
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
            # A row rates one pair. Were it given to all who ask the same thing, one label would pass for hundreds.
            if key := next((key for key in keys if used[name, key] < len(by_key.get(key, ()))), None):
                used[name, key] += 1
                rated = by_key[key]
                yield name, (fmean(old for old, _ in rated), fmean(new for _, new in rated))


def _range(ordered: Sequence[float]) -> tuple[float, float]:
    """The ends of the scale. One slip, or a code for "missing", must not stretch it until every real harm is small."""
    count, kept = len(ordered), ordered
    for cut in (count // 20, count // 100, min(count // 20, 1)):
        low, high = ordered[cut], ordered[-1 - cut]
        if reach := _OUTLYING * (high - low):
            kept = [value for value in ordered if low - reach <= value <= high + reach]
            break
    return (0, 1) if kept[0] >= 0 and kept[-1] <= 1 else (kept[0], kept[-1])


def _scaled(sides: Sides, low: float, high: float) -> Sides:
    """Both scores from 0 to 1. A pair with an outlier moves onto the scale, keeping as much of its gap as fits."""
    span = (high - low) or 1.0
    gap = min(abs(sides[0] - sides[1]) / span, 1.0)
    lower = min(max((min(sides) - low) / span, 0.0), 1.0 - gap)
    return (lower, lower + gap) if sides[0] < sides[1] else (lower + gap, lower)
