"""Users' and models' regular expressions, run on RE2 so that none can take more than linear time."""

import re
from collections.abc import Callable
from typing import NamedTuple

import re2

from ldai.rules import fields


class Pattern(NamedTuple):
    text: str
    search: Callable[[bytes], object]

    def found_in(self, text: str) -> bool:
        return self.search(text.encode(errors="replace")) is not None


def compile_pattern(text: str) -> Pattern:
    """Raises ValueError."""
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    try:
        return Pattern(text, re2.compile(text.encode(), options).search)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        raise ValueError(f"not an RE2 pattern, which has no lookaround or backreference: {cause}") from None


def literal(text: str) -> str:
    """A pattern for exactly this text. Spaces stay unescaped, since people read and edit it."""
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)


PATTERN = fields.then(fields.TEXT, compile_pattern)
