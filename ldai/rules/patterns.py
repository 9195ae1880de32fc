"""Users' and models' regular expressions, run on RE2 so that none can take more than linear time."""

from collections.abc import Callable
from typing import NamedTuple

import re2

from ldai.rules import fields


class Pattern(NamedTuple):
    text: str
    search: Callable[[bytes], object]

    def found_in(self, text: str) -> bool:
        return self.search(text.encode(errors="replace")) is not None


def _compile(text: str) -> Pattern:
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    try:
        return Pattern(text, re2.compile(text.encode(), options).search)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        raise ValueError(f"not an RE2 pattern, which has no lookaround or backreference: {cause}") from None


PATTERN = fields.then(fields.TEXT, _compile)
