"""Each reader either takes a damaged input and gives something usable, or refuses it with an InputError.

The suite tries a few seeded cases. scripts/fuzz tries many, from a fresh seed.
"""

import contextlib
import json
import os

import pytest
from hypothesis import given, settings

from ldai.core.documents import parse_document
from ldai.core.errors import InputError
from ldai.core.messages import Usage
from ldai.core.prices import read_prices
from ldai.core.shadow import parse_shadows
from ldai.core.task import Task
from ldai.core.task_format import read_task, task_data
from ldai.core.template import Template
from ldai.core.variation import read_input
from ldai.core.variation_format import parse_variation
from ldai.flags.check import check_file
from ldai.flags.explain import explain
from ldai.flags.file import FileDataSource
from ldai.flags.local_shadows import snapshot_of
from ldai.flags.shadow_edits import list_shadows
from ldai.rules.gate import gate
from ldai.store.agentlog import read_records, read_runs, write_runs
from tests.support import stored_runs
from tests.support.damage import damaged_data, damaged_text
from tests.support.launchdarkly import ai_flag, ai_variation
from tests.support.rules import agent_run

_CASES = int(os.environ.get("LDAI_TEST_FUZZ_CASES", 0))
cases = settings(max_examples=_CASES or 25, derandomize=not _CASES, database=None)

SHORT_YAML = """\
configs:
  bot:
    serve: large  # for now
    targets: {small: [tester]}
    variations:
      large: &large
        provider: OpenAI
        model: gpt-4o
        instructions: |
          Help {{name}}.
        tools: {lookup: {description: "Finds it", parameters: {type: object}}}
        judges: [{key: bot, rate: 0.1}]
      small: {<<: *large, model: mini, parameters: {temperature: 0.2}, version: 2}
    shadows:
      - {variation: small, rate: 25%, until: 2099-01-01, tools: replay}
      - {variation: cold, rate: 1, id: c, changes: {parameters: {temperature: 0}}}
    rules:
      - id: free
        when: {plan: [free], "org:seats": {greaterThan: 9}, email: {not: {matches: "a+"}}}
        serve: {large: 90, small: 10}
graphs:
  desk: {root: bot, edges: {bot: [{key: bot, description: Again}]}}
"""
SHADOWS = {
    "shadows": {
        "bot": [
            {"variation": "a", "rate": "10%", "until": "2099-01-01T00:00:00Z", "rule": "fallthrough", "changes": {}},
            {"variation": "b", "rate": 1, "changes": {"model": "m", "instructions": "Hi", "custom": {"x": None}}},
            {"variation": "c", "rate": 1, "changes": {"messages": [{"role": "user", "content": "Hi"}], "tools": {}}},
        ]
    }
}
TEMPLATE = (
    "Hi {{name}} {{{a.b}}} {{&a}}\n{{#items}}\n- {{.}} {{items.0}}\n{{/items}}{{^no}}{{!x}}{{>p}}{{/no}}{{=< >=}}<a>"
)
VARIABLES = {"name": "Ada", "a": {"b": 1}, "items": ["x", {"name": None}, [2]]}
VARIATION = ai_variation(
    _ldMeta={"enabled": True, "variationKey": "large", "version": 2, "mode": "agent", "modelVersion": 1},
    messages=[{"role": "user", "content": TEMPLATE}, {"role": "user", "content": [{"type": "text", "text": "Hi"}]}],
    tools={"lookup": {"name": "lookup", "type": "function", "parameters": {"type": "object"}, "customParameters": {}}},
    outputFormat={"type": "object", "properties": {"a": {"type": "string", "pattern": "a+"}}},
    judgeConfiguration={"judges": [{"key": "j", "samplingRate": 1}]},
) | {"model": {"name": "m", "parameters": {"top_p": 1, "tools": [{"function": {"name": "f"}}]}, "custom": {"a": 1}}}
FLAG = ai_flag("bot", {"large": VARIATION, "small": ai_variation()}, shadows=["small", "large"])
CLAUSES = [{"attribute": "plan", "op": op, "values": ["beta"]} for op in ("in", "segmentMatch")]
ROLLOUT = {"variations": [{"variation": 0, "weight": 60_000}, {"variation": 1, "weight": 40_000}]}
EXPORT = {
    "flags": {
        "bot": ai_flag("bot", {"large": ai_variation(), "small": ai_variation()}, shadows=["small"])
        | {"rules": [{"id": "r", "clauses": CLAUSES, "rollout": ROLLOUT}]}
        | {"targets": [{"variation": 1, "values": ["t"]}], "prerequisites": [{"key": "on", "variation": 0}]}
    },
    "segments": {"beta": {"included": ["u2"], "rules": [{"clauses": CLAUSES[:1]}]}},
    "flagValues": {"on": True},
}
FORMULA = "G (tool_call:refund -> F !stop_reason:end_turn) & (X true | text_contains:Done U (false W true))"
CONDITION = {"path": "request.messages.0.content", "op": "contains", "value": "Help"}
POLICY = {
    "apiVersion": "shadow.dev/v1alpha1",
    "ltl_formulas": [FORMULA],
    "rules": [
        {"id": "a", "kind": "must_call_before", "params": {"first": "refund", "then": "lookup"}, "when": [CONDITION]},
        {"kind": "call_count", "tool": "lookup", "min": 2, "max": 3, "scope": "session", "severity": "low"},
        {"kind": "max_repeats", "limit": 1, "when": {"path": "model", "op": "in", "value": ["m"]}},
        {"kind": "output_matches", "pattern": "^a+$"},
        {"kind": "must_match_json_schema", "schema": {"type": "object", "required": ["a"]}},
        {"kind": "must_be_grounded", "retrieval_path": "request.messages", "min_unigram_precision": 0.5},
        {"kind": "must_remain_consistent", "path": "response.content.0"},
        {"kind": "must_followup", "trigger": CONDITION, "must": {"kind": "tool_call", "tool_name": "refund"}},
        {"kind": "must_flow", "source": "lookup", "into": "refund", "min_jaccard": 0.1},
        {"kind": "required_stop_reason", "allowed": ["end_turn"]},
    ],
}
PRICES = {"_per": 1000, "a": [0.001, 0.002], "b": {"input": 0.001, "output": "0.002", "cached_input": 0}}
RUN = agent_run("lookup", "refund")
PRIMARY = parse_variation(VARIATION, "bot")


def task():
    shadow = parse_shadows(FLAG["variations"][0]["shadowConfiguration"], "fallthrough", PRIMARY, "replay")[1]
    context = stored_runs.user(email="Done", _meta={"privateAttributes": ["email"]})
    messages = agent_run("lookup", question="Done").steps[-1].request.messages
    fields = {"context": context, "parent_id": "p", "shadow": shadow.link, "tool_results": RUN.steps[1:2]}
    return task_data(Task("t", "shadow", shadow.candidate, messages, **fields))


def use_flags(path):
    with contextlib.suppress(InputError):
        list_shadows(path)
    checked = check_file(path)
    try:
        FileDataSource(path)
    except InputError:
        assert checked.problems, "`flags check` passes a file that a client refuses"
        raise
    explain(path, "bot", {"kind": "user", "key": "u1", "plan": "beta"})


def use_shadows(path):
    check_file(path)
    snapshot = snapshot_of(parse_document(path.read_text(), path.name))
    parse_shadows(snapshot.configuration("bot", "fallthrough", PRIMARY), "fallthrough", PRIMARY)


def use_variation(value):
    variation = parse_variation(value, "bot")
    variation.request(variation.render(read_input("Hi", VARIABLES, ()), {"kind": "user", "key": "u1"}))
    assert variation.fingerprint


def use_task(data):
    read = read_task(data)
    assert read_task(json.dumps(task_data(read))).id == read.id


def use_prices(path):
    assert (read_prices(path, built_in=False).cost("a", Usage(10, 5)) or 0) >= 0


def use_trace(path):
    runs = list(read_runs(path))
    gate(runs, POLICY)
    write_runs(path.with_name("copy.agentlog"), runs)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("damaged")


def survives(use, good, save=lambda given: given):
    use(save(good))

    @cases
    @given(damaged_text(good) if isinstance(good, str) else damaged_data(good))
    def each(damaged):
        with contextlib.suppress(InputError):
            use(save(damaged))

    each()


def saved_as(path, spell=json.dumps):
    def save(given):
        path.write_text(
            given if isinstance(given, str) and path.suffix != ".json" else spell(given), "utf-8", "replace"
        )
        return path

    return save


@pytest.mark.parametrize(
    ("name", "good", "use"),
    [
        ("flags.yaml", SHORT_YAML, use_flags),
        ("short-flags.json", json.loads(json.dumps(parse_document(SHORT_YAML, "").data, default=str)), use_flags),
        ("exported-flags.json", EXPORT, use_flags),
        ("shadows.json", SHADOWS, use_shadows),
        ("policy.json", POLICY, lambda path: gate([RUN], path)),
        ("prices.json", PRICES, use_prices),
    ],
    ids=lambda given: given if isinstance(given, str) and len(given) < 30 else "",
)
def test_a_damaged_file_is_used_or_refused(folder, name, good, use):
    survives(use, good, saved_as(folder / name))


@pytest.mark.parametrize(
    ("good", "use"),
    [
        pytest.param(VARIATION, use_variation, id="variation"),
        pytest.param(TEMPLATE, lambda text: Template(text).render(VARIABLES), id="template"),
        pytest.param(task(), use_task, id="task"),
        pytest.param(FORMULA, lambda formula: gate([RUN], ltl_formulas=[formula]), id="ltl"),
    ],
)
def test_a_damaged_value_is_used_or_refused(good, use):
    survives(use, good)


@pytest.mark.parametrize("form", ["records", "foreign records", "text"])
def test_a_damaged_agentlog_is_used_or_refused(folder, form):
    write_runs(path := folder / "trace.agentlog", [stored_runs.agent(1, at=1e9)._replace(id=RUN.id)])
    records = [{**record, "meta": {}} if "foreign" in form else record for record in read_records(path)]

    def lines(records):
        return "".join(json.dumps(record) + "\n" for record in (records if isinstance(records, list) else [records]))

    survives(use_trace, lines(records) if form == "text" else records, saved_as(path, lines))


@cases
@given(damaged_data(FLAG["variations"][0]["shadowConfiguration"]))
def test_a_damaged_shadow_configuration_never_raises(configuration):
    assert len(parse_shadows(configuration, "fallthrough", PRIMARY)) <= 5


def test_a_segment_clause_whose_values_are_not_keys_is_refused_with_its_place(tmp_path):
    rule = {"variation": 0, "clauses": [{"attribute": "", "op": "segmentMatch", "values": [[]]}]}
    path = saved_as(tmp_path / "flags.json")({"flags": {"bot": {**FLAG, "rules": [rule]}}})
    with pytest.raises(InputError, match=r"flags.bot.rules\[0\].clauses\[0\]: the values of segmentMatch"):
        FileDataSource(path)


@pytest.mark.parametrize("schema", ["\ud800", '{"type": "object"}', ["object"]], ids=["surrogate", "text", "list"])
def test_a_tools_schema_that_is_no_mapping_is_refused_with_its_place(schema):
    with pytest.raises(InputError, match="tools.lookup.parameters: a JSON Schema must be a mapping"):
        parse_variation(ai_variation(tools={"lookup": {"parameters": schema}}), "bot")


def test_an_exported_run_whose_input_is_no_text_is_refused_with_its_line(tmp_path):
    write_runs(path := tmp_path / "trace.agentlog", [stored_runs.agent(1)])
    header, *rest = read_records(path)
    header["meta"]["ldai"]["run"]["messages"][0][1] = None
    path.write_text("".join(json.dumps(record) + "\n" for record in (header, *rest)))
    with pytest.raises(InputError, match="trace.agentlog:1: .*wrong type"):
        list(read_runs(path))


def test_a_key_that_is_not_unicode_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"flags.json: the key '.ud800' is not valid Unicode"):
        check_file(saved_as(tmp_path / "flags.json")({"flags": {"\ud800": {"key": {"a": []}}}}))


def test_a_rate_beyond_any_float_is_explained_as_all_contexts(tmp_path):
    flag = json.loads(json.dumps(FLAG))
    flag["variations"][0]["shadowConfiguration"]["shadows"]["fallthrough"][0]["samplingRate"] = 10**400
    path = saved_as(tmp_path / "flags.json")({"flags": {"bot": flag}})
    assert explain(path, "bot", {"kind": "user", "key": "u1"}).shadows[0].rate == 1
