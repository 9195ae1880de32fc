"""The shapes of a policy's fields.

They are pydantic's core schemas, since building validators from Python types would double the time of `ldai gate`.
"""

import difflib
from collections.abc import Callable, Collection
from typing import Any

from pydantic_core import CoreSchema, core_schema as schemas

from ldai.core.values import Json


def then(shape: CoreSchema, convert: Callable[[Any], Any]) -> CoreSchema:
    """`shape`, and then a function that compiles the value or raises ValueError."""
    return schemas.no_info_after_validator_function(convert, shape)


def optional(shape: CoreSchema, default: Json = None) -> CoreSchema:
    """A field that may be left out, or left empty."""
    filled = then(schemas.nullable_schema(shape), lambda value: default if value is None else value)
    return schemas.with_default_schema(filled, default=default)


def one_or_many(shape: CoreSchema) -> CoreSchema:
    return schemas.no_info_before_validator_function(
        lambda value: value if isinstance(value, list | tuple) else [value], schemas.list_schema(shape)
    )


def one_of(names: Collection[str]) -> CoreSchema:
    def known(name: str) -> str:
        if name not in names:
            raise ValueError(unknown(name, names))
        return name

    return then(NAME, known)


def mapping(**fields: CoreSchema) -> CoreSchema:
    """A mapping with these fields and no others."""

    def known(value: Json) -> Json:
        for name in value if isinstance(value, dict) else ():
            if name not in fields:
                raise ValueError(unknown(str(name), fields))
        return value

    typed = schemas.typed_dict_schema({name: schemas.typed_dict_field(shape) for name, shape in fields.items()})
    return schemas.no_info_before_validator_function(known, typed)


def unknown(name: str, names: Collection[str]) -> str:
    if close := difflib.get_close_matches(name, list(names), 1, 0.75):
        return f'"{name}" is not known here. Did you mean "{close[0]}"?'
    return f'"{name}" is not known here. Use one of: {", ".join(names)}.'


def _not_boolean(value: Json) -> Json:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


ANYTHING = schemas.any_schema()
NAME = schemas.str_schema(min_length=1, coerce_numbers_to_str=True)
NAMES = one_or_many(NAME)
TEXT = schemas.str_schema(min_length=1)
LIMIT = schemas.no_info_before_validator_function(_not_boolean, schemas.float_schema(ge=0, allow_inf_nan=False))
SHARE = schemas.float_schema(ge=0, le=1)
