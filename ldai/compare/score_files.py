"""Reads scores from a CSV or JSONL file."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike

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


def read_scores(path: str | PathLike[str]) -> Table:
    """A row with a blank score is skipped. Any other mistake is an InputError with its line."""
    text, table = read_text(path), Table()
    for line, row in (_json_rows if text.lstrip().startswith(("{", "[")) else _csv_rows)(text, str(path)):
        _add(table, row, f"{path}:{line}")
    if not (table.runs or table.pairs):
        raise InputError(f"{path}: holds no scores. It needs the columns {_SHAPES}.")
    return table


def number(value: object, place: str) -> float:
    text = str(value).strip().lower().replace("−", "-")
    # A comma before exactly three digits may group thousands or mark decimals, so that one is refused.
    if re.fullmatch(r"[-+]?(0,\d+|\d+,(\d{1,2}|\d{4,}))%?", text):
        text = text.replace(",", ".")
    try:
        found = _TRUTHS[text] if text in _TRUTHS else float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        found = math.nan
    if not math.isfinite(found):
        raise InputError(f'{place} must be a number such as 0.5, not "{text[:40]}".')
    return found


def _add(table: Table, row: Mapping[str, Json], place: str) -> None:
    columns = _value_columns(row)
    if not columns:
        raise InputError(f"{place}: a row needs {_SHAPES}.")
    values = [str(row[column]).strip().lower() for column in columns]
    if any(value in _BLANKS for value in values):
        return
    key, name = row.get("key", row.get("run_id")), str(row.get("name") or "score").strip()
    if columns == ("score",):
        key = row["run_id"]
    if key in (None, ""):
        raise InputError(f"{place}: the row has a score and no run_id or key.")
    if columns == ("score",):
        table.add_run(name, str(key).strip(), number(values[0], f"{place}: score"))
    elif columns != ("winner",):
        sides = number(values[0], f"{place}: baseline"), number(values[1], f"{place}: candidate")
        table.add_pair(name, str(key), sides)
    elif values[0] in _WINNERS:
        table.add_pair(name, str(key), _WINNERS[values[0]])
    else:
        raise InputError(f'{place}: winner must be baseline, candidate or tie, not "{values[0][:40]}".')


def _value_columns(row: Mapping[str, Json]) -> tuple[str, ...]:
    if "run_id" in row and "score" in row:
        return ("score",)
    if "run_id" in row or "key" in row:
        return next((wanted for wanted in (("baseline", "candidate"), ("winner",)) if row.keys() >= set(wanted)), ())
    return ()


def _columns(names: list[str]) -> list[str]:
    plain = [re.sub(r"[\s-]+", "_", name.strip().lower()).replace("runid", "run_id") for name in names]
    return [name if (alias := _ALIASES.get(name, name)) in plain else alias for name in plain]


def _json_rows(text: str, path: str) -> Iterator[tuple[int, Mapping[str, Json]]]:
    known: dict[tuple[str, ...], list[str]] = {}
    for line, written in enumerate(io.StringIO(text, newline=None), 1):
        if written.strip():
            try:
                row = from_json(written)
            except ValueError:
                row = None
            if not isinstance(row, dict):
                raise InputError(f"{path}:{line}: not a JSON object. A JSONL file has one on each line.")
            if (names := tuple(row)) not in known:
                known[names] = _columns(list(names))
            yield line, dict(zip(known[names], row.values(), strict=True))


def _csv_rows(text: str, path: str) -> Iterator[tuple[int, Mapping[str, Json]]]:
    """The header is the first line that names the columns, under any title rows, and it shows the delimiter."""
    lines = io.StringIO(text, newline=None)
    for skipped in range(1, _MAX_TITLE_LINES + 1):
        first = lines.readline()[:10_000]
        for delimiter in ",;\t|":
            names = _columns(next(csv.reader([first], delimiter=delimiter, skipinitialspace=True), []))
            if _value_columns(dict.fromkeys(names)):
                yield from _cells(lines, delimiter, names, path, skipped)
                return


def _cells(
    lines: io.StringIO, delimiter: str, names: list[str], path: str, skipped: int
) -> Iterator[tuple[int, Mapping[str, Json]]]:
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f'{path}:{skipped}: the column "{twice[0]}" appears twice.')
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(names) :]):
                raise csv.Error("the row has more cells than the header. Write decimals with a point")
            if _columns(cells[:1]) != names[:1] or _columns(cells) != names:
                yield skipped + reader.line_num, dict(zip(names, [*cells, *[""] * len(names)], strict=False))
    except csv.Error as error:
        raise InputError(f"{path}:{skipped + reader.line_num}: {error}.") from None
