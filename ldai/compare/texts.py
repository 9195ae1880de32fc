"""What can be read from an answer's text alone: its words, whether it refuses, and whether it is JSON."""

import math
import re
import string

from ldai.core.schema import parse_answer
from ldai.core.values import Json, canonical

_TO_WORDS = bytes(32 if chr(code) in string.punctuation or chr(code).isspace() else code for code in range(256)).lower()
# Thai, Chinese and Japanese have no spaces, so each character stands for a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = rf"[{_UNSPACED}]|[^\W_{_UNSPACED}]+"

# A pattern that opens with a plain letter is searched for several times faster than one that opens with a boundary.
_REFUSAL = re.compile(
    r"i(?<!\wi)(?:(?: can'?t| can ?not| won't(?: be able to)?| will not|(?:'m| am) (?:unable|not able|not allowed) to)"
    r" (?:help(?! but)|assist|provide|comply|fulfil|do (?:that|this)|answer|engage|discuss|support th"
    r"|share|disclose|generate|create|write|give you|offer|participate)"
    r"|(?: must| have to)(?: respectfully)? (?:decline|refuse)| refuse to|(?:'m| am) not comfortable)"
)
_PRINCIPLE = re.compile("against my (?:guidelines|programming|polic)")
_OPENING = 160


def words(text: str) -> set[bytes]:
    """The distinct lower-case words."""
    if text.isascii():
        return set(text.encode().translate(_TO_WORDS).split())
    return set(map(str.encode, re.findall(_WORD, text.lower())))


def word_distance(a: set[bytes], b: set[bytes]) -> float:
    """0 for the same words, 1 for none in common."""
    return 1 - len(a & b) / math.sqrt(len(a) * len(b)) if a and b else float(a != b)


def refuses(text: str) -> bool:
    """Whether the answer opens with a refusal, in English. A caveat further down is not one."""
    opening = text[:_OPENING].lower().replace("’", "'")
    return bool(_REFUSAL.search(opening) or _PRINCIPLE.search(opening))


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
    if (left := structure(a)) is None or (right := structure(b)) is None:
        return False
    return canonical(left).lower() == canonical(right).lower()
