"""Streams the records of an .agentlog file, and reports the damage that it reads past."""

import codecs
import contextlib
import os
import re
from collections.abc import Callable, Generator, Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

import pydantic_core

from ldai.core.errors import InputError
from ldai.core.files import FilePath
from ldai.core.log import logger
from ldai.core.values import Json, from_json
from ldai.core.wording import counted
from ldai.store.agentlog.content_ids import has_id
from ldai.store.agentlog.records import MAX_LINE_BYTES, VERSION, Record

_BUFFER_BYTES = 2**18
_TRACE_NAME = re.compile(r"(?is)(?!\._).+\.agentlog")
_MAX_NESTING = 200  # The parser's own limit.


class Problem(NamedTuple):
    """Damage that does not stop a file from being read. `line` is the first of the `lines` that have it."""

    file: str
    line: int
    kind: Literal["cut_off", "wrong_id", "empty"]
    lines: int = 1

    def __str__(self) -> str:
        if self.kind == "empty":
            return f"{self.file}: the file is empty. The program that should have written it may have failed."
        if self.kind == "cut_off":
            return f"{self.file}:{self.line}: the last line is cut off. The records before it were read."
        more = f", as in {counted(self.lines - 1, 'more record')}" if self.lines > 1 else ""
        return (
            f"{self.file}:{self.line}: wrong id: it is not the hash of the payload{more}. They were read as they are."
        )


Report = Callable[[Problem], object]
Progress = Callable[[int], object]
"""Is told how many runs or records are done."""


def log_problem(problem: Problem) -> None:
    logger.warning("%s", problem)


def trace_files(path: FilePath) -> list[Path]:
    """The file itself, or the .agentlog files anywhere under a folder, in order of name."""
    return [Path(file) for file, _ in named_files(path)]


def named_files(path: FilePath) -> list[tuple[str, str]]:
    """As `trace_files`, each with its name within the folder. A Path for each would take as long as a small file."""
    if not (given := Path(path)).is_dir():
        return [(str(given), given.name)]
    found: list[tuple[tuple[str, ...], str]] = []
    for folder, _, names in os.walk(given):
        parts, start = Path(folder).relative_to(given).parts, str(Path(folder, "_"))[:-1]
        # macOS leaves a binary "._name" beside each file that it copies to another file system.
        found += [((*parts, name), start + name) for name in names if _TRACE_NAME.fullmatch(name)]
    if not found:
        raise InputError(f"{path}: this folder holds no .agentlog files.")
    return [(file, "/".join(parts)) for parts, file in sorted(found) if os.path.isfile(file)]


def open_trace(path: FilePath) -> BinaryIO:
    try:
        return open(path, "rb", buffering=_BUFFER_BYTES)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None


def read_records(path: FilePath, *, report: Report = log_problem, check_ids: bool = True) -> Iterator[Record]:
    """Each record in turn. A cut-off last line and wrong ids go to `report`; other damage raises InputError."""
    return map(itemgetter(1), numbered_records(path, report, check_ids))


def numbered_records(path: FilePath, report: Report, check_ids: bool) -> Generator[tuple[int, Record]]:
    parse = pydantic_core.from_json
    first_wrong = wrong = 0
    any_read = False
    with open_trace(path) as file:
        lines = iter(partial(file.readline, MAX_LINE_BYTES + 2), b"")
        for number, line in enumerate(lines, 1):
            if len(line) > MAX_LINE_BYTES + 1:
                raise InputError(f"{path}:{number}: longer than the limit of {MAX_LINE_BYTES // 2**20} MiB a line.")
            try:
                record = parse(line)
            except ValueError:
                # A file system may pad with NUL what a power cut left unwritten.
                if not (line := line.removeprefix(codecs.BOM_UTF8).rstrip(b"\0").strip()):
                    continue
                try:
                    record = _parse_with_care(line)
                except ValueError as error:
                    if not (any_read and _is_cut_off(line)) or any(later.strip() for later in lines):
                        raise InputError(f"{path}:{number}: {_why_unreadable(error)}") from None
                    report(Problem(str(path), number, "cut_off"))
                    break
            if fault := record_fault(record):
                raise InputError(f"{path}:{number}: {fault}")
            if check_ids and not has_id(record["payload"], record.get("id")):
                first_wrong, wrong = first_wrong or number, wrong + 1
            any_read = True
            yield number, record
    if not any_read:
        report(Problem(str(path), 1, "empty"))
    if wrong:
        report(Problem(str(path), first_wrong, "wrong_id", wrong))


def record_fault(record: object) -> str | None:
    """Why a value cannot be read as a record, or None if it can."""
    if not (isinstance(record, dict) and type(record.get("kind")) is str and isinstance(record.get("payload"), dict)):
        return 'not an .agentlog record, which is an object with a "kind" and a "payload" object.'
    if (version := record.get("version", VERSION)) != VERSION and not str(version).startswith("0."):
        return f"the record's version is {str(version)[:20]}, and this ldai reads 0.x. Upgrade ldai."
    return None


def _parser_fault(line: bytes) -> str:
    """What the parser has against a line, apart from escapes of surrogates, which recorders do write alone."""
    try:
        pydantic_core.from_json(re.sub(rb"(?i)\\ud[89a-f]", rb"\\u00", line))
    except ValueError as error:
        return str(error)
    return ""


def _parse_with_care(line: bytes) -> Json:
    if _parser_fault(line).startswith("recursion limit"):
        raise InputError(f"nested more than {_MAX_NESTING} levels deep.")
    return from_json(line.decode())


def _is_cut_off(line: bytes) -> bool:
    return line.startswith(b"{") and _parser_fault(line).startswith("EOF")


def _why_unreadable(error: ValueError) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, UnicodeDecodeError):
        return "not UTF-8 text. Save the file as UTF-8."
    return f"not valid JSON: {getattr(error, 'msg', error)}. An .agentlog file has one whole record on each line."


def is_marked(path: FilePath) -> bool:
    """Whether each `metadata` record starts one session, as it does in a file that has several."""
    return count_records(path, "metadata", most=2) == 2


def count_records(path: FilePath, kind: str, most: int | None = None) -> int:
    """How many readable records of a kind a file has, up to `most`. Only lines with that word are parsed."""
    found, word = 0, f'"{kind}"'.encode()
    with open_trace(path) as file:
        while block := file.read(_BUFFER_BYTES) + file.readline(MAX_LINE_BYTES):
            end = 0
            while (at := block.find(word, end)) >= 0:
                end = block.find(b"\n", at) + 1 or len(block)
                with contextlib.suppress(ValueError, TypeError, KeyError):
                    line = block[block.rfind(b"\n", 0, at) + 1 : end]
                    found += from_json(line.removeprefix(codecs.BOM_UTF8))["kind"] == kind
                if found == most:
                    return found
    return found
