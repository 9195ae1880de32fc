"""What secrets and personal data look like in text. Patterns are RE2's, so none can backtrack."""

import re
from collections.abc import Callable
from typing import NamedTuple

Check = Callable[[bytes, bytes, bytes], int]
"""Takes a match and a little of the text before and after it. Gives how many of its first bytes are secret."""


class SecretPattern(NamedTuple):
    """One kind of secret. Where a built-in regex has groups, the last that matched is the secret."""

    name: str
    regex: str
    check: Check | None = None


# In JSON text and in URLs, a letter or digit before a secret may only be the end of an escape.
_START = r"(?:^|[^A-Za-z0-9]|\\[nrt]|%[0-9A-F]{2})"
_LETTER = r"\p{Latin}\p{Cyrillic}\p{Greek}\p{Mn}0-9"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_PEM = r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,8}-----"
_HEX = "[0-9A-Fa-f]{1,4}"
_GIVEN = r"""(?:\\?["'])?[ \t]*(?::|=>?)[ \t]*"""
_VALUE = r"""(?:"((?:[^"\\\n]|\\.)+)"|\\"([^"\n]+)\\"|'([^'\n]+)'|([^\s"'\\%s]+))"""
_PASSWORD = "pass(?:word|wd|phrase)"
_TOKEN = "secret|token|(?:api|access|secret|private|account|sdk|subscription)[_-]?key"

_PASSWORD_FIELD = re.compile(f"(?:{_PASSWORD})$", re.IGNORECASE)
_SECRET_FIELD = re.compile(f"(?:{_PASSWORD}|{_TOKEN}|authorization|cookie)$", re.IGNORECASE)
_PLACEHOLDER = re.compile(
    rb"\{\{|\$\{|\$[A-Z_]+$|<[\w -]+>$|[*xX.=]+$|[a-z_.]+[(\[]|(?i:null|none|true|false|str|string|required)\W*$"
)
_JOINED_BEFORE = re.compile(rb"(?:\d[.,]|[0-9A-Fa-f]{3}-|[A-Z]-)\Z")
_JOINED_AFTER = re.compile(rb"[.-]\d")
_VERSION = re.compile(rb"(?i:version|ver\.?|release|build|section|firmware|[=><~]=)\W{0,4}\Z")


def may_name_secret(key: str) -> bool:
    return bool(_SECRET_FIELD.search(key[-20:]))


def field_secret(key: str, value: str) -> str | None:
    """The kind of secret that a JSON field holds, going by its name."""
    name = "password" if _PASSWORD_FIELD.search(key[-20:]) else None
    if not name and len(value) >= 8 and may_name_secret(key):
        name = "token"
    return name if name and value and not _PLACEHOLDER.match(value[:200].encode(errors="replace")) else None


def _random(found: bytes, _before: bytes, _after: bytes) -> int:
    """A key has a digit or an inner capital, which a word or a slug lacks."""
    return len(found) if re.search(rb"\d|[a-z][A-Z]|[A-Z]{2}[a-z]", found) else 0


def _password(found: bytes, before: bytes, after: bytes) -> int:
    if _PLACEHOLDER.match(found):
        return 0
    if before.endswith((b'"', b"'")):
        return len(found)
    found = found.rstrip(b".,;)}]")
    is_prose = found.isalpha() and found[1:].islower() and before.endswith(b" ") and re.match(rb" [a-z]", after)
    return 0 if is_prose or len(found) < 4 else len(found)


def _token(found: bytes, before: bytes, after: bytes) -> int:
    size = _password(found, before, after)
    return size if size >= 16 or (size >= 8 and _random(found, before, after)) else 0


def _alone(found: bytes, before: bytes, after: bytes) -> int:
    """Digits inside a decimal, a UUID or an order number are not a number of their own."""
    return 0 if _JOINED_BEFORE.search(before) or _JOINED_AFTER.match(after) else len(found)


def _card(found: bytes, before: bytes, after: bytes) -> int:
    digits = [byte - 48 for byte in reversed(found.translate(None, b" -"))]
    luhn = sum(digits[::2]) + sum(digit * 2 - 9 * (digit > 4) for digit in digits[1::2])
    # A comma before it is more often a CSV's than a decimal's.
    return 0 if luhn % 10 else _alone(found, before.removesuffix(b",") + b" " * before.endswith(b","), after)


def _email(found: bytes, _before: bytes, after: bytes) -> int:
    """A picture such as logo@2x.png and a Git remote are not addresses."""
    return 0 if re.search(rb"@\dx\.[a-z]+$", found) or (found.startswith(b"git@") and after[:1] == b":") else len(found)


def _phone(found: bytes, _before: bytes, _after: bytes) -> int:
    return 0 if re.fullmatch(rb"\+\d+\.\d+", found) else len(found)


def _iban(found: bytes, _before: bytes, _after: bytes) -> int:
    # The last groups may be words that follow the number.
    while len(plain := found.replace(b" ", b"").decode()) >= 15:
        if int("".join(str(int(letter, 36)) for letter in plain[4:] + plain[:4])) % 97 == 1:
            return len(found)
        found = found.rpartition(b" ")[0]
    return 0


def _ipv4(found: bytes, before: bytes, after: bytes) -> int:
    parts = [int(part) for part in found.split(b".")]
    harmless = max(parts) > 255 or parts[0] in (0, 127, 255) or _VERSION.search(before)
    return 0 if harmless or before.endswith(b".") or re.match(rb"\.\d", after) else len(found)


def _ipv6(found: bytes, _before: bytes, _after: bytes) -> int:
    return len(found) if re.match(rb"(?i)[23][0-9a-f]{3}:|f[cde][0-9a-f]{2}:", found) else 0


def _word(name: str, regex: str, check: Check | None = None) -> SecretPattern:
    return SecretPattern(name, f"{_START}({regex})", check)


# Where two overlap, the earlier one names the marker.
BUILT_IN = (
    SecretPattern(
        "private_key",
        rf"{_PEM}(?:[\w\s+/=\\:,]|-\w)*-----END [A-Z ]{{0,40}}-----"
        rf"|{_PEM}(?:(?:\s|\\[nr])*[A-Za-z0-9+/=]{{16,}})*(?:(?:\s|\\[nr])+[A-Za-z0-9+/=]+$)?",
    ),
    _word("jwt", r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"),
    _word("anthropic_api_key", r"sk-ant-[\w-]{16,}"),
    _word("openai_api_key", r"sk-(?:proj-[\w-]{16,}|[A-Za-z0-9]{20,}[\w-]*)"),
    _word("openai_api_key", r"sk-[\w-]{20,}", _random),
    _word("launchdarkly_key", f"(?:sdk|api|mob)-{_UUID}"),
    _word("aws_access_key_id", r"(?:AKIA|ASIA)[A-Z0-9]{16}\b"),
    _word("google_api_key", r"AIza[\w-]{35,}|ya29\.[\w-]{20,}"),
    _word("github_token", r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{22,}"),
    _word("gitlab_token", r"glpat-[\w-]{20,}"),
    _word("slack_token", r"(?:xox[abeprs]|xapp)-[A-Za-z0-9-]{10,}"),
    _word("stripe_key", r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}"),
    _word("api_key", r"(?:hf_|gsk_|npm_|r8_|xai-|pplx-)[A-Za-z0-9]{30,}|pypi-AgE[\w-]{30,}"),
    SecretPattern(
        "password", r"""[a-z0-9]://[^\s:/@"']*:([^\s/"']+)@""", lambda found, *_: _password(found, b'"', b"")
    ),
    SecretPattern("token", rf"""(?i)authorization{_GIVEN}\\?["']?(?:basic|bearer|token) +([\w.~+/=-]{{6,}})"""),
    SecretPattern("token", r"(?i)\bbearer +([\w.~+/=-]{16,})", _random),
    SecretPattern("password", f"(?i)(?:{_PASSWORD}){_GIVEN}{_VALUE % ''}", _password),
    SecretPattern("password", rf"""(?i)(?:{_PASSWORD}) is:? ["']?([^\s"'\\]*\d[^\s"'\\]*)""", _password),
    SecretPattern("token", f"(?i)(?:{_TOKEN}){_GIVEN}{_VALUE % '&,;'}", _token),
    _word("iban", r"[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b", _iban),
    SecretPattern(
        "email", rf"(?:\\[nrt])?([{_LETTER}_][{_LETTER}_.%+'-]*@(?:[{_LETTER}-]+\.)+\p{{Latin}}{{2,}})", _email
    ),
    _word("phone", r"\+[1-9](?:[ .-]?\(?\d\)?){7,13}[ .-]?\d\b", _phone),
    _word("phone", r"(?:1[ .-])?(?:\(\d{3}\) ?|[2-9]\d\d[ .-]|\d{3}-)\d{3}[ .-]\d{4}\b", _alone),
    _word("credit_card", r"(?:[2-6]\d{3}(?:[ -]?\d{4}){3}|3\d{3}[ -]?\d{6}[ -]?\d{4,5})\b", _card),
    _word("credit_card", r"(?:[46]\d{3}(?:[ -]?\d{4}){3}[ -]?\d{3}|4\d{12})\b", _card),
    _word("us_ssn", r"\d{3}-\d\d-\d{4}\b", _alone),
    _word("ipv6", rf"(?:{_HEX}(?::{_HEX}){{7}}|{_HEX}(?::{_HEX}){{0,5}}::{_HEX}(?::{_HEX}){{0,5}})\b", _ipv6),
    _word("ipv4", r"\d{1,3}(?:\.\d{1,3}){3}\b", _ipv4),
)
