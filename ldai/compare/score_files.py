"""Reads scores from a CSV or JSONL file."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from os import PathLike
from typing import NamedTuple

from ldai.core.collector import collector_paused
from ldai.core.documents import read_text
from ldai.core.errors import InputError
from ldai.core.run import Run
from ldai.core.values import Json, from_json

_ALIASES = {"id": "run_id", "run": "run_id", "value": "score", "reward": "score", "input": "key"}
_ALIASES |= {"baseline_score": "baseline", "candidate_score": "candidate"}
_WINNERS = {"baseline": (1.0, 0.0), "candidate": (0.0, 1.0), "tie": (0.5, 0.5)}
_TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "pass": 1.0, "fail": 0.0}
_BLANKS = ("", "na", "n/a", "null", "none", "nan")
_SHAPES = "run_id and score; key, baseline and candidate; or key and winner"
_MAX_TITLE_LINES = 20


@dataclass
class Table:
    """Scores by name: of single runs by id, and of (baseline, candidate) by a pair's key. Repeats are averaged."""

    runs: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    pairs: dict[str, dict[str, list[tuple[float, float]]]] = field(default_factory=dict)
    function: Callable[[Run], float | None] | None = None

    def add_run(self, name: str, run_id: str, value: float) -> None:
        self.runs.setdefault(name, {}).setdefault(run_id, []).append(value)

    def add_pair(self, name: str, key: str, sides: tuple[float, float]) -> None:
        self.pairs.setdefault(name, {}).setdefault(plain_key(key), []).append(sides)


def plain_key(key: str) -> str:
    """A key as it is looked up. An input's text comes back from a spreadsheet with other spaces and accents."""
    return " ".join(unicodedata.normalize("NFC", key).split())


class _Layout(NamedTuple):
    """What a header says of its rows: the `columns` that hold the scores, and where each thing stands."""

    columns: tuple[str, ...]
    values: tuple[int, ...]
    key: int
    name: int | None


_Rows = Iterator[tuple[int, _Layout, Sequence[Json]]]


@collector_paused()
def read_scores(path: str | PathLike[str]) -> Table:
    """A row with a blank score is skipped. Any other mistake is an InputError with its line."""
    text, table = read_text(path), Table()
    for line, layout, row in (_json_rows if text.lstrip().startswith(("{", "[")) else _csv_rows)(text, str(path)):
        try:
            _add(table, layout, row)
        except InputError as error:
            raise InputError(f"{path}:{line}: {error}") from None
    if not (table.runs or table.pairs):
        raise InputError(f"{path}: holds no scores. It needs the columns {_SHAPES}.")
    return table


def number(value: Json, place: str) -> float:
    try:
        found = float(value)
    except OverflowError, TypeError, ValueError:
        found = _spelt_number(_word(value))
    if not math.isfinite(found):
        raise InputError(f'{place} must be a number such as 0.5, not "{_word(value)[:40]}".')
    return found


def _word(value: Json) -> str:
    return str(value).strip().lower()


def _spelt_number(text: str) -> float:
    """NaN if it is none."""
    text = text.replace("−", "-")
    # A comma before exactly three digits may group thousands or mark decimals, so that one is refused.
    if re.fullmatch(r"[-+]?(0,\d+|\d+,(\d{1,2}|\d{4,}))%?", text):
        text = text.replace(",", ".")
    try:
        return _TRUTHS[text] if text in _TRUTHS else float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return math.nan


def _add(table: Table, layout: _Layout, row: Sequence[Json]) -> None:
    columns, places, key_at, name_at = layout
    for place in places:
        if math.isnan(value) if type(value := row[place]) is float else _word(value) in _BLANKS:
            return
    if (key := row[key_at]) is None or key == "":
        raise InputError("the row has a score and no run_id or key.")
    name = "score" if name_at is None else str(row[name_at] or "score").strip()
    if columns[0] == "score":
        table.add_run(name, str(key).strip(), number(value, "score"))
    elif columns[0] == "baseline":
        table.add_pair(name, str(key), (number(row[places[0]], "baseline"), number(value, "candidate")))
    elif sides := _WINNERS.get(_word(value)):
        table.add_pair(name, str(key), sides)
    else:
        raise InputError(f'winner must be baseline, candidate or tie, not "{_word(value)[:40]}".')


def _layout(names: Sequence[str]) -> _Layout | None:
    at = {name: place for place, name in enumerate(names)}
    either = "key" if "key" in at else "run_id"
    for key, *columns in (("run_id", "score"), (either, "baseline", "candidate"), (either, "winner")):
        if at.keys() >= {key, *columns}:
            return _Layout(tuple(columns), tuple(at[column] for column in columns), at[key], at.get("name"))
    return None


def _columns(names: Sequence[str]) -> list[str]:
    plain = [re.sub(r"[\s-]+", "_", name.strip().lower()).replace("runid", "run_id") for name in names]
    return [name if (alias := _ALIASES.get(name, name)) in plain else alias for name in plain]


def _json_rows(text: str, path: str) -> _Rows:
    layout_of = cache(lambda *names: _layout(_columns(names)))
    for line, written in enumerate(io.StringIO(text, newline=None), 1):
        try:
            row = from_json(written)
        except ValueError:
            if not written.strip():
                continue
            row = None
        if type(row) is not dict:
            raise InputError(f"{path}:{line}: not a JSON object. A JSONL file has one on each line.")
        if not (layout := layout_of(*row)):
            raise InputError(f"{path}:{line}: a row needs {_SHAPES}.")
        yield line, layout, [*row.values()]


def _csv_rows(text: str, path: str) -> _Rows:
    """The header is the first line that names the columns, under any title rows, and it shows the delimiter."""
    lines = io.StringIO(text, newline=None)
    for skipped in range(1, _MAX_TITLE_LINES + 1):
        first = lines.readline()[:10_000]
        for delimiter in ",;\t|":
            names = _columns(next(csv.reader([first], delimiter=delimiter, skipinitialspace=True), []))
            if layout := _layout(names):
                if twice := [name for name in names if name and names.count(name) > 1]:
                    raise InputError(f'{path}:{skipped}: the column "{twice[0]}" appears twice.')
                reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
                try:
                    yield from ((skipped + reader.line_num, layout, row) for row in _cells(reader, names, layout))
                except csv.Error as error:
                    raise InputError(f"{path}:{skipped + reader.line_num}: {error}.") from None
                return


def _cells(rows: Iterable[list[str]], names: list[str], layout: _Layout) -> Iterator[list[str]]:
    """Each row at the header's width. Files that were joined end to end repeat the header."""
    width, place = len(names), layout.values[0]
    for cells in rows:
        if len(cells) != width:
            if any(cell.strip() for cell in cells[width:]):
                raise csv.Error("the row has more cells than the header. Write decimals with a point")
            cells = [*cells, *[""] * width][:width]
        if cells[place][:1].isdigit() or _columns(cells) != names:
            yield cells
