"""Terminal colours for a comparison, without the start-up time of a terminal library."""

import os
from typing import NamedTuple, TextIO

_CODES = {
    "promote": "1;32",
    "reject": "1;31",
    "wait": "1;33",
    "better": "32",
    "no worse": "32",
    "worse": "31",
    "unclear": "33",
    "changed": "36",
    "removed": "31;9",
    "added": "32;4",
    "strong": "1",
    "quiet": "2",
}


class Paint(NamedTuple):
    """Colours text by its meaning, or leaves it as it is."""

    on: bool

    def __call__(self, text: str, meaning: str) -> str:
        return f"\x1b[{_CODES[meaning]}m{text}\x1b[0m" if self.on else text


PLAIN = Paint(False)


def paint_for(stream: TextIO) -> Paint:
    return Paint(stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb")
