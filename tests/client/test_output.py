import pydantic
import pytest

import ldai
from tests.support.faces import USER, every_face, names, serve

SCHEMA = {"type": "object", "properties": {"days": {"type": "integer"}}, "required": ["days"]}


class Delivery(pydantic.BaseModel):
    days: int


def test_an_output_format_gives_parsed_json(sandbox):
    sandbox.serve("bot", outputFormat=SCHEMA)
    sandbox.script.answer("served", '```json\n{"days": 2}\n```')
    assert sandbox.client().config("bot", USER).invoke().output == {"days": 2}
    assert sandbox.script.requests[0].output_schema == SCHEMA


@every_face
def test_an_output_type_gives_a_typed_result_and_reaches_the_shadow(sandbox, face):
    sandbox.serve("bot", shadows={"small": {}})
    sandbox.script.answer("*", '{"days": 2}')
    assert serve(sandbox, face, output_type=Delivery).output == Delivery(days=2)
    assert [request.output_schema["title"] for request in sandbox.script.requests] == ["Delivery"] * 2


@pytest.mark.parametrize("output_type", [None, Delivery])
@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (ldai.Response('{"days": "soon"}'), "days"),
        (ldai.Response('{"da', stop_reason="max_tokens"), "not JSON.*cut off at max_tokens"),
    ],
)
def test_an_answer_that_does_not_fit_is_a_clear_error(sandbox, output_type, answer, cause):
    sandbox.serve("bot", outputFormat=SCHEMA)
    sandbox.script.answer("served", answer)
    with pytest.raises(ldai.OutputError, match=cause) as raised:
        sandbox.client().config("bot", USER).invoke(output_type=output_type)
    assert raised.value.text == answer.text
    assert names(sandbox.events())[1] == "generation:error"


def test_an_output_type_with_a_name_that_only_a_type_checker_has_is_refused_before_any_call(sandbox):
    class Bill(pydantic.BaseModel):
        total: Money  # noqa: F821

    sandbox.serve("bot")
    with pytest.raises(ldai.InputError, match="Bill.*TYPE_CHECKING"):
        sandbox.client().config("bot", USER).invoke(output_type=Bill)
    assert not sandbox.script.requests


@pytest.mark.parametrize("depth", [300, 40_000, 400_000])
def test_an_answer_that_is_nested_too_deeply_is_an_error_and_no_crash(sandbox, depth):
    sandbox.serve("bot", outputFormat={"type": "array", "items": {"$ref": "#"}})
    sandbox.script.answer("served", "[" * depth + "]" * depth)
    with pytest.raises(ldai.OutputError, match="not JSON"):
        sandbox.client().config("bot", USER).invoke()
