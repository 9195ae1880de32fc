"""Puts a well-formed, made-up value in the place of each redaction mark, always the same one for a kind."""

import re
from collections.abc import Sequence
from typing import TypeVar, cast

from ldai.core.secret_search import MARKER
from ldai.core.values import FrozenDict, FrozenList

T = TypeVar("T")

_FILL = "Ex4mpleStandIn0" * 8

# Addresses and numbers come from the ranges that are reserved for examples.
_STAND_INS = {
    "email": "alex.morgan@example.com",
    "phone": "+1 202-555-0143",
    "credit_card": "4242 4242 4242 4242",
    "iban": "GB82WEST12345698765432",
    "us_ssn": "078-05-1120",
    "ipv4": "203.0.113.7",
    "ipv6": "2001:db8:85a3::8a2e:370:7334",
    "jwt": "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJleGFtcGxlIn0." + _FILL[:43],
    "openai_api_key": "sk-" + _FILL[:48],
    "anthropic_api_key": "sk-ant-api03-" + _FILL[:93] + "AA",
    "aws_access_key_id": "AKIA" + "IOSFODNN7EXAMPLE",
    "github_token": "ghp_" + _FILL[:36],
    "gitlab_token": "glpat-" + _FILL[:20],
    "google_api_key": "AIza" + _FILL[:35],
    "slack_token": "xoxb-1234567890-" + _FILL[:24],
    "stripe_key": "sk_test_" + _FILL[:24],
    "launchdarkly_key": "sdk-00000000-0000-4000-a000-000000000000",
    "private_key": " ".join(f"-----{edge} PRIVATE KEY-----" for edge in ("BEGIN", "END")).replace(
        "- -", f"- {_FILL[:64]} -"
    ),
    **dict.fromkeys(("api_key", "token", "password"), _FILL[:24]),
}


def with_stand_ins(value: T) -> T:
    """Text, JSON or messages without redaction marks: the very same object if it has none."""
    if isinstance(value, str):
        return cast(T, MARKER.sub(_stand_in, value)) if "[REDACTED:" in value else value
    if isinstance(value, dict):
        items = _filled(list(value.items()))
        return value if items is None else cast(T, FrozenDict(items))
    if not isinstance(value, list | tuple) or (items := _filled(value)) is None:
        return value
    return cast(T, tuple.__new__(type(value), items) if isinstance(value, tuple) else FrozenList(items))


def _filled(items: Sequence[T]) -> list[T] | None:
    filled = [with_stand_ins(item) for item in items]
    return None if all(new is old for new, old in zip(filled, items, strict=True)) else filled


def _stand_in(mark: re.Match[str]) -> str:
    kind = mark[0].removeprefix("[REDACTED:").removesuffix("]")
    return _STAND_INS.get(kind) or f"example-{kind}"
