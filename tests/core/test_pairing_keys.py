import sys

from ldai.core.messages import Response, ToolCall
from ldai.core.pairing_keys import fingerprints
from tests.support.stored_runs import agent, served, user, variation


def output(text="", *calls):
    run = served()
    return fingerprints(run._replace(steps=(run.steps[0]._replace(response=Response(text, tool_calls=calls)),))).output


def test_the_input_survives_a_change_of_prompt_or_model_and_the_prompt_does_not():
    base = fingerprints(served("Hi"))
    for other in (served("Hi", using=variation(prompt="Be brief.")), served("Hi", using=variation(model="other"))):
        assert fingerprints(other).input == base.input
        assert fingerprints(other).prompt != base.prompt
    assert fingerprints(served(["Hi"])) == base
    assert fingerprints(served("Ho")).input != base.input
    assert fingerprints(served("Hi", history=[{"role": "user", "content": "Before"}])).input != base.input


def test_the_output_ignores_case_spacing_key_order_and_call_ids():
    assert output("On its  way.\n") == output("on its way.") != output("Not on its way.")
    assert output("a \n\n   b") == output("a\u00a0\tb") == output("a b") != output("ab")
    assert output('{"a": 1.0, "b": "X"}') == output('```json\n{"b":"x","a":1}\n```') != output('{"a": 2, "b": "X"}')
    assert output("", ToolCall("f", {"a": 1}, "1")) == output("", ToolCall("f", {"a": 1}, "2"))
    assert output("", ToolCall("f", {"a": 1})) != output("", ToolCall("f", {"a": 2}))


def test_every_kind_of_space_counts_as_one_and_nothing_else_does():
    spaces = [letter for letter in map(chr, range(sys.maxunicode + 1)) if letter.isspace()]
    assert {output(f"{space}a{space} {space}b") for space in spaces} == {output("a b")}
    assert output("a\u200bb") != output("a b") != output("a\0b")


def test_the_tools_hash_covers_every_call_and_its_arguments_but_not_its_id_or_result():
    run = agent(argument="a@x.org")
    tools = fingerprints(run).tools
    assert fingerprints(agent(argument="a@x.org", result="other")).tools == tools
    assert fingerprints(run._replace(steps=tuple(run.model_steps))).tools == tools
    assert fingerprints(run._replace(steps=tuple(run.tool_steps))).tools == tools
    assert tools not in {fingerprints(other).tools for other in (agent(argument="b@x.org"), agent(1, "", "a@x.org"))}
    assert fingerprints(served()).tools == ""


def test_every_hash_depends_on_the_key():
    run = agent()
    assert not set(fingerprints(run, b"one")) & set(fingerprints(run, b"two"))
    assert fingerprints(served(context=user("a"))).context != fingerprints(served(context=user("b"))).context
    assert not any(fingerprints(run._replace(steps=(), context=None)))
