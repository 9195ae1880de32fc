"""The canonical JSON of a payload, and the id that is its hash."""

import math
from decimal import Decimal
from hashlib import sha256
from unicodedata import normalize

import orjson

from ldai.core.errors import InputError
from ldai.core.values import Json, freeze


def canonical_json(payload: Json) -> str:
    """The one spelling of a payload. It raises InputError for a value that the format forbids."""
    return _canonical_bytes(payload).decode()


def _canonical_bytes(payload: Json) -> bytes:
    try:
        return orjson.dumps(_normal(payload), None, orjson.OPT_SORT_KEYS)
    except (RecursionError, TypeError) as error:
        if isinstance(error, RecursionError) or "ecursion" in str(error):
            raise InputError("An .agentlog payload is nested too deeply, or contains itself.") from None
        raise InputError("An .agentlog payload cannot hold a lone surrogate.") from None


def content_id(payload: Json) -> str:
    return _id_of(_canonical_bytes(payload))


def has_id(payload: dict[str, Json], claimed: object) -> bool:
    """Whether `claimed` is the id of a parsed payload."""
    try:
        # Most payloads are in their normal form already.
        if _id_of(orjson.dumps(payload, None, orjson.OPT_SORT_KEYS)) == claimed:
            return True
    except TypeError:
        pass
    try:
        return content_id(payload) == claimed
    except InputError:
        return False


def _id_of(canonical: bytes) -> str:
    return "sha256:" + sha256(canonical).hexdigest()


def legal(value: Json) -> Json:
    """The nearest value that has an id: objects become data, NaN becomes text, and a lone surrogate U+FFFD."""
    return _mend(freeze(value))


def _mend(value: Json) -> Json:
    if isinstance(value, str):
        return normalize("NFC", value.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    if isinstance(value, dict):
        return {_mend(key): _mend(item) for key, item in value.items()}
    return [_mend(item) for item in value] if isinstance(value, list) else value


def _normal(value: Json) -> Json:
    """The value in a form that the encoder spells as the format wants it."""
    if isinstance(value, dict):
        fields = value if _has_ascii_keys(value) else _with_normal_keys(value)
        return {key: item if type(item) is str and item.isascii() else _normal(item) for key, item in fields.items()}
    if isinstance(value, int):
        return value if abs(value) < 2**63 else orjson.Fragment(int.__repr__(value))
    if isinstance(value, (list, tuple)):
        return list(map(_normal, value))
    if isinstance(value, str):
        return normalize("NFC", value)
    if value is None:
        return None
    if not isinstance(value, float) or not math.isfinite(value):
        raise InputError(f"An .agentlog payload cannot hold {value if isinstance(value, float) else type(value)}.")
    digits = float.__repr__(value or 0.0)
    return orjson.Fragment(format(Decimal(digits), "f") if "e" in digits else digits.removesuffix(".0"))


def _has_ascii_keys(fields: dict[str, Json]) -> bool:
    try:
        return "".join(fields).isascii()
    except TypeError:
        raise InputError("The keys of an .agentlog payload must be strings.") from None


def _with_normal_keys(fields: dict[str, Json]) -> dict[str, Json]:
    normal = {normalize("NFC", key): item for key, item in fields.items()}
    if len(normal) < len(fields):
        raise InputError("Two keys of an .agentlog payload are equal once they are normalised.")
    return normal
