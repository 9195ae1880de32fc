"""Replaying recorded traffic through a candidate."""

import os
import stat
import threading
import time

import openai
import pytest

import ldai
from examples.demo.simulated_model import SimulatedModel
from ldai import InputError, Message, Response, ToolCall, ToolStep, Usage
from ldai.core.redaction import default_redactor
from ldai.core.run_redaction import without_prompts
from ldai.experiments import made_up_values, replayer, stand_ins
from ldai.experiments.journal import KEPT_SECONDS
from ldai.experiments.rerun import STUB_RESULT, Walk
from ldai.experiments.swap import swap_step
from ldai.providers.openai import OpenAIHandler
from ldai.store.agentlog import read_runs
from tests.support.experiments import (
    PROMPT,
    REFUSAL,
    USAGE,
    Model,
    config_file,
    exchange,
    exchanges,
    question_of,
    run_of,
    step,
    system_of,
    tool_loop,
    written,
)

# USD a token, so that a call with USAGE costs one cent.
CENT_A_CALL = {"m": [1e-5, 0], "gpt-4o": [1e-5, 0]}


@pytest.fixture
def candidate(tmp_path):
    return config_file(tmp_path / "candidate.json", model="m", system="You are a helpful agent.")


@pytest.fixture
def prices(tmp_path):
    return config_file(tmp_path / "prices.json", **CENT_A_CALL)


def looks_up(order):
    def script(request):
        last = request.messages[-1]
        return (
            f"It is {last.text}." if last.role == "tool" else Response("", USAGE, [ToolCall("lookup", {"id": order})])
        )

    return Model(script)


def test_the_candidates_model_prompt_parameters_and_tools_are_what_is_sent(tmp_path):
    tool = {"name": "search", "description": "Search.", "input_schema": {"type": "object"}}
    config = config_file(tmp_path / "c.json", model="m", system="Be {{brief}}.", params={"top_p": 0.5}, tools=[tool])
    ldai.replay(config, [exchange("Hello?")], handler=(model := Model()))
    [request] = model.requests
    assert (request.model, request.parameters, request.is_shadow) == ("m", {"top_p": 0.5}, True)
    assert [message[:2] for message in request.messages] == [("system", "Be {{brief}}."), ("user", "Hello?")]
    assert request.tools == (ldai.Tool("search", "Search.", {"type": "object"}),)


def test_what_a_config_leaves_out_is_sent_as_recorded(tmp_path):
    ldai.replay(config_file(tmp_path / "c.json", model="m"), [tool_loop()], handler=(model := Model()))
    [request] = model.requests
    assert (system_of(request), request.parameters, request.tools[0].name) == (PROMPT, {"temperature": 0.2}, "lookup")


def test_settings_that_make_a_provider_act_are_not_sent(tmp_path):
    params = {"seed": 1, "mcp_servers": [{"url": "x"}], "tools": [{"type": "web_search"}]}
    ldai.replay(config_file(tmp_path / "c.json", params=params), exchanges(1), handler=(model := Model()))
    assert model.requests[0].parameters == {"seed": 1}


def test_a_worse_candidate_is_rejected_and_its_runs_are_written_in_order(candidate, tmp_path):
    done = ldai.replay(candidate, exchanges(30), handler=Model(lambda _: REFUSAL), output=tmp_path / "out.agentlog")
    assert (done.comparison.verdict, done.comparison.axes["safety"].status) == ("reject", "worse")
    runs = list(read_runs(tmp_path / "out.agentlog"))
    assert [question_of(run.model_steps[0].request) for run in runs] == [f"order {n}?" for n in range(30)]
    assert {run.output for run in runs} == {REFUSAL}


def test_the_output_may_not_overwrite_the_recording(candidate, tmp_path):
    before = (trace := written(tmp_path / "t.agentlog", exchanges(1))).read_bytes()
    with pytest.raises(InputError, match="is the recording"):
        ldai.replay(candidate, trace, handler=Model(), output=trace)
    assert trace.read_bytes() == before


def test_tools_are_answered_from_the_recording(candidate):
    done = ldai.replay(candidate, [tool_loop("A1", "lost at sea")], handler=looks_up("A1"))
    assert (done.fates, done.runs[0].output, done.spend.model_calls) == ({"completed": 1}, "It is lost at sea.", 2)


@pytest.mark.parametrize(
    ("novel", "status", "output"),
    [
        ("strict", "diverged", ""),
        ("stub", "completed", f"It is {STUB_RESULT}."),
        ("fuzzy", "completed", "It is shipped."),
    ],
)
def test_a_call_that_the_recording_lacks_follows_the_chosen_policy(candidate, novel, status, output):
    [run] = ldai.replay(candidate, [tool_loop("A1")], handler=looks_up("B2"), walk=Walk(novel=novel)).runs
    assert (run.status, run.output) == (status, output)


def test_an_endless_tool_loop_ends_at_the_limit_of_turns(candidate):
    model = Model(lambda _: Response("", USAGE, [ToolCall("lookup", {"id": "B2"})]))
    done = ldai.replay(candidate, [tool_loop()], handler=model, walk=Walk(novel="stub", max_turns=5))
    assert (len(model.requests), done.runs[0].status) == (5, "failed")


def test_lock_step_sends_every_recorded_request_whatever_the_answers(candidate):
    ldai.replay(candidate, [tool_loop()], handler=(model := Model()), walk=Walk(lock_step=True))
    assert [request.messages[-1].role for request in model.requests] == ["user", "tool"]


def test_turns_before_the_branch_stay_as_recorded_and_cost_nothing(candidate):
    done = ldai.replay(candidate, [tool_loop()], handler=Model(lambda _: "New."), branch_at=1)
    assert [turn.request.model for turn in done.runs[0].model_steps] == ["gpt-4o", "m"]
    assert (done.runs[0].output, done.spend.model_calls) == ("New.", 1)


def test_an_answer_that_is_only_a_tool_call_is_compared_and_is_no_error(candidate):
    recorded = run_of("x", tool_loop().steps[0])
    done = ldai.replay(candidate, [recorded], handler=looks_up("A1"))
    assert (done.fates, done.comparison.pairs, done.comparison.axes["errors"].estimate) == ({"completed": 1}, 1, 0)


def test_a_call_that_was_billed_before_a_later_one_raised_counts_toward_the_spend(candidate, prices):
    def script(request):
        if request.messages[-1].text == "shipped":
            raise RuntimeError("broke")
        return Response("", USAGE, [ToolCall("lookup", {"id": "A1"})]) if "A1" in question_of(request) else None

    done = ldai.replay(candidate, [tool_loop(), exchange("Hi?")], handler=Model(script), prices=prices)
    assert (done.fates, done.spend.cost) == ({"failed": 1, "completed": 1}, pytest.approx(0.02))


def test_replays_run_at_once_up_to_the_concurrency(candidate):
    together, inside, most = threading.Barrier(4, timeout=30), [], []

    def script(request):
        inside.append(request)
        most.append(len(inside))
        together.wait()
        inside.pop()

    assert ldai.replay(candidate, exchanges(12), handler=Model(script), concurrency=4).fates == {"completed": 12}
    assert max(most) == 4


def test_an_async_or_streaming_handler_answers_too(candidate):
    async def streams(request):
        yield "Hello, "
        yield "you."

    assert ldai.replay(candidate, exchanges(1), handler=streams).runs[0].output == "Hello, you."


def test_going_second_does_not_earn_better_latency(tmp_path):
    seen = set()

    def script(request):
        time.sleep(0 if question_of(request) in seen else 0.01)
        seen.add(question_of(request))

    same = config_file(tmp_path / "c.json", model="gpt-4o")
    assert ldai.replay(same, exchanges(20), handler=Model()).comparison.axes["latency"].status == "not_measured"
    both = ldai.replay(same, exchanges(20), handler=Model(script), rerun_baseline=True, concurrency=1)
    assert (both.comparison.axes["latency"].status, both.spend.model_calls) == ("unclear", 40)


def test_progress_starts_with_an_estimate_that_counts_a_longer_prompt(tmp_path, prices):
    config, seen = config_file(tmp_path / "c.json", system=PROMPT + "word" * 1_000), []
    ldai.replay(config, exchanges(5), handler=Model(), prices=prices, on_replay=seen.append)
    assert seen[0] == (0, 5, 0, pytest.approx(5 * 0.02))
    assert seen[-1][:3] == (5, 5, pytest.approx(0.05))


@pytest.mark.parametrize("tokens", [1_000, 2_500])
def test_it_stops_within_max_cost_even_where_calls_cost_more_than_estimated(candidate, prices, tokens):
    model = Model(lambda _: Response("Yes.", Usage(tokens, 1)))
    done = ldai.replay(candidate, exchanges(40), handler=model, prices=prices, max_cost=0.105)
    assert len(model.requests) == 10_500 // tokens
    assert (done.spend.stopped, done.left) == ("max_cost", 40 - len(model.requests))


def test_max_cost_needs_a_price_and_spends_nothing_without_one(candidate):
    with pytest.raises(InputError, match='price of "m"'):
        ldai.replay(candidate, exchanges(3), handler=(model := Model()), max_cost=1)
    assert not model.requests


def test_the_judge_is_paid_from_the_same_budget(candidate, prices):
    model = Model(lambda request: '{"reasoning": "", "winner": "tie"}' if request.model == "gpt-4o" else "Other words.")
    options = {"judge": "gpt-4o", "judge_concurrency": 1, "prices": prices, "max_cost": 0.195}
    done = ldai.replay(candidate, exchanges(10), handler=model, **options)
    assert (done.spend.model_calls, len(model.requests), done.spend.cost) == (20, 20, pytest.approx(0.2))
    assert done.comparison.missing == {"judge_over_budget": 5}


@pytest.mark.parametrize("mistake", [{"margins": {"speed": 1}}, {"judge": " "}, {"concurrency": 0}, {"max_cots": 1}])
def test_a_mistaken_option_is_refused_before_any_call(candidate, mistake):
    with pytest.raises(InputError):
        ldai.replay(candidate, exchanges(3), handler=(model := Model()), **mistake)
    assert not model.requests


def test_a_second_try_pays_only_for_what_is_left_and_removes_the_journal(candidate, prices, tmp_path):
    options = {"handler": (model := Model()), "prices": prices, "resume": tmp_path / "kept"}
    ldai.replay(candidate, exchanges(10), max_cost=0.045, **options)
    [journal] = (tmp_path / "kept").iterdir()
    assert stat.S_IMODE(journal.stat().st_mode) == 0o600
    with journal.open("ab") as file:
        file.write(b'\nabc {"version": 1, "torn')
    done = ldai.replay(candidate, exchanges(10), **options)
    assert (len(done.runs), done.spend.resumed, done.spend.model_calls) == (10, 4, 6)
    assert len({question_of(request) for request in model.requests}) == len(model.requests)
    assert not journal.exists()


@pytest.mark.parametrize("why", ["the config changed", "a week has passed"])
def test_kept_replays_are_not_used_when_they_may_be_stale(candidate, prices, tmp_path, why):
    options = {"handler": Model(), "prices": prices, "resume": tmp_path / "kept"}
    ldai.replay(candidate, exchanges(10), max_cost=0.045, **options)
    if why == "the config changed":
        config_file(candidate, model="m", system="Another prompt.")
    else:
        os.utime(next((tmp_path / "kept").iterdir()), (0, time.time() - KEPT_SECONDS - 1))
    assert ldai.replay(candidate, exchanges(10), **options).spend[::2] == (10, 0)


def test_a_second_try_makes_the_failed_replays_again_and_says_so(candidate, tmp_path):
    def outage(request):
        if question_of(request) in ("order 3?", "order 4?"):
            raise ConnectionError("down")

    first = ldai.replay(candidate, exchanges(6), handler=Model(outage), resume=tmp_path)
    second = ldai.replay(candidate, exchanges(6), handler=Model(), resume=tmp_path)
    assert "2 of the replays failed. The same command tries only those again." in first.notes
    assert (second.fates, second.spend.model_calls) == ({"completed": 6}, 2)
    assert any("failed on an earlier try" in note for note in second.notes)


def test_a_back_end_that_never_answers_is_an_error_and_not_a_verdict(candidate):
    def no_key(request):
        raise PermissionError("no key for ada@example.com")

    with pytest.raises(InputError, match=r"gave no answer.*no key for \[REDACTED:email\]"):
        ldai.replay(candidate, exchanges(200), handler=(model := Model(no_key)))
    assert len(model.requests) < 30


def test_a_rate_limit_is_waited_out_and_does_not_count_against_the_candidate(candidate, monkeypatch):
    monkeypatch.setattr(replayer, "_RATE_LIMIT_WAITS", (0, 0, 0))
    limited = set()

    def script(request):
        if question_of(request) not in limited:
            limited.add(question_of(request))
            raise type("RateLimitError", (Exception,), {})("slow down")

    assert ldai.replay(candidate, exchanges(5), handler=Model(script)).fates == {"completed": 5}


def test_a_redacted_input_gets_a_stand_in_and_its_baseline_is_rerun(candidate):
    recorded = [default_redactor().run(exchange("Mail ada@corp.com?")), exchange("Plain?")]
    done = ldai.replay(candidate, recorded, handler=(model := Model()))
    assert sorted((request.model, question_of(request)) for request in model.requests) == [
        ("gpt-4o", "Mail alex.morgan@example.com?"),
        ("m", "Mail alex.morgan@example.com?"),
        ("m", "Plain?"),
    ]
    assert [pair.divergence for pair in done.comparison.ranked] == [None, None]
    assert any("1 of the inputs were redacted" in note for note in done.notes)


ALEX, SAM, ROBIN = (f"{name}@example.com" for name in ("alex.morgan", "sam.okafor", "robin.lindqvist"))


def test_values_of_one_kind_get_distinct_stand_ins_that_hold_across_turns_and_configs(candidate):
    first = [Message("system", "Escalate to boss@corp.com."), Message("user", "From ada@corp.com to bob@corp.com?")]
    second = [*first, Message("assistant", "Sure?"), Message("user", "No, eve@corp.com.")]
    recorded = run_of("turns", step(first, Response("Sure?", USAGE)), step(second, Response("Done.", USAGE)))
    ldai.replay(candidate, [default_redactor().run(recorded)], handler=(model := Model()))
    said = [[message.text for message in request.messages if message.role == "user"] for request in model.requests]
    asked = f"From {ALEX} to {SAM}?"
    assert sorted(said) == [[asked]] * 2 + [[asked, f"No, {ROBIN}."]] * 2
    prompts = {system_of(request) for request in model.requests if request.model == "gpt-4o"}
    assert prompts == {"Escalate to jamie.tanaka@example.com."}


@pytest.mark.parametrize("address", [ALEX, SAM])
def test_a_recorded_call_may_have_been_about_any_of_the_inputs_values(candidate, address):
    asking, answer, last = tool_loop("ada@corp.com", "sent to ada@corp.com").steps
    asking = step([Message("user", "Not bob@corp.com, but ada@corp.com")], asking.response, asking.request.tools)
    recorded = default_redactor().run(run_of("two", asking, answer, last))
    assert ldai.replay(candidate, [recorded], handler=(model := looks_up(address))).fates == {"completed": 1}
    assert model.requests[-1].messages[-1].text == f"sent to {address}"


def test_calls_that_look_alike_once_redacted_keep_their_own_results(candidate):
    calls = [ToolCall("lookup", {"id": "[REDACTED:email]"}, name) for name in "ab"]
    asked = [Message("user", "[REDACTED:email] and [REDACTED:email]?")]
    results = [ToolStep(call, f"{call.id} is [REDACTED:email]", 1.7e9) for call in calls]
    told = [
        *asked,
        Message("assistant", "", tuple(calls)),
        *(Message("tool", s.result, (), s.call.id) for s in results),
    ]
    recorded = run_of("both", step(asked, Response("", USAGE, calls)), *results, step(told, Response("Done.", USAGE)))
    ldai.replay(candidate, [recorded], handler=(model := looks_up(SAM)))
    assert model.requests[-1].messages[-1].text == f"b is {SAM}"
    ldai.replay(candidate, [recorded], handler=(model := Model()), walk=Walk(lock_step=True))
    *_, said, first, second = max((request.messages for request in model.requests), key=len)
    assert [call.arguments["id"] for call in said.tool_calls] == [ALEX, SAM]
    assert (first.text, second.text) == (f"a is {ALEX}", f"b is {SAM}")


def test_a_stand_in_in_a_tool_call_finds_its_recorded_result(candidate):
    recorded = default_redactor().run(tool_loop("ada@corp.com"))
    assert ldai.replay(candidate, [recorded], handler=looks_up("alex.morgan@example.com")).fates == {"completed": 1}


@pytest.mark.parametrize("kind", sorted(made_up_values.KINDS - {"api_key", "token", "password"}))
def test_a_stand_in_is_well_formed_enough_to_be_redacted_as_its_kind(kind):
    mark = "\n".join([f"Use [REDACTED:{kind}] now"] * 300)
    assert "REDACTED" not in (filled := stand_ins.with_stand_ins(mark))
    assert len(set(filled.split("\n"))) == 300
    assert ldai.redact(filled) == mark


def test_what_is_kept_on_disk_is_redacted(candidate, prices, tmp_path):
    options = {"prices": prices, "max_cost": 0.015, "resume": tmp_path / "kept", "output": tmp_path / "kept.agentlog"}
    ldai.replay(candidate, exchanges(3), handler=Model(lambda _: "Ask ada@corp.com"), **options)
    for file in (tmp_path / "kept.agentlog", *(tmp_path / "kept").iterdir()):
        assert "Ask [REDACTED:email]" in file.read_text()
        assert "ada@corp.com" not in file.read_text()


def test_an_input_that_was_not_captured_is_said_and_never_sent(candidate):
    hidden = without_prompts(exchange("Secret?"))
    done = ldai.replay(candidate, [hidden, exchange("Hi?")], handler=(model := Model()))
    assert (len(model.requests), sum(done.skipped.values())) == (1, 1)
    assert "not captured" in done.notes[0]
    with pytest.raises(InputError, match="capture_inputs=True"):
        ldai.replay(candidate, [hidden], handler=model)


def test_a_candidate_from_a_flags_file_gets_the_values_of_its_template(tmp_path):
    variations = {
        name: {"provider": "OpenAI", "model": "m", "instructions": text}
        for name, text in {
            "old": "Help {{name}} in {{ldctx.city}}.",
            "new": "Serve {{name}} of {{ldctx.city}}. {{lacking}}",
        }.items()
    }
    flags = config_file(tmp_path / "flags.json", configs={"bot": {"serve": "old", "variations": variations}})
    with ldai.Client(flags=flags, handlers={"*": Model()}, store=tmp_path / "runs.db") as client:
        client.config("bot", {"kind": "user", "key": "u1", "city": "Oslo"}).invoke("Hi?", variables={"name": "Ada"})
    done = ldai.replay("bot/new", flags=flags, store=tmp_path / "runs.db", handler=(model := Model()))
    assert [message.text for message in model.requests[0].messages] == ["Serve Ada of Oslo. ", "Hi?"]
    assert "no value for {{lacking}}" in done.notes[0]


def test_a_swapped_step_is_run_alone_with_the_new_input():
    swap = swap_step(tool_loop(), 3, with_input="Where is B2?", handler=(model := Model()))
    [request] = model.requests
    assert [message.text for message in request.messages] == [PROMPT, "Where is B2?", "", "shipped"]
    assert (swap.before.response.text, swap.after.response.text) == (
        "It is shipped.",
        "About Where is B2? All is well.",
    )


def test_the_time_that_an_sdk_takes_to_load_is_not_a_replays_latency():
    built = []

    def make():
        client = openai.OpenAI(base_url=model.base_url, api_key="k")
        built.append(time.time())
        return client

    with SimulatedModel(delay=0) as model:
        swapped = swap_step(exchange("Hi?"), 1, handler=OpenAIHandler(client=make))
    assert swapped.after.started_at >= built[0]


@pytest.mark.parametrize(("number", "cause"), [(2, "is a tool call"), (0, "does not exist"), (4, "does not exist")])
def test_only_a_model_call_can_be_swapped(number, cause):
    with pytest.raises(InputError, match=f"{cause}.*steps: 1, 3"):
        swap_step(tool_loop(), number, handler=Model())


def test_a_conversation_is_replayed_turn_by_turn_with_its_recorded_history(candidate):
    first = [Message("user", "One?")]
    second = [*first, Message("assistant", "Uno."), Message("user", "Two?")]
    recorded = run_of("talk", step(first, Response("Uno.")), step(second, Response("Dos.")))
    ldai.replay(candidate, [recorded], handler=(model := Model()))
    assert [[m.text for m in request.messages[1:]] for request in model.requests] == [
        ["One?"],
        ["One?", "Uno.", "Two?"],
    ]


def test_a_playback_is_written_redacted(candidate, tmp_path):
    recorded = exchange("Mail ada@corp.com?")._replace(id="run-1")
    ldai.replay(candidate, [recorded], backend="mock", output=(output := tmp_path / "o.agentlog"))
    assert "Mail [REDACTED:email]?" in output.read_text()
    assert "ada@corp.com" not in output.read_text()
