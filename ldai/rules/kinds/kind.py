"""What a kind of rule is made of, and what its check gives back."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from pydantic_core import CoreSchema

from ldai.core.redaction import redact
from ldai.core.values import Json, to_json
from ldai.core.wording import counted
from ldai.rules.fields import LIMIT, mapping, optional, then
from ldai.rules.trace import Call, Turn

_QUOTE_LENGTH = 120


class Finding(NamedTuple):
    """One way in which a stretch breaks a rule. With no `at`, it is found at the stretch's end."""

    at: Turn | Call | None
    observed: str
    expected: str


Findings = Sequence[Finding] | None
"""None says that there was nothing to check, which the gate passes and learning does not count as evidence."""


class Kind(NamedTuple):
    """`check` takes a Stretch and the parameters by name. A `whole` kind's violations have no `pair_index`."""

    name: str
    check: Callable[..., Findings]
    params: CoreSchema
    fix: str
    whole: bool = False


def quoted(value: Json) -> str:
    """A recorded value, redacted and short enough for a report."""
    return shortened(to_json(value))


def shortened(text: str) -> str:
    text = redact(text)
    return text if len(text) <= _QUOTE_LENGTH else text[: _QUOTE_LENGTH - 1] + "…"


@lru_cache(maxsize=256)
def between(least: float, most: float, noun: str) -> str:
    if least == most:
        return f"exactly {counted(most, noun)}"
    if most == math.inf:
        return f"at least {counted(least, noun)}"
    return f"{least:,.15g} to {counted(most, noun)}" if least else f"at most {counted(most, noun)}"


def bounded(**others: CoreSchema) -> CoreSchema:
    """Parameters with a `min`, a `max`, or both."""

    def ordered(params: dict[str, Json]) -> dict[str, Json]:
        if params["min"] > params["max"]:
            raise ValueError('"min" is more than "max"')
        if (params["min"], params["max"]) == (0, math.inf):
            raise ValueError('give "max", or a "min" above 0')
        return params

    return then(mapping(**others, min=optional(LIMIT, 0), max=optional(LIMIT, math.inf)), ordered)
