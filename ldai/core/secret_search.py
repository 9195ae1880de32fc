"""Finds secrets and private values in a text, and puts markers in their place."""

import importlib
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

from ldai.core.errors import InputError
from ldai.core.forks import on_fork
from ldai.core.secret_patterns import BUILT_IN, SecretPattern
from ldai.core.values import to_json

Span = tuple[int, int, int, str]
"""Start, rank, end and the marker's name."""

MARKER = re.compile(r"(\[REDACTED:[\w.-]{1,64}\])", re.ASCII)

_AROUND = 16
_MAX_PASSES = 4
_LONGEST_NUMBER = 48

_inherited: list[object] = []


def marker(name: str) -> str:
    return f"[REDACTED:{name}]"


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


class Search:
    """The built-in patterns and a user's own. One pass over a text tells which of them need a closer look."""

    def __init__(self, own: Sequence[SecretPattern] = ()) -> None:
        # Most commands redact nothing, so they do not pay for the import.
        self._re2 = importlib.import_module("re2")
        self._options = self._re2.Options()
        self._options.log_errors = False
        self._options.max_mem = 32 * 2**20
        self._patterns = (*BUILT_IN, *own)
        self._compiled = cache(self._compile)
        for index in range(len(BUILT_IN), len(self._patterns)):
            self._compiled(index)
        self._matching = self._compile_together()
        on_fork(self)

    def after_fork(self) -> None:
        """RE2 holds a lock while it matches, and a thread that the fork left behind would never let it go."""

        def compile_first(text: bytes) -> Any:
            self._matching = self._compile_together()
            return self._matching(text)

        _inherited.append((self._compiled, self._matching))
        self._re2.purge()
        self._compiled, self._matching = cache(self._compile), compile_first

    def _compile_together(self) -> Any:
        together = self._re2.Set.SearchSet(self._options)
        for pattern in self._patterns:
            together.Add(pattern.regex)
        try:
            together.Compile()
        except self._re2.error:
            raise InputError("The redaction patterns are too large to compile together. Use fewer.") from None
        return together.Match

    def _compile(self, index: int) -> Any:
        name, regex, _ = self._patterns[index]
        try:
            return self._re2.compile(regex.encode(), self._options)
        except self._re2.error as error:
            cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
            raise InputError(
                f'The redaction pattern "{name}" is not valid RE2, which has no lookaround or backreference: {cause}'
            ) from None

    def clean(self, text: str, private: Sequence[str] = ()) -> str:
        """The text with markers in place of secrets: the very same object if it has none."""
        # A marker makes a new word boundary, which can bring another secret to light.
        for _ in range(_MAX_PASSES):
            if "[REDACTED:" in text:
                pieces = MARKER.split(text)
                pieces[::2] = [self._replace(piece, private) for piece in pieces[::2]]
                cleaned = "".join(pieces)
            else:
                cleaned = self._replace(text, private)
            if cleaned == text:
                break
            text = cleaned
        return text

    def _replace(self, text: str, private: Sequence[str]) -> str:
        raw = text.encode("utf-8", "surrogatepass")
        matching = self._matching(raw) if raw else None
        if not matching and not private:
            return text
        spans = [span for index in matching or () for span in self._spans(index, raw)]
        spans += _private_spans(raw, private, len(self._patterns))
        return _with_markers(raw, spans) if spans else text

    def _spans(self, index: int, raw: bytes) -> Iterator[Span]:
        name, _, check = self._patterns[index]
        search, at = self._compiled(index).search, 0
        while at < len(raw) and (found := search(raw, at)):
            start, end = found.span(found.lastindex or 0) if index < len(BUILT_IN) else found.span()
            size = end - start
            if check:
                size = check(raw[start:end], raw[max(0, start - _AROUND) : start], raw[end : end + _AROUND])
            if size:
                yield start, index, start + size, name
            # A real card number may begin inside digits that failed their check.
            at = start + (size or (1 if name != "email" and end - start <= _LONGEST_NUMBER else end - start))


@lru_cache(maxsize=1024)
def _spellings(value: str) -> tuple[tuple[bytes, bool], ...]:
    """Each way in which a private value may be written, and whether its case counts. "US" must not hide "us"."""
    forms = {value, to_json(value)[1:-1], value.strip()}
    if not value.isascii():
        forms |= {json.dumps(value)[1:-1], unicodedata.normalize("NFC", value), unicodedata.normalize("NFD", value)}
    if len(value) < 4:
        return tuple((_encode(form), True) for form in forms if form.strip())
    folded = {_encode(cased).lower() for form in forms for cased in (form, form.lower(), form.upper(), form.title())}
    return tuple((form, False) for form in folded if form.strip())


def _private_spans(raw: bytes, private: Iterable[str], rank: int) -> Iterator[Span]:
    lowered = raw.lower()
    for value in private:
        for form, cased in _spellings(value):
            text = raw if cased else lowered
            start = text.find(form)
            while start >= 0:
                end = start + len(form)
                if len(form) >= 8 or not (_joined(text, start) or _joined(text, end)):
                    yield start, rank, end, "private"
                    start = text.find(form, end)
                else:
                    start = text.find(form, start + 1)


def _joined(text: bytes, at: int) -> bool:
    """Whether this place is inside a word or a number, as after "Ada" in "Adam"."""
    pair = text[at - 1 : at + 1] if at else b""
    return len(pair) == 2 and (pair.isalpha() or pair.isdigit()) and text[at - 2 : at - 1] != b"\\"


def _with_markers(raw: bytes, spans: list[Span]) -> str:
    pieces, done, last = [], 0, ""
    for start, _, end, name in sorted(spans):
        if start >= done:
            pieces += [raw[done:start], marker(name).encode()]
            last = name
        elif (last, name) == ("password", "email"):
            continue  # In a URL, the password and the host only look like an address.
        done = max(done, end)
    return b"".join([*pieces, raw[done:]]).decode("utf-8", "surrogatepass")
