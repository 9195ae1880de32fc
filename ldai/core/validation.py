"""Parses outside data with pydantic's core, and words the failures."""

import importlib
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, cast

from pydantic_core import SchemaValidator, ValidationError

from ldai.core.errors import InputError
from ldai.core.shapes import schema_of

if TYPE_CHECKING:
    import pydantic

Location = Sequence[str | int]


class InvalidDataError(InputError):
    """Data does not have the expected shape. `problems` holds the location and the cause of each mistake."""

    def __init__(self, problems: Sequence[tuple[Location, str]]) -> None:
        super().__init__("; ".join(f"{dotted(at)}: {cause}" if at else cause for at, cause in problems[:5]))
        self.problems = problems


def dotted(location: Location) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in location).removeprefix(".")


@cache
def adapter(shape: Any) -> pydantic.TypeAdapter[Any]:
    """The validator of a user's type, which may be any that pydantic knows. Building one loads most of pydantic."""
    return cast("pydantic.TypeAdapter[Any]", importlib.import_module("pydantic").TypeAdapter(shape))


@cache
def _validator(shape: Any) -> SchemaValidator:
    return SchemaValidator(schema_of(shape))


def validate[T](shape: type[T], data: Any) -> T:
    """`data` as `shape`. The error never quotes the data, which may be a prompt or a secret."""
    try:
        return cast(T, _validator(cast(Any, shape)).validate_python(data))
    except ValidationError as error:
        raise InvalidDataError(problems_of(error)) from None


def problems_of(error: ValidationError) -> list[tuple[Location, str]]:
    wording = {"missing": "is missing", "extra_forbidden": "is not a known field"}
    return [
        (found["loc"], wording.get(found["type"]) or found["msg"].removeprefix("Value error, "))
        for found in error.errors(include_input=False, include_url=False)
    ]
