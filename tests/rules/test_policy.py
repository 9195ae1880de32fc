import contextlib

import pytest
from hypothesis import given, strategies as st

from ldai.core.errors import InputError
from ldai.rules.gate import check, gate
from ldai.rules.kinds import KINDS
from ldai.rules.policy import parse_policy, read_policy
from tests.support.rules import agent_run


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("kind: no_calls", 'p.yaml:3: rules[1].kind: "no_calls" is not known here. Did you mean "no_call"?'),
        (
            "kind: no_call\n  params: {tol: x}",
            'p.yaml:4: rules[1].params: "tol" is not known here. Did you mean "tool"',
        ),
        ("kind: no_call\n  tool: x\n  severty: info", '"severty" is not known here'),
        ("kind: no_call\n  params: {tool: x}\n  scop: session", 'Did you mean "scope"?'),
        ("kind: no_call", "rules[1].tool: is missing"),
        ("kind: max_turns\n  limit: -1", "p.yaml:4: rules[1].limit"),
        ("kind: max_turns\n  limit: true", "p.yaml:4: rules[1].limit"),
        ("kind: step_count\n  min: 3\n  max: 2", '"min" is more than "max"'),
        ("kind: ltl_formula\n  formula: G (true & | false)", '"|" is out of place at column 11'),
        ("kind: ltl_formula\n  formula: G !toolcall:x", 'at column 4, "toolcall" is not known here'),
        ("kind: output_lacks\n  pattern: (?<=a)b", "not an RE2 pattern"),
        ("kind: must_remain_consistent\n  path: reqest.model", 'Did you mean "request"?'),
        ("kind: must_remain_consistent\n  path: request.parms.seed", 'Did you mean "params"?'),
        ("kind: must_remain_consistent\n  path: request.parameters.seed", 'Did you mean "params"?'),
        ("kind: must_remain_consistent\n  path: response.usage.input_token", 'Did you mean "input_tokens"?'),
        ("kind: no_call\n  tool: x\n  when: {path: model, op: '>', value: '5'}", "must be a number"),
        ("kind: must_followup\n  must: {kind: tool_call, text: x}", 'takes "tool_name"'),
        ("kind: must_match_json_schema\n  schema: {type: nope}", "not a valid JSON Schema"),
        ("kind: must_match_json_schema\n  schema_path: gone.json", "gone.json: No such file"),
    ],
)
def test_a_mistake_is_an_error_with_its_place(tmp_path, rule, message):
    (path := tmp_path / "p.yaml").write_text(f"rules:\n- {{kind: no_call, tool: x}}\n- {rule}\n")
    with pytest.raises(InputError) as raised:
        read_policy(path)
    assert message in str(raised.value)


@pytest.mark.parametrize("text", ["", "rules:", "rule: []", "just text", "apiVersion: v2\nrules: []"])
def test_a_file_that_is_no_policy_does_not_pass(tmp_path, text):
    (path := tmp_path / "p.yaml").write_text(text)
    with pytest.raises(InputError):
        read_policy(path)


@pytest.mark.parametrize(
    "rule",
    [{"\ud800": 1}, {"params": {"\ud800": 1}}, {"params": {}, "\ud800": 1}, {"when": {"\ud800": 1}}],
    ids=range(4),
)
def test_a_key_that_is_not_unicode_is_refused(rule):
    with pytest.raises(InputError):
        parse_policy([{"kind": "no_call", **rule}])


def test_a_schema_is_found_beside_its_policy(tmp_path):
    (tmp_path / "s.json").write_text('{"type": "array"}')
    (path := tmp_path / "p.yaml").write_text("- kind: must_match_json_schema\n  params: {schema_path: s.json}")
    assert [gate([agent_run(answer=text)], path).passed for text in ("[]", "{}")] == [True, False]


NAMES = st.sampled_from(["tool", "first", "then", "limit", "min", "text", "path", "params", "when", "must", "schema"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text(max_size=3),
    lambda v: st.lists(v, max_size=2) | st.dictionaries(NAMES, v, max_size=2),
    max_leaves=4,
)


@given(st.sampled_from(sorted(KINDS)), st.dictionaries(NAMES, VALUES, max_size=2))
def test_any_rule_is_checked_or_refused(kind, fields):
    with contextlib.suppress(InputError):
        assert check([agent_run("a")], parse_policy([{"kind": kind, **fields}])).turns == 2
