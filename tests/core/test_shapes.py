import random
from typing import Annotated, Any, Literal, NamedTuple, Required, TypedDict

import pydantic

from ldai.core.shapes import configured, limited
from ldai.core.validation import InvalidDataError, problems_of, validate


class Link(NamedTuple):
    name: str
    weight: float = 1.0


@pydantic.with_config(pydantic.ConfigDict(strict=True, extra="forbid"))
@configured({"strict": True, "extra_fields_behavior": "forbid"})
class Exact(TypedDict, total=False):
    count: Required[int]
    names: list[str] | None


class Loose(TypedDict, total=False):
    kind: Required[Literal["a", "b"]]
    on: bool
    exact: dict[str, Exact]
    either: dict[str, Any] | list[int] | None
    place: tuple[int, int]


GOOD = {"kind": "a", "on": True, "exact": {"x": {"count": 1, "names": ["n"]}}, "either": [1], "place": [1, 2]}
ODD = (None, 1, 1.0, 1.5, "1", "", "b", "yes", True, [], ["1"], [1, 2, 3], {}, {"count": 2}, {1: 2})


def changed(value, rng):
    if rng.random() < 0.12:
        return rng.choice(ODD)
    if isinstance(value, dict):
        return {key if rng.random() < 0.95 else "other": changed(item, rng) for key, item in value.items()}
    return [changed(item, rng) for item in value] if isinstance(value, list) else value


def outcome(parse, *arguments):
    try:
        return repr(parse(*arguments))
    except pydantic.ValidationError as error:
        return problems_of(error)
    except InvalidDataError as error:
        return error.problems


def test_a_shape_takes_and_refuses_what_pydantic_would_in_the_same_words():
    rng, theirs = random.Random(0), pydantic.TypeAdapter(Loose).validate_python
    cases = [changed(GOOD, rng) for _ in range(2_000)]
    ours = [outcome(validate, Loose, case) for case in cases]
    assert ours == [outcome(theirs, case) for case in cases]
    assert 200 < sum(isinstance(found, str) for found in ours) < 1_800


def test_a_named_tuple_is_read_from_a_mapping_and_limits_hold():
    assert validate(Link, {"name": "n"}) == Link("n", 1.0)
    assert outcome(validate, Link, {"size": 1}) == [(("name",), "is missing"), (("size",), "is not a known field")]
    assert "at least 1" in outcome(validate, Annotated[str, limited(min_length=1)], "")[0][1]
