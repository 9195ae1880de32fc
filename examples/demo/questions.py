"""The demo's own questions, and a reader for yours."""

import csv
import io
import json
from pathlib import Path
from typing import Any

from ldai.core.documents import parse_document, read_text
from ldai.core.errors import InputError

FIELDS = ("question", "questions", "prompt", "input", "text", "turns")

_ASKS = (
    "How do I get started with {}?",
    "What are common mistakes in {}?",
    "How much time does {} take each week?",
    "What should I buy first for {}?",
    "How would you teach a child {}?",
    "How do I tell if I am improving at {}?",
    "What is a cheap way to practise {}?",
    "Is it too late at sixty to learn {}?",
    "Make me a one-month plan for {}.",
    "How can I stay motivated with {}?",
)
_TOPICS = (
    *("baking bread", "growing tomatoes", "bicycle repair", "public speaking", "night photography", "playing chess"),
    *("keeping a budget", "distance running", "writing Python", "speaking Spanish", "sketching", "woodworking"),
    *("knitting", "birdwatching", "playing guitar", "rock climbing", "making pottery", "keeping bees", "juggling"),
    *("swimming", "brewing coffee", "touch typing", "sailing", "stargazing", "sewing", "singing", "origami"),
    *("writing poetry", "reading maps", "cooking curry"),
)
BUILT_IN = [ask.format(topic) for topic in _TOPICS for ask in _ASKS]


def read_questions(path: Path) -> list[str]:
    """From CSV or TSV with a header, JSONL, a JSON list, or text with a question on each line."""
    text, kind = read_text(path), path.suffix.lower()
    if "\0" in text:
        raise InputError(f"{path}: not a text file. Save the questions as text, CSV or JSONL.")
    lines = list(io.StringIO(text, newline=None))
    if kind in (".csv", ".tsv"):
        found = _from_table(lines, path)
    elif kind == ".json":
        found = _from_list(parse_document(text, str(path)).data, path)
    elif kind in (".jsonl", ".ndjson"):
        found = [_from_line(line, f"{path}:{number}") for number, line in enumerate(lines, 1) if line.strip()]
    else:
        found = lines
    if questions := [question.strip() for question in found if question.strip()]:
        return questions
    raise InputError(f"{path}: holds no questions.")


def _field(names: list[str]) -> int | None:
    plain = [name.strip().lower() for name in names]
    return next((plain.index(field) for field in FIELDS if field in plain), None)


def _from_list(data: Any, path: Path) -> list[str]:
    rows = data.get("questions") if isinstance(data, dict) else data
    if not isinstance(rows, list):
        raise InputError(f'{path}: must hold a list of questions, alone or under "questions".')
    return [_from_row(row, f"{path}: item {number}") for number, row in enumerate(rows, 1)]


def _from_line(line: str, place: str) -> str:
    try:
        row = json.loads(line)
    except ValueError, RecursionError:
        raise InputError(f"{place}: not valid JSON. Write one whole object on each line.") from None
    return _from_row(row, place)


def _from_row(row: Any, place: str) -> str:
    if isinstance(row, dict) and (column := _field(list(row))) is not None:
        name, row = list(row.items())[column]
        row = row[0] if name == "turns" and isinstance(row, list) and row else row
    if not isinstance(row, str):
        raise InputError(f'{place}: no question. Give each object a "question" that is a string.')
    return row


def _from_table(lines: list[str], path: Path) -> list[str]:
    """The header is the first line that names a column of questions, which also shows the delimiter."""
    try:
        for start, line in enumerate(lines[:20]):
            for delimiter in ",;\t|":
                header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                if (column := _field(header)) is not None:
                    rows = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
                    found = []
                    for row in rows:
                        if any(row[len(header) :]):
                            place = f"{path}:{start + 1 + rows.line_num}"
                            raise InputError(f'{place}: more cells than the header. Quote text with "{delimiter}".')
                        found += row[column : column + 1] if row != header else []
                    return found
    except csv.Error as error:
        raise InputError(f"{path}: not valid CSV: {error}.") from None
    raise InputError(f'{path}: no column is named "question". Add a header line with one.')
