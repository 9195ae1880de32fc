"""Well-formed, made-up values of each kind that redaction removes, numbered from 0."""

from collections.abc import Callable

_FIRST_NAMES = ("alex", "sam", "robin", "jamie", "casey", "jordan", "taylor", "riley")
_LAST_NAMES = ("morgan", "okafor", "lindqvist", "tanaka", "ferreira", "novak", "haddad")


def _fill(length: int, number: int) -> str:
    return (f"Ex4mple{number}StandIn" * 7)[:length]


def _email(number: int) -> str:
    rounds = number // (len(_FIRST_NAMES) * len(_LAST_NAMES))
    first, last = _FIRST_NAMES[number % len(_FIRST_NAMES)], _LAST_NAMES[number % len(_LAST_NAMES)]
    return f"{first}.{last}{rounds or ''}@example.com"


def _card(number: int) -> str:
    digits = str(424242424242424 + number)
    luhn = sum(sum(divmod(int(digit) * (2 - place % 2), 10)) for place, digit in enumerate(digits))
    return f"{digits[:4]} {digits[4:8]} {digits[8:12]} {digits[12:]}{-luhn % 10}"


def _iban(number: int) -> str:
    account = 12345698765432 + number
    # The check digits are taken with each letter as a number: WEST is 32 14 28 29, and GB is 16 11.
    return f"GB{98 - int(f'32142829{account}161100') % 97:02}WEST{account}"


# Addresses and phone numbers come from the ranges that are reserved for examples.
_MAKERS: dict[str, Callable[[int], str]] = {
    "email": _email,
    "phone": lambda n: f"+1 {202 + n // 100 % 700}-555-01{(43 + n) % 100:02}",
    "credit_card": _card,
    "iban": _iban,
    "us_ssn": lambda n: f"078-05-{(1119 + n) % 9999 + 1:04}",
    "ipv4": lambda n: f"{('203.0.113', '198.51.100', '192.0.2')[n // 254 % 3]}.{(6 + n) % 254 + 1}",
    "ipv6": lambda n: f"2001:db8:85a3::8a2e:370:{(0x7334 + n) % 0x10000:x}",
    "jwt": lambda n: "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJleGFtcGxlIn0." + _fill(43, n),
    "openai_api_key": lambda n: "sk-" + _fill(48, n),
    "anthropic_api_key": lambda n: "sk-ant-api03-" + _fill(93, n) + "AA",
    "aws_access_key_id": lambda n: f"AKIA{n:09}EXAMPLE",
    "github_token": lambda n: "ghp_" + _fill(36, n),
    "gitlab_token": lambda n: "glpat-" + _fill(20, n),
    "google_api_key": lambda n: "AIza" + _fill(35, n),
    "slack_token": lambda n: "xoxb-1234567890-" + _fill(24, n),
    "stripe_key": lambda n: "sk_test_" + _fill(24, n),
    "launchdarkly_key": lambda n: f"sdk-00000000-0000-4000-a000-{n:012}",
    "private_key": lambda n: f" {_fill(64, n)} ".join(f"-----{edge} PRIVATE KEY-----" for edge in ("BEGIN", "END")),
    **dict.fromkeys(("api_key", "token", "password"), lambda n: _fill(24, n)),
}
KINDS = frozenset(_MAKERS)


def made_up(kind: str, number: int) -> str:
    maker = _MAKERS.get(kind)
    return maker(number) if maker else f"example-{kind}{f'-{number + 1}' if number else ''}"
