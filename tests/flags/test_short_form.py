import contextlib
import json
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from ldai.core.documents import parse_document
from ldai.core.errors import InputError
from ldai.core.schema import Schema
from ldai.core.shadow import parse_shadows
from ldai.core.values import thaw
from ldai.core.variation_format import parse_variation
from ldai.flags.check import check_file
from ldai.flags.file import FileDataSource
from ldai.flags.local_shadows import LocalShadows
from ldai.flags.reading import read_flags
from ldai.flags.short_form import expand
from tests.support.flagfiles import FUTURE, SHADOWED, SHORT, evaluate, eventually, exported, serving, value

FULL = (
    SHADOWED
    + """\
    targets: {small: [tester]}
    rules:
      - id: pro
        when: {plan: [pro, team], email: {not: {endsWith: "@rival.example"}}}
        serve: small
        shadows: [{variation: large, rate: 10%, until: 2099-12-31, tools: replay, owner: m1}]
      - when: {"org:seats": {greaterThan: 100}}
        serve: {large: 70, small: 30}
      - {when: {joined: {after: 2020-01-01}}, serve: small}
  agent:
    off: true
    variations:
      only:
        provider: Anthropic
        model: claude
        mode: agent
        messages: [{role: system, content: Act.}]
        tools: {lookup: {description: Finds an order., parameters: {type: object}}}
        judges: [{key: support-bot, rate: 0.1}]
        outputFormat: {type: object}
graphs:
  desk:
    root: agent
    edges: {agent: [{key: support-bot, description: Orders}, agent]}
"""
)
LOCAL = """\
shadows:
  support-bot:
    - {variation: mini, rate: 1, changes: {model: mini, parameters: {seed: null, top_p: 1}, instructions: Short.}}
    - {variation: pro-only, rate: 1, rule: r-pro, changes: {}}
    - {variation: beside-small, rate: 1, primary: small, changes: {}}
"""


def written(tmp_path, text, name="flags.yaml"):
    (tmp_path / name).write_text(text)
    return tmp_path / name


def test_targets_rules_rollouts_and_off_are_evaluated(tmp_path):
    with serving(written(tmp_path, FULL)) as client:

        def served(**context):
            return evaluate(client, context).value["_ldMeta"]["variationKey"]

        assert (
            served() == served(plan="pro", email="a@rival.example") == served(joined="2019-01-01T00:00:00Z") == "large"
        )
        assert (
            served(key="tester") == served(plan="team", email="a@b") == served(joined="2021-01-01T00:00:00Z") == "small"
        )
        org = {"kind": "org", "seats": 500}
        assert evaluate(client, org).reason["ruleId"] == "rule-2"
        assert 250 < Counter(served(**org, key=f"o{number}") for number in range(1000))["small"] < 350
        assert evaluate(client, key="agent").value == {"_ldMeta": {"enabled": False}}


def test_a_rules_shadows_are_its_own(tmp_path):
    small = read_flags(written(tmp_path, FULL))["flags"]["support-bot"]["variations"][1]
    (shadow,) = parse_shadows(small["shadowConfiguration"], "pro", parse_variation(small))
    assert (shadow.candidate.key, shadow.rate, shadow.link.tools, shadow.link.owner_id) == (
        "large",
        0.1,
        "replay",
        "m1",
    )
    assert shadow.link.ends_at == FUTURE
    assert parse_shadows(small["shadowConfiguration"], "rule-2", parse_variation(small)) == []


def test_tools_judges_schemas_and_graphs_expand(tmp_path):
    flags = read_flags(written(tmp_path, FULL))["flags"]
    agent = parse_variation(flags["agent"]["variations"][0])
    assert (agent.mode, agent.tools[0].name, agent.judges) == ("agent", "lookup", (("support-bot", 0.1),))
    assert agent.output_schema == {"type": "object"}
    assert flags["desk"]["variations"][0]["edges"] == {
        "agent": [{"key": "support-bot", "handoff": {"description": "Orders"}}, {"key": "agent", "handoff": {}}]
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("serve: large ", "serve: big ", ':4: configs.support-bot.serve: variation "big" does not exist'),
        ("serve: large ", "serve: {large: 50, small: 20} ", "add up to 70"),
        ("rate: 0.5", "rate: 50", ":16: .*rate must be from 0 to 1"),
        ("rate: 0.5", "rate: 0.5, until: 4102444800", "looks like seconds"),
        ("parameters: {temp", "paramters: {temp", 'did you mean "parameters"'),
        ("Be brief.", "Be {{#brief}}", ":14: .*template syntax"),
        ("endsWith", "endswith", '"endswith" is not an operator'),
        ("greaterThan: 100", "greaterThan: many", "needs a number"),
        ("root: agent", "root: nobody", 'config "nobody" does not exist'),
        ("configs:", "version: 2\nconfigs:", "version: must be 1"),
    ],
)
def test_a_mistake_is_refused_with_its_line(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read_flags(written(tmp_path, FULL.replace(old, new)))


def test_an_inline_candidate_changes_only_the_named_fields(tmp_path):
    served = value("large", "gpt-4o")
    served["model"]["parameters"] = {"seed": 1, "temperature": 0.2}
    served["_ldMeta"]["modelKey"] = "priced-as-large"
    primary = parse_variation(served, "support-bot")
    path = written(tmp_path, LOCAL, "shadows.yaml")
    with contextlib.closing(LocalShadows(path)) as local:

        def candidates(slot):
            found = parse_shadows(local.current.configuration("support-bot", slot, primary), slot, primary)
            return [shadow.candidate for shadow in found]

        (mini,) = candidates("fallthrough")
        assert (mini.key, mini.model, mini.provider, mini.model_key) == ("mini", "mini", "OpenAI", None)
        assert (mini.parameters, mini.prompt) == ({"temperature": 0.2, "top_p": 1}, (("system", "Short."),))
        assert [candidate.key for candidate in candidates("r-pro")] == ["mini", "pro-only"]
        assert local.current.configuration("other", "fallthrough", primary) is None
        path.write_text("shadows:\n")
        eventually(lambda: not candidates("r-pro"))


def test_the_two_kinds_of_file_are_not_mistaken_for_each_other(tmp_path):
    with pytest.raises(InputError, match="is a shadows file"):
        read_flags(written(tmp_path, LOCAL))
    with pytest.raises(InputError, match="is not a shadows file"):
        LocalShadows(written(tmp_path, SHORT))


def _data(text):
    return json.loads(json.dumps(parse_document(text, "x.yaml").data, default=str))


@pytest.mark.parametrize(("kind", "good"), [("flags", FULL), ("shadows", LOCAL)], ids=["flags", "shadows"])
def test_the_published_schemas_are_current_and_tell_good_from_bad(cli, kind, good):
    published = (Path(__file__).parents[2] / f"docs/schemas/{kind}.schema.json").read_text()
    assert cli("flags", "schema", kind).out == published
    schema = Schema(json.loads(published))
    assert schema.problem(_data(good)) is None
    assert schema.problem(_data(good.replace("rate:", "rat:")))


def _places(data, at=()):
    for step, child in data.items() if isinstance(data, dict) else enumerate(data if isinstance(data, list) else ()):
        yield (*at, step)
        yield from _places(child, (*at, step))


SAMPLES = [_data(FULL), _data(LOCAL), expand(_data(FULL)), exported()]
JUNK = st.sampled_from(
    [None, True, 0, -1, 1e300, "", "x", "{{#", [], [None], [[]], ["x"], [{}], {}, {"x": None}, {"x": {}}]
)


@settings(max_examples=250)
@given(st.sampled_from([(n, at) for n, sample in enumerate(SAMPLES) for at in _places(sample)]), JUNK)
def test_any_wrong_value_gives_a_message_or_flags_that_ldclient_takes(tmp_path_factory, place, junk):
    parent = data = thaw(SAMPLES[place[0]])
    for step in place[1][:-1]:
        parent = parent[step]
    parent[place[1][-1]] = junk
    path = written(tmp_path_factory.getbasetemp(), json.dumps(data), "junk.json")
    if check_file(path).loads:
        LocalShadows(path).close() if "shadows" in data else FileDataSource(path)
