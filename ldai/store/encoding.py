"""JSON for rows and records, which are written by the thousand."""

import orjson

from ldai.core.values import Json, to_json


def encode(value: Json) -> bytes:
    """As `to_json`, and several times faster, but NaN becomes null: freeze what may hold one."""
    try:
        return orjson.dumps(value, _as_list)
    except TypeError:  # A lone surrogate, an integer of more than 64 bits, or an object that is not JSON.
        return to_json(value).encode()


def _as_list(value: object) -> Json:
    if isinstance(value, tuple):
        return list(value)
    raise TypeError
