"""Lengths of time as people type them, such as 90s, 24h and 7d."""

import re

from ldai.core.errors import InputError

_PERIOD = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) ?(s|m|h|d|w|(?:sec|second|min|minute|hour|day|week)s?)", re.ASCII)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def seconds_in(text: str) -> float | None:
    """The length of a period, or None if the text is not one. "1M" is not, since it may mean a month."""
    text = text.strip()
    found = None if text.endswith("M") else _PERIOD.fullmatch(text.lower())
    return float(found[1]) * _SECONDS[found[2][0]] if found else None


def read_period(text: str, option: str) -> float:
    if (seconds := seconds_in(text)) is None:
        raise InputError(f'{option} "{text}" is not a period. Give a number and s, m (minutes), h, d or w, such as 7d.')
    return seconds
