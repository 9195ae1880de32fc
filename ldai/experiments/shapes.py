"""Checks a document against a plain TypedDict with pydantic's core alone, which loads in a fraction of the time."""

from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from pydantic_core import CoreSchema, SchemaValidator, ValidationError, core_schema as schemas

from ldai.core.documents import Document

T = TypeVar("T")

_SIMPLE: dict[object, CoreSchema] = {
    Any: schemas.any_schema(),
    str: schemas.str_schema(),
    int: schemas.int_schema(),
    bool: schemas.bool_schema(),
}


def parse(document: Document, shape: type[T]) -> T:
    """The same as `document.parse`, which is left to word a mistake."""
    try:
        return cast(T, SchemaValidator(_schema(shape)).validate_python(document.data))
    except ValidationError:
        return document.parse(shape)


def _schema(shape: Any) -> CoreSchema:
    origin, parts = get_origin(shape), get_args(shape)
    if origin is Literal:
        return schemas.literal_schema(list(parts))
    if origin in (Union, UnionType):
        [part] = (part for part in parts if part is not NoneType)
        return schemas.nullable_schema(_schema(part))
    if origin is list:
        return schemas.list_schema(_schema(parts[0]))
    if origin is dict:
        return schemas.dict_schema(_schema(parts[0]), _schema(parts[1]))
    if shape in _SIMPLE:
        return _SIMPLE[shape]
    required, hints = shape.__required_keys__, get_type_hints(shape)
    return schemas.typed_dict_schema(
        {name: schemas.typed_dict_field(_schema(hint), required=name in required) for name, hint in hints.items()}
    )
