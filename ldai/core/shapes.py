"""Turns a TypedDict, or a type made of them, into a schema for pydantic's core.

pydantic's own builder takes longer to load than a light command takes to run. Each extra in `Annotated[type, ...]` is a
function from the type's schema to another, such as those here.
"""

from collections.abc import Callable
from types import NoneType
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin

from pydantic_core import CoreConfig, CoreSchema, core_schema as schemas

Extra = Callable[[Any], Any]

_SIMPLE: dict[object, Callable[[], CoreSchema]] = {
    Any: schemas.any_schema,
    str: schemas.str_schema,
    int: schemas.int_schema,
    float: schemas.float_schema,
    bool: schemas.bool_schema,
}


def limited(**limits: object) -> Extra:
    """With the core's constraints, such as `min_length`."""
    return lambda schema: schema | limits


def about(description: str) -> Extra:
    """With a description in its JSON Schema."""
    return limited(metadata={"pydantic_js_updates": {"description": description}})


def read_by(read: Callable[[Any], object]) -> Extra:
    """`read` takes the raw value, and may raise ValueError. The type is only what the JSON Schema shows."""
    return lambda schema: schemas.no_info_plain_validator_function(read, json_schema_input_schema=schema)


def checked_by(check: Callable[[Any], object]) -> Extra:
    """`check` takes the parsed value, and returns it or raises ValueError."""
    return lambda schema: schemas.no_info_after_validator_function(check, schema)


def configured[T](config: CoreConfig) -> Callable[[T], T]:
    """Decorates a TypedDict."""

    def decorate(shape: T) -> T:
        shape.__core_config__ = config  # type: ignore[attr-defined]
        return shape

    return decorate


def schema_of(shape: Any) -> CoreSchema:
    origin, parts = get_origin(shape), get_args(shape)
    if origin is None:
        return _SIMPLE[shape]() if shape in _SIMPLE else _fields(shape)
    if origin is Literal:
        return schemas.literal_schema(list(parts))
    if origin in (Annotated, Required, NotRequired):
        schema = schema_of(parts[0])
        for extra in parts[1:]:
            schema = extra(schema)
        return schema
    inner = [schema_of(part) for part in parts if part is not NoneType]
    if origin is Union:
        schema = schemas.union_schema([*inner]) if len(inner) > 1 else inner[0]
        return schemas.nullable_schema(schema) if NoneType in parts else schema
    if origin is tuple:
        return schemas.tuple_schema(inner)
    return schemas.list_schema(*inner) if origin is list else schemas.dict_schema(*inner)


def _fields(shape: Any) -> CoreSchema:
    """A TypedDict, or a NamedTuple that is given as a mapping."""
    hints, is_dict = shape.__annotations__, issubclass(shape, dict)
    required = shape.__required_keys__ if is_dict else hints.keys() - shape._field_defaults.keys()
    fields = {name: schemas.typed_dict_field(schema_of(hints[name]), required=name in required) for name in hints}
    if is_dict:
        config: CoreConfig = getattr(shape, "__core_config__", CoreConfig())
        extra, name = config.get("extra_fields_behavior"), f"{shape.__module__}.{shape.__name__}"
        return schemas.typed_dict_schema(fields, cls=shape, config=config, extra_behavior=extra, ref=name)
    given = schemas.typed_dict_schema(fields, extra_behavior="forbid")
    return schemas.no_info_after_validator_function(lambda values: shape(**values), given)
