import asyncio
import gc
import json

import pytest
from opentelemetry import trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import ldai
from tests.support.faces import USER, every_face, names, serve
from tests.support.launchdarkly import ai_flag, ai_variation

ANSWER = ldai.Response("secret answer", usage=ldai.Usage(input=12, output=3, cached=4))


@pytest.fixture
def traced():
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter.get_finished_spans


def test_events_are_what_launchdarkly_reads(sandbox):
    large = ai_variation(_ldMeta={"version": 3, "modelKey": "OpenAI.gpt-4o", "modelVersion": 2})
    entry = {"variationKey": "small", "ownerKind": "member", "ownerId": "m1"}
    sandbox.load({"flags": {"bot": ai_flag("bot", {"large": large, "small": ai_variation("mini")}, shadows=[entry])}})
    sandbox.script.answer("*", ANSWER)
    result = sandbox.client().config("bot", USER).invoke("secret", variables={"isShadow": True})
    both = {"runId": result.run_id, "configKey": "bot", "providerName": "OpenAI"}
    served = {
        "variationKey": "large",
        "version": 3,
        "modelName": "gpt-4o",
        "modelKey": "OpenAI.gpt-4o",
        "modelVersion": 2,
    }
    shadow = {"variationKey": "small", "version": 1, "modelName": "mini", "isShadow": True}
    shadow |= {"primaryVariationKey": "large", "shadowRequestId": "s1", "ownerKind": "member", "ownerId": "m1"}
    for is_shadow, data in ((False, served), (True, shadow)):
        events = sandbox.events(shadow=is_shadow)
        assert names(events) == [
            "duration:total",
            "generation:success",
            "tokens:total",
            "tokens:input",
            "tokens:output",
        ]
        assert [event.value for event in events[1:]] == [1, 15, 12, 3]
        assert all(event.data == both | data and event.context_key == "u1" for event in events)


def test_unknown_usage_is_not_zero(sandbox):
    assert sandbox.client().config("bot", USER).invoke().usage is None
    assert names(sandbox.events()) == ["duration:total", "generation:success"]


@every_face
def test_spans_follow_the_conventions_and_a_shadow_links_to_its_primary(sandbox, traced, face):
    provider, finished = traced
    sandbox.serve("bot", shadows={"small": {"model": "mini"}}, tools={"lookup": {}})
    sandbox.script.answer("served", ldai.ToolCall("lookup"), ANSWER)
    options = {"tracer_provider": provider, "tools": {"lookup": lambda: "secret result"}}
    with provider.get_tracer("app").start_as_current_span("request") as request:
        result = serve(sandbox, face, "secret question", client=options, config={"conversation_id": "c1"})
    roots = [span for span in finished() if span.name == "invoke_agent"]
    primary, shadow = sorted(roots, key=lambda span: "launchdarkly.is_shadow" in span.attributes)
    assert primary.parent.span_id == request.context.span_id
    assert [span.name for span in finished() if span.parent and span.parent.span_id == primary.context.span_id] == [
        *("chat gpt-4o", "execute_tool lookup", "chat gpt-4o")
    ]
    assert {
        "launchdarkly.run.id": result.run_id,
        "launchdarkly.config.key": "bot",
        "context.contextKeys.user": "u1",
        "gen_ai.conversation.id": "c1",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.usage.input_tokens": 12,
        "gen_ai.usage.cache_read.input_tokens": 4,
    }.items() <= primary.attributes.items()
    assert primary.events[0].attributes["feature_flag.key"] == "bot"
    assert {name: value for name, value in shadow.attributes.items() if "shadow" in name} == {
        "launchdarkly.is_shadow": True,
        "launchdarkly.shadow.request.id": "small",
        "launchdarkly.shadow.primary.variation.key": "served",
    }
    assert not any("shadow" in name for name in primary.attributes)
    assert (shadow.parent, shadow.links[0].context.span_id) == (None, primary.context.span_id)
    assert "secret" not in "".join(span.to_json() for span in finished()) + repr(sandbox.events())


def test_content_goes_into_spans_only_on_request(sandbox, traced):
    provider, finished = traced
    sandbox.script.answer("served", ValueError("secret error"), ANSWER)
    with pytest.raises(ValueError):
        sandbox.client(tracer_provider=provider).config("bot", USER).invoke("secret")
    assert finished()[-1].attributes["error.type"] == "ValueError"
    assert "secret" not in "".join(span.to_json() for span in finished())
    sandbox.client(tracer_provider=provider, capture_content=True).config("bot", USER).invoke("Hi")
    assert json.loads(finished()[-2].attributes["gen_ai.input.messages"])[0]["parts"][0]["content"] == "Hi"


def test_a_stream_closed_by_the_collector_ends_its_span_once_and_quietly(sandbox, traced, caplog):
    async def main():
        async for _ in sandbox.async_client(tracer_provider=provider).config("bot", USER).stream():
            assert not trace.get_current_span().is_recording()
            break
        gc.collect()

    provider, finished = traced
    sandbox.script.answer("served", ["a", "b"])
    asyncio.run(main())
    (root,) = [span for span in finished() if span.name == "invoke_agent"]
    assert root.attributes.get("launchdarkly.stream.abandoned") or root.attributes["launchdarkly.run.cancelled"]
    assert (root.status.is_unset, caplog.text) == (True, "")


def test_concurrent_runs_keep_their_own_spans_and_steps(sandbox, traced):
    async def model(request):
        await asyncio.sleep(0)
        last = request.messages[-1]
        return (
            last.content
            if last.role == "tool"
            else ldai.Response(tool_calls=[ldai.ToolCall("echo", {"n": last.content}, last.content)])
        )

    async def main():
        async with sandbox.async_client(
            handlers=model, tools={"echo": lambda n: n}, tracer_provider=provider
        ) as client:
            return await asyncio.gather(
                *(client.config("bot", {"kind": "user", "key": str(n)}).invoke(str(n)) for n in range(20))
            )

    provider, finished = traced
    sandbox.serve("bot", tools={"echo": {}})
    assert [result.run.tool_steps[0].result for result in asyncio.run(main())] == [str(n) for n in range(20)]
    users = {span.context.span_id: span.attributes.get("context.contextKeys.user") for span in finished()}
    tools = [span for span in finished() if span.name == "execute_tool echo"]
    assert len(tools) == 20
    assert all(users[span.parent.span_id] == span.attributes["gen_ai.tool.call.id"] for span in tools)


def test_counts_go_out_as_metrics(sandbox):
    provider = MeterProvider([reader := InMemoryMetricReader()], shutdown_on_exit=False)
    sandbox.serve("bot", shadows={"good": {}, "bad": {}})
    sandbox.script.answer("bad", ValueError())
    for _ in range(2):
        sandbox.client(meter_provider=provider).config("bot", USER).invoke()
    sandbox.wait()
    points = {
        (metric.name, *point.attributes.values()): point.value
        for metric in reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
        for point in metric.data.data_points
    }
    assert {name: value for name, value in points.items() if value} == {
        ("ldai.shadows", "completed"): 2,
        ("ldai.shadows", "failed"): 2,
    }
    assert {("ldai.queue.depth", "shadows"), ("ldai.dropped", "events")} <= points.keys()


def test_a_run_that_fails_after_an_answer_tracks_no_tokens(sandbox):
    sandbox.serve("bot", outputFormat={"type": "object"})
    sandbox.script.answer("served", ANSWER)
    with pytest.raises(ldai.OutputError):
        serve(sandbox, "invoke")
    assert names(sandbox.events()) == ["duration:total", "generation:error"]
