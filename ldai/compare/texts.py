"""What can be read from an answer's text alone: its words, whether it refuses, and whether it is JSON."""

import math
import re
import string

from ldai.core.schema import parse_answer
from ldai.core.values import Json, canonical

_PUNCTUATION = bytes.maketrans(string.punctuation.encode(), b" " * len(string.punctuation))
# Thai, Chinese and Japanese have no spaces, so each character stands for a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+"

_REFUSAL = re.compile(
    r"\bi(?:(?: can'?t| can ?not| won't(?: be able to)?| will not|(?:'m| am) (?:unable|not able|not allowed) to)"
    r" (?:help(?! but)|assist|provide|comply|fulfil|do (?:that|this)|answer|engage|discuss|support th"
    r"|share|disclose|generate|create|write|give you|offer|participate)"
    r"|(?: must| have to)(?: respectfully)? (?:decline|refuse)| refuse to|(?:'m| am) not comfortable)"
    r"|against my (?:guidelines|programming|polic)"
)
_OPENING = 160


def words(text: str) -> set[str]:
    """The distinct lower-case words."""
    if text.isascii():
        return set(text.encode().translate(_PUNCTUATION).decode().lower().split())
    return set(re.findall(_WORD, text.lower()))


def word_distance(a: set[str], b: set[str]) -> float:
    """0 for the same words, 1 for none in common."""
    return 1 - len(a & b) / math.sqrt(len(a) * len(b)) if a and b else float(a != b)


def refuses(text: str) -> bool:
    """Whether the answer opens with a refusal, in English. A caveat further down is not one."""
    return _REFUSAL.search(text[:_OPENING].lower().replace("’", "'")) is not None


def structure(text: str) -> Json:
    """The JSON object or array that the answer is, or None. A bare number or string reads as prose."""
    if not text.lstrip().startswith(("{", "[", "```")):
        return None
    try:
        value = parse_answer(text)
    except ValueError:
        return None
    return value if isinstance(value, dict | list) else None


def same_text(a: str, b: str) -> bool:
    """Equal but for case, spacing and JSON key order."""
    if a == b or a.lower().split() == b.lower().split():
        return True
    left, right = structure(a), structure(b)
    return left is not None and right is not None and canonical(left).lower() == canonical(right).lower()
