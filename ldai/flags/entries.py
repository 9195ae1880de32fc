"""A shadow entry as a file lists it, and the ways in which people write its rate and its end."""

import contextlib
import re
from datetime import UTC, datetime
from typing import NamedTuple

from ldai.core.errors import InputError
from ldai.core.validation import Location
from ldai.core.values import Json, JsonObject, from_json
from ldai.core.variation_format import is_number

FALLTHROUGH = "fallthrough"
NEVER = 253_402_300_799_000
"""The end of the year 9999. LaunchDarkly's format has no way to leave out the end."""

# As milliseconds this is in 1973, and as seconds in the year 5138.
_FIRST_MILLISECONDS = 10**11
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Entry(NamedTuple):
    """One listed shadow. `rule` is a rule's id, "fallthrough", or None for all of them.

    `primary` is the served variation that it is limited to, and `changes` what makes an inline candidate from that.
    """

    config: str
    rule: str | None
    id: str
    variation: str
    rate: float | None
    ends_at: float | None
    tools: str | None = None
    primary: str | None = None
    changes: JsonObject | None = None
    owner: str | None = None
    at: Location = ()

    def as_launchdarkly(self) -> dict[str, Json]:
        entry = {"id": self.id, "variationKey": self.variation, "samplingRate": self.rate, "endsAt": self.ends_at}
        if self.owner:
            entry |= {"ownerKind": "member", "ownerId": self.owner}
        return entry | ({"shadowTools": self.tools} if self.tools else {})


def default_id(config: str, variation: str) -> str:
    return f"{config}-{variation}"


def read_rate(value: Json) -> float:
    """A share from 0 to 1, from a number or from text such as "25%"."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            value = float(value.removesuffix("%")) / (100 if value.endswith("%") else 1)
    if not is_number(value) or not 0 <= value <= 1:
        raise InputError("the rate must be from 0 to 1, such as 0.25 for a quarter of all contexts")
    return float(value)


def read_end(value: Json) -> int:
    """Epoch milliseconds, from those or from an ISO date or time. A date includes its whole day. The default is UTC."""
    if value is None:
        return NEVER
    if is_number(value):
        if value < _FIRST_MILLISECONDS:
            raise InputError("the end time looks like seconds, but must be epoch milliseconds; multiply it by 1000")
        return int(min(value, NEVER))
    try:
        moment = datetime.fromisoformat(value)
    except TypeError, ValueError:
        raise InputError("the end time must be a date or time such as 2030-01-31 or 2030-01-31T17:00:00Z") from None
    seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() + (86_400 if _DATE.fullmatch(value) else 0)
    return read_end(max(_FIRST_MILLISECONDS, seconds * 1000))


def written_end(ends_at: float | None) -> str | None:
    """The end as an ISO time, or None if there is none."""
    if ends_at is None or ends_at >= NEVER:
        return None
    return datetime.fromtimestamp(max(ends_at, 0) // 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def typed_value(text: str) -> Json:
    """A value from the command line: JSON if it reads as that, and otherwise the text."""
    try:
        return from_json(text)
    except ValueError:
        return text
