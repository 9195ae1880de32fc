"""Reads the variation that `default=` gives, in LaunchDarkly's form or the short one."""

from collections.abc import Mapping

from ldai.core.errors import InputError
from ldai.core.validation import validate
from ldai.core.values import Json, JsonObject, freeze, thaw
from ldai.core.variation import Variation
from ldai.core.variation_format import parse_variation
from ldai.flags import short_shapes
from ldai.flags.candidates import long_variation
from ldai.flags.source import FlagValue


def read_default(default: JsonObject, key: str, known: dict[str, FlagValue]) -> FlagValue:
    """A mistake in it raises now, and not on the day that it is needed. `known` saves parsing it for each request."""
    value = known.get(key)
    if value is None or value.json != default:
        value = known[key] = FlagValue(freeze(default), key, _parse)
    if value.problem:
        raise InputError(f'The default for "{key}" is malformed: {value.problem}.')
    return value


def _parse(value: Json, key: str) -> Variation | None:
    if isinstance(value, Mapping):
        if isinstance(value.get("model"), str):
            validate(short_shapes.Variation, thaw(value))
            value = long_variation("", value)
        elif isinstance(meta := value.get("_ldMeta"), Mapping) and meta.get("enabled") is False:
            return None
    return parse_variation(value, key)
