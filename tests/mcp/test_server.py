"""The MCP server, through the official SDK's client."""

import json
import os
import sys
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters

from ldai.core.errors import InputError
from ldai.mcp.bounds import MAX_CHARACTERS, bounded
from ldai.mcp.server import build_server
from tests.support.experiments import config_file, exchange, exchanges, written
from tests.support.views import REFUSAL, recorded, stored

FROZEN = Path(__file__).parents[1] / "experiments" / "certificate_v1"
TOOLS = ["traces", "inspect", "report", "diff", "pairs", "gate", "diagnose", "verify"]
FILES = {"baseline": "baseline.agentlog", "candidate": "candidate.agentlog"}
CONFIGS = {"baseline_config": "old.yaml", "candidate_config": "new.yaml", "traces": "baseline.agentlog"}
JUDGE = """
print("Loading", end="", flush=True)

def judge(request):
    print("A handler's own output.", flush=True)
    return '{"winner": "tie"}'
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    recorded(folder, 40, refuse=0.6)
    stored(folder / "runs.db", 100, refuse=0.6, lose=0.1)
    (folder / "old.yaml").write_text("model: gpt-4o\nparams: {temperature: 0}\n")
    (folder / "new.yaml").write_text("model: gpt-4o-mini\nparams: {temperature: 1}\n")
    (folder / "policy.yaml").write_text("- {id: no-apology, kind: forbidden_text, params: {text: sorry}}\n")
    (folder / "judges.py").write_text(JUDGE)
    return folder


@pytest.fixture(autouse=True)
def _in_project(folder, monkeypatch, _isolated):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("LDAI_SEMANTIC", "lexical")
    # Should a guard fail, the call goes nowhere.
    for provider in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{provider}_BASE_URL", "http://127.0.0.1:9")


@pytest.fixture(scope="module")
def server(folder):
    return build_server(str(folder / "runs.db"))


def talk(server, action):
    async def session():
        async with Client(server) as client:
            return await action(client)

    return anyio.run(session)


def call(server, tool, **arguments):
    """The structured result, which the client has checked against the tool's schema."""
    result = talk(server, lambda client: client.call_tool(tool, arguments))
    assert not result.is_error, result.content
    return result.structured_content


def refusal(server, tool, **arguments):
    result = talk(server, lambda client: client.call_tool(tool, arguments))
    assert result.is_error
    return result.content[0].text


def test_the_command_serves_over_stdio_whatever_a_handler_prints():
    words = ["-m", "ldai", "mcp-serve", "--db", "runs.db", "--allow-spend", "--handler", "judges:judge"]

    async def session(client):
        failed = await client.call_tool("inspect", {"run_id": "nothing"})
        judged = await client.call_tool("diff", {**FILES, "judge": "gpt-4o-mini"})
        return (await client.list_tools()).tools, failed, judged.structured_content

    tools, failed, judged = talk(
        StdioServerParameters(command=sys.executable, args=words, env=dict(os.environ)), session
    )
    assert [tool.name for tool in tools] == TOOLS
    assert [tool.name for tool in tools if not tool.annotations.read_only_hint] == [
        "report",
        "diff",
        "pairs",
        "diagnose",
    ]
    assert (failed.is_error, judged["verdict"], judged["axes"]["judge"]["estimate"]) == (True, "reject", 0)


def test_every_tool_is_described_typed_and_read_only_by_default(server):
    tools = talk(server, lambda client: client.list_tools()).tools
    assert [tool.name for tool in tools] == TOOLS
    for tool in tools:
        assert tool.description
        assert tool.output_schema["properties"]["truncated"]["type"] == "boolean"
        assert (tool.annotations.read_only_hint, tool.annotations.open_world_hint) == (True, False)


def test_traces_lead_to_inspect(server):
    runs = call(server, "traces", config="support-bot", limit=3)["runs"]
    assert [(run["kind"], [shadow["kind"] for shadow in run["shadows"]]) for run in runs] == [
        ("primary", ["shadow"])
    ] * 3
    run = call(server, "inspect", run_id=runs[0]["id"][:12])
    assert (run["total_steps"], run["steps"][0]["model"], "10099" in run["output"]) == (1, "gpt-4o", True)
    assert call(server, "inspect", run_id=run["id"], offset=1)["steps"] == []


def test_report_and_diff_say_what_the_commands_say(server, cli):
    [live] = call(server, "report", unguard=["cost"])["comparisons"]
    [printed] = json.loads(cli("report", "--db", "runs.db", "--unguard", "cost", "--json").out)["comparisons"]
    assert (live["verdict"], live["reason"], live["fates"]) == ("reject", printed["reason"], printed["fates"])
    assert live["axes"]["cost"]["guarded"] is False
    found = call(server, "diff", **FILES, margins={"latency": 0.5}, policy="policy.yaml")
    printed = json.loads(cli("diff", *FILES.values(), "--json").out)
    assert (found["axes"]["safety"]["low"], found["truncated"]) == (printed["axes"]["safety"]["low"], False)
    assert (found["axes"]["latency"]["margin"], found["violations"][0]["rule_id"]) == (0.5, "no-apology")


def test_pairs_are_filtered_and_paged(server):
    first = call(server, "pairs", **FILES, axis="safety", limit=4)
    assert [pair["candidate"]["text"] for pair in first["pairs"]] == [REFUSAL] * 4
    assert call(server, "pairs", **FILES, axis="safety", limit=2, offset=2)["pairs"] == first["pairs"][2:]
    assert call(server, "pairs", search="order 10003")["matched"] == 1


def test_gate_checks_a_policy_or_formulas(server):
    found = call(server, "gate", trace="candidate.agentlog", policy="policy.yaml")
    assert (found["blocking"], found["total_violations"]) == (
        True,
        call(server, "pairs", **FILES, axis="safety")["matched"],
    )
    assert call(server, "gate", trace="baseline.agentlog", ltl_formulas=["G !tool_call:refund"])["passed"]


def test_gate_shows_where_a_formula_breaks_and_not_the_turns_before(server, tmp_path):
    trace = written(tmp_path / "late.agentlog", [*exchanges(150), exchange("Last?", "Oops.")])
    formula = "G !text_contains:Oops"
    policy = config_file(tmp_path / "p.json", rules=[{"kind": "ltl_formula", "params": {"formula": formula}}])
    found = call(server, "gate", trace=str(trace), policy=str(policy), ltl_formulas=[formula])
    assert [each["pair_index"] for each in (*found["violations"], *found["ltl_results"])] == [150, 150]


def test_verify_trusts_only_a_named_key(server):
    certificate = str(FROZEN / "release.json")
    assert call(server, "verify", certificate=certificate)["trusted"] is False
    assert call(server, "verify", certificate=certificate, public_keys=[str(FROZEN / "signer.pub")])["trusted"] is True


def test_diagnose_lists_suspects_and_calls_no_model_by_default(server):
    found = call(server, "diagnose", **CONFIGS)
    assert (found["tested"], found["causes"], found["model_calls"]) == (False, [], 0)
    assert [suspect["path"] for suspect in found["suspects"]] == ["model", "params.temperature"]
    found = call(server, "diagnose", shadow="s1")
    assert (found["verdict"], found["tested"], found["model_calls"]) == ("reject", False, 0)


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("report", {"judge": "gpt-4o"}),
        ("diff", {**FILES, "judge": "gpt-4o"}),
        ("pairs", {"judge": "gpt-4o"}),
        ("diagnose", {**CONFIGS, "backend": "live"}),
        ("diagnose", {"shadow": "s1", "backend": "live"}),
    ],
)
def test_spending_is_refused_unless_the_server_was_started_with_it(server, tool, arguments):
    assert "--allow-spend" in refusal(server, tool, **arguments)


def test_a_handler_or_a_budget_without_permission_to_spend_is_a_mistake(cli):
    for words in (["--max-cost", 5], ["--handler", "judges:judge"]):
        ran = cli("mcp-serve", *words)
        assert (ran.code, "--allow-spend" in ran.err) == (2, True)


def test_with_spending_on_diagnose_names_the_cause():
    def model(request):
        return REFUSAL if request.model == "gpt-4o-mini" else request.messages[-1].content

    found = call(build_server(allow_spend=True, handler=model), "diagnose", **CONFIGS, backend="live")
    assert (found["tested"], [cause["path"] for cause in found["causes"]]) == (True, ["model"])


@pytest.mark.parametrize(
    ("tool", "arguments"), [("diff", {**FILES, "judge": "gpt-4o"}), ("diagnose", {**CONFIGS, "backend": "live"})]
)
def test_one_call_stops_at_the_servers_budget(tool, arguments):
    from ldai import Response, Usage

    asked = []

    def model(request):
        asked.append(request)
        return Response('{"winner": "tie"}', Usage(100_000, 10))

    call(build_server(allow_spend=True, max_cost=0.3, handler=model), tool, **arguments)
    assert 0 < len(asked) <= 20


def test_a_large_result_is_cut_and_says_so(server, tmp_path):
    baseline, candidate = map(str, recorded(tmp_path, 12, extra=" long" * 3_000))
    found = call(server, "pairs", baseline=baseline, candidate=candidate, limit=100)
    assert (found["truncated"], found["matched"], len(found["pairs"])) == (True, 12, 12)
    assert len(json.dumps(found, separators=(",", ":"), ensure_ascii=False)) <= MAX_CHARACTERS
    assert found["pairs"][0]["input"].endswith("more characters")


def test_any_shape_of_result_is_bounded_or_refused():
    found = bounded({"list": list(range(10**5)), "map": dict.fromkeys(map(str, range(10**4))), "text": "\ud800"})
    assert (len(found["list"]), len(found["map"]), found["text"], found["truncated"]) == (100, 50, "?", True)
    wide = dict.fromkeys(map(str, range(50)), 0)
    with pytest.raises(InputError, match="too large"):
        bounded(dict.fromkeys("abcdef", dict.fromkeys(wide, wide)))


@pytest.mark.parametrize(
    ("tool", "arguments", "said"),
    [
        ("diff", {**FILES, "candidate": "absent.agentlog"}, "absent.agentlog"),
        ("diff", {**FILES, "candidate": os.devnull}, "ordinary file"),
        ("diff", {**FILES, "margins": {"speed": 1}}, 'no axis "speed"'),
        ("pairs", {"baseline": "baseline.agentlog"}, "both baseline and candidate"),
        ("traces", {"limit": 10_000}, "less than or equal to 100"),
        ("gate", {"trace": "baseline.agentlog"}, "Give a policy"),
        ("diagnose", {}, "Give a shadow"),
        ("diagnose", {"shadow": "s1", "judge": "gpt-4o"}, 'needs the backend "live"'),
        ("verify", {"certificate": "old.yaml"}, "old.yaml"),
    ],
)
def test_a_mistake_comes_back_as_a_message(server, tool, arguments, said):
    assert said in refusal(server, tool, **arguments)
