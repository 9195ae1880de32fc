"""`ldai.run` blocks and `ldai.tool`."""

import asyncio
import inspect
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

import ldai
from ldai.recording import blocks
from tests.support.recording import TOOLS, after_tool, agent, asking, client_of, gpt, lookup, shape, stored


@pytest.fixture
def client(server, db):
    return ldai.wrap(gpt(server), "support", store=db)


@pytest.mark.parametrize("tool", [lookup, inspect.unwrap(lookup)], ids=["decorated", "plain"])
def test_an_agents_calls_and_tools_form_one_run(client, db, tool):
    with ldai.run(tags={"env": "dev"}) as block:
        assert ldai.current_run() is block
        agent(client, tool=tool)
    assert ldai.current_run() is None
    (run,) = stored(db)
    assert (run.id, run.task_type, run.tags, run.status) == (block.id, "support", {"env": "dev"}, "completed")
    assert (shape(run), run.steps[1].call.id, run.usage.output) == (["model", "A7", "model"], "call_A7", 30)
    assert json.loads(run.steps[1].result) == {"order": "A7", "status": "sent"}


def test_twenty_tasks_on_one_client_keep_their_own_steps(server, db):
    async def one(client, order):
        async with ldai.run(order):
            first = await client.chat.completions.create(**asking(order, tools=TOOLS))
            await client.chat.completions.create(**await asyncio.to_thread(after_tool, order, first.choices[0].message))

    async def main():
        async with ldai.wrap(client_of(openai.AsyncOpenAI, server), store=db) as client:
            await asyncio.gather(*(one(client, f"o{n}") for n in range(20)))

    asyncio.run(main())
    assert {run.task_type: shape(run) for run in stored(db)} == {
        f"o{n}": ["model", f"o{n}", "model"] for n in range(20)
    }


def test_threads_keep_their_own_steps(client, db):
    together = threading.Barrier(4)

    def one(order):
        with ldai.run(order):
            together.wait()
            agent(client, order)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(one, "abcd"))
    assert {run.task_type: shape(run) for run in stored(db)} == {order: ["model", order, "model"] for order in "abcd"}


def test_a_bound_function_runs_inside_the_block_and_leaves_the_thread_clean(client, db):
    with ThreadPoolExecutor(1) as pool:
        with ldai.run("fan-out") as block:
            list(pool.map(block.bind(lookup), "ab"))
            client.chat.completions.create(**asking())
        assert pool.submit(ldai.current_run).result() is None
    assert [shape(run) for run in stored(db)] == [["a", "b", "model"]]


def test_a_request_that_abandons_its_stream_leaves_nothing_to_the_next(client, db):
    def request_a():
        with ldai.run("a"):
            stream = client.chat.completions.create(**asking(stream=True))
            next(stream)
            return stream

    with ThreadPoolExecutor(1) as pool:
        stream = pool.submit(request_a).result()
        pool.submit(client.chat.completions.create, **asking()).result()
    assert [run.task_type for run in stored(db)] == ["support"]
    list(stream)
    run, _ = stored(db)
    assert (run.task_type, shape(run), run.output) == ("a", ["model"], '{"n": 1}')


def test_an_error_fails_the_run_and_reaches_the_caller(db):
    @ldai.tool(name="refund")
    def broken(order):
        raise KeyError(order)

    with pytest.raises(KeyError), ldai.run("refunds", store=db):
        broken("A7")
    (run,) = stored(db)
    assert (run.status, run.error_type) == ("failed", "KeyError")
    assert (run.steps[0].call.name, run.steps[0].result, run.steps[0].is_error) == ("refund", "KeyError: 'A7'", True)


def test_a_nested_block_is_a_run_of_its_own_that_names_its_parent(client, db):
    with ldai.run("outer") as outer:
        with ldai.run("inner"):
            agent(client)
        client.chat.completions.create(**asking())
    assert [(run.task_type, len(run.steps), run.tags) for run in stored(db)] == [
        ("outer", 1, {}),
        ("inner", 3, {"parent_run": outer.id}),
    ]


def test_calls_past_a_blocks_limit_are_runs_of_their_own(client, db, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_STEPS", 2)
    with ldai.run("long"):
        for _ in range(3):
            client.chat.completions.create(**asking())
    assert [(run.task_type, len(run.steps)) for run in stored(db)] == [("long", 2), ("support", 1)]


def test_a_tool_gives_its_own_result_and_its_arguments_are_neither_read_nor_kept_live(db):
    @ldai.tool
    async def collect(items, more):
        items.append("later")
        return more

    async def main():
        async with ldai.run(store=db):
            return await collect(["first"], more=iter("ab"))

    assert list(asyncio.run(main())) == ["a", "b"]
    assert stored(db)[0].steps[0].call.arguments == {"items": ["first"], "more": "<str_ascii_iterator>"}


@pytest.fixture
def flags(tmp_path):
    variations = {name: {"provider": "openai", "model": name, "instructions": "Help."} for name in ("large", "small")}
    config = {"variations": variations, "serve": "large", "shadows": [{"variation": "small", "rate": 1}]}
    (path := tmp_path / "flags.json").write_text(json.dumps({"configs": {"bot": config}}))
    return path


def test_a_tool_may_be_annotated_with_names_that_only_a_type_checker_has(db):
    @ldai.tool
    def total(order: Order) -> Money:  # noqa: F821
        return order * 2

    with ldai.run("sum", store=db):
        assert total(2) == 4
    assert stored(db)[0].steps[0].call.arguments == {"order": 2}


def test_a_decorated_tool_refuses_to_run_inside_a_shadow(flags, db):
    refunded = []
    refund = ldai.tool(lambda model: refunded.append(model))
    with ldai.Client(flags=flags, handlers={"*": lambda asked: refund(asked.model) or "Done"}, store=db) as served:
        assert served.config("bot", {"kind": "user", "key": "u1"}).invoke("Refund me").output == "Done"
    assert refunded == ["large"]
    assert {run.kind: run.error_type for run in stored(db)} == {"primary": None, "shadow": "ShadowToolError"}


def test_a_wrapped_client_in_a_handler_is_stored_once_and_its_shadow_is_not_traced(client, flags, db, trace):
    def handler(request):
        return client.chat.completions.create(**asking(model=request.model)).choices[0].message.content

    with ldai.Session(trace), ldai.Client(flags=flags, handlers={"*": handler}, store=db) as served:
        served.config("bot", {"kind": "user", "key": "u1"}).invoke("Hello")
    assert sorted((run.kind, run.status) for run in stored(db)) == [("primary", "completed"), ("shadow", "completed")]
    assert ('"large"' in trace.read_text(), '"small"' in trace.read_text()) == (True, False)


def test_a_block_around_a_served_request_does_not_store_its_call_again(client, flags, db):
    def handler(request):
        return client.chat.completions.create(**asking("Served")).choices[0].message.content

    with ldai.Client(flags=flags, handlers={"*": handler}, store=db) as served, ldai.run("request"):
        served.config("bot", {"kind": "user", "key": "u1"}).invoke("Hello")
        client.chat.completions.create(**asking("Not served"))
    (block,) = (run for run in stored(db) if run.kind == "recorded")
    assert [step.request.messages[0].content for step in block.steps] == ["Not served"]


def test_a_shadow_gets_no_side_effect_through_a_bound_tool_or_a_record_written_by_hand(flags, db, trace):
    refunded = []
    with ldai.Session(trace) as session, ldai.run(store=db) as block:
        refund = block.bind(ldai.tool(refunded.append))

        def handler(request):
            session.record_tool_call("note", request.model, {})
            return refund(request.model) or "Done"

        with ldai.Client(flags=flags, handlers={"*": handler}) as served:
            served.config("bot", {"kind": "user", "key": "u1"}).invoke("Refund me")
        assert served.stats().shadows["failed"] == 1
    assert (refunded, '"large"' in trace.read_text(), '"small"' in trace.read_text()) == (["large"], True, False)
