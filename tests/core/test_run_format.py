import pytest
from hypothesis import given, strategies as st

from ldai.core.errors import InputError
from ldai.core.messages import Message, Request, Response, Tool, ToolCall, Usage
from ldai.core.periods import read_period
from ldai.core.run import Fingerprints, ModelStep, Run, ToolStep
from ldai.core.run_format import dump_run, load_run
from ldai.core.shadow import ShadowLink
from ldai.core.variation import Input
from tests.support.stored_runs import agent, served

texts = st.text("ab\0\ud800é", max_size=2)
objects = st.dictionaries(texts, st.none() | st.integers() | texts | st.lists(texts, max_size=2), max_size=2)
numbers = st.floats(0, 2e9)
calls = st.builds(ToolCall, texts, objects | st.just("{cut"), texts)
contents = texts | st.lists(objects, max_size=2)


def few(items):
    return st.lists(items, max_size=3).map(tuple)


messages = st.builds(
    Message, st.sampled_from(["user", "tool"]), contents, few(calls), texts, texts, st.booleans(), st.none()
)
requests = st.builds(
    lambda model, turns, parameters, tools, stream: Request(model, turns, parameters, tools, stream=stream),
    *(texts, few(messages), objects, few(st.builds(Tool, texts, texts, objects, objects)), st.booleans()),
)
responses = st.builds(Response, texts, st.none() | st.just(Usage(3, 2, 1)), few(calls), texts, texts, texts, st.none())
model_steps = st.builds(
    ModelStep, requests, st.none() | responses, numbers, numbers, *(st.none() | s for s in (texts, numbers, numbers))
)
tool_steps = st.builds(ToolStep, calls, st.none() | texts, numbers, numbers, st.booleans())


@given(few(model_steps | tool_steps), st.none() | st.builds(Input, contents, objects, few(messages)))
def test_a_run_comes_back_as_it_was(steps, given_input):
    run = Run("r", "shadow", "t", "failed", 1.5, 2.5, steps, "boom", "Error", None, given_input, None, "c", "g", "p")
    run = run._replace(shadow=ShadowLink("s1"), tags={"a": "b"}, fingerprints=Fingerprints("i"), captured=False)
    assert load_run(dump_run(run)) == run


def test_the_variation_comes_back_and_renders_the_same_request():
    run = load_run(dump_run(served()))
    assert run.variation.request(run.variation.render(run.input)) == served().steps[0].request


def test_an_agents_size_grows_with_its_steps_not_with_their_square():
    assert len(dump_run(agent(200))) < 11 * len(dump_run(agent(20)))
    assert load_run(dump_run(run := agent(20))).steps == run.steps


@pytest.mark.parametrize(
    ("text", "message"), [('{"version": 2}', "Upgrade ldai"), ("[]", "not a run"), ("{", "not a run")]
)
def test_a_newer_or_broken_run_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        load_run(text)


def test_periods_are_read_as_people_type_them():
    assert [read_period(text, "--last") for text in ("90s", "1.5h", " 7 Days", "2w")] == [90, 5400, 604_800, 1_209_600]
    for text in ("7", "1M", "-1d", "1y", ""):
        with pytest.raises(InputError, match="--last .* is not a period"):
            read_period(text, "--last")
