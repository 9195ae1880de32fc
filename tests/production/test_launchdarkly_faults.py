import datetime
import threading
from pathlib import Path

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

import ldai
from tests.support.launchdarkly import ai_variation
from tests.support.processes import until
from tests.support.serving import KEY, USER, fates, shadowed, successes

FAULTS = ["down", "slow", 401, 429, 500]


def spoil(ld, fault, *endpoints):
    getattr(ld, fault)(*endpoints) if isinstance(fault, str) else ld.answer(fault, *endpoints)


def serve(client, context=USER, **options):
    return client.config(KEY, context, **options).invoke("Hi")


@pytest.mark.parametrize("fault", FAULTS)
def test_with_launchdarkly_failing_at_the_start_the_default_is_served_or_the_error_says_why(ld, connect, fault):
    spoil(ld, fault)
    client = connect(lambda request: request.model, {"start_wait": 0.02})
    assert serve(client, default=ai_variation("fallback")).output == "fallback"
    with pytest.raises(ldai.FlagsUnavailableError, match="Check the SDK key and the network"):
        serve(client)
    ld.restore()
    if fault != 401:  # ldclient waits minutes before it tries a refused key again.
        until(lambda: serve(client, default=ai_variation("fallback")).output == "gpt-4o")


@pytest.mark.parametrize("fault", FAULTS)
def test_with_launchdarkly_failing_later_the_last_flags_are_served_and_shadows_run(ld, connect, fault):
    client = connect()
    ld.down("stream")
    spoil(ld, fault)
    serve(client)
    client.flush(0.1)
    assert [serve(client).output for _ in range(20)] == ["large"] * 20
    until(lambda: fates(client) == {"completed": 21})
    ld.put(KEY, shadowed(serve="small"))
    ld.restore()
    if fault != 401:
        until(lambda: serve(client).output == "small")
        run = serve(client).run_id
        assert client.flush()
        assert successes(ld)[0].count(run) == 1


@pytest.mark.parametrize("fault", ["down", 401, 429, 500])
def test_events_that_launchdarkly_never_took_are_counted(ld, connect, fault):
    client = connect()
    serve(client)
    client.flush()
    spoil(ld, fault, "events")
    # After a 401, ldclient throws the next batches away unsent.
    for lost in (2, 4) if fault == 401 else (2,):
        serve(client)
        client.flush()
        assert client.stats().events_dropped == lost
    assert list(map(len, successes(ld))) == [1, 1]


def test_a_shutdown_does_not_outwait_its_deadline_for_a_launchdarkly_that_hangs(ld, connect):
    client = connect()
    ld.slow("events")
    serve(client)
    assert client.shutdown(0.3).events_unsent
    assert serve(client).output == "large"


def test_events_that_wait_behind_a_hung_delivery_are_counted_at_shutdown(ld, connect):
    ld.put(KEY, shadowed(None))
    client = connect(ld_options={"events_max_pending": 3})
    ld.slow("events")
    for _ in range(3):
        serve(client)
    client.flush(0.5)
    for _ in range(5):
        serve(client)
    client.shutdown(0.1)
    assert client.stats().events_dropped >= 5


def test_what_was_dropped_goes_out_as_a_metric_once_for_clients_that_share_a_store(ld, connect, db):
    provider = MeterProvider([reader := InMemoryMetricReader()], shutdown_on_exit=False)
    Path(db).write_text("not a database " * 100)
    ld.answer(401, "events")
    for client in [connect(store=db, meter_provider=provider) for _ in range(2)]:
        serve(client)
        client.flush(30)
    metrics = {each.name: each for each in reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics}
    dropped = {point.attributes["buffer"]: point.value for point in metrics["ldai.dropped"].data.data_points}
    assert dropped == {"events": 4, "store": 4}


def test_a_value_that_json_cannot_hold_costs_no_event(ld, connect):
    client = connect()
    values = [datetime.date(2027, 1, 1), {1, 2}, b"\xff", threading.Lock(), float("nan"), "\ud800", {(1, 2): 3}, 2**80]
    runs = [serve(client, {**USER, "key": f"u{at}", "odd": value}).run_id for at, value in enumerate(values)]
    client.flush()
    assert successes(ld) == (sorted(runs), sorted(runs))


@pytest.mark.parametrize(
    "count", [float("nan"), float("inf"), object(), "many", None], ids=lambda count: type(count).__name__
)
def test_a_token_count_that_is_no_number_costs_no_other_runs_events(ld, connect, count):
    client = connect(lambda request: ldai.Response("Hi", ldai.Usage(count if request.is_shadow else 5, 1)))
    runs = sorted(serve(client).run_id for _ in range(3))
    client.flush()
    assert successes(ld)[0] == runs
    assert [event["metricValue"] for event in ld.tracked("$ld:ai:tokens:input")] == [5, 5, 5]
