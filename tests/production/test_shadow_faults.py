import asyncio
import threading

import pytest

import ldai
from ldai.store.database import Store
from tests.support.launchdarkly import SDK_KEY
from tests.support.processes import until
from tests.support.serving import KEY, USER, fates, shadowed, stored, successes


def serve(client, **options):
    return client.config(KEY, USER, **options).invoke("Hi").output


def spin(event):
    while not event.is_set():
        pass


@pytest.mark.parametrize("hold", [threading.Event.wait, spin], ids=["blocks", "burns CPU"])
def test_stuck_shadows_hold_a_bounded_number_of_threads_and_shadows_resume_when_they_return(connect, release, hold):
    threads = set()

    def handler(request):
        if request.is_shadow:
            threads.add(threading.current_thread())
            hold(release)
        return request.variation_key

    client = connect(handler, max_shadows=2, max_queued_shadows=0)
    assert [serve(client, shadow_timeout_ms=200) for _ in range(2)] == ["large"] * 2
    until(lambda: fates(client) == {"timed_out": 2})
    assert [serve(client) for _ in range(30)] == ["large"] * 30
    assert fates(client) == {"timed_out": 2, "dropped": 30}
    assert (len(threads), client.stats().stuck) == (2, 2)
    release.set()
    until(lambda: client.stats().stuck == 0)
    serve(client)
    client.flush()
    assert fates(client) == {"timed_out": 2, "dropped": 30, "completed": 1}


def test_five_thousand_requests_at_a_slow_candidate_stay_within_the_limits(connect, release):
    client = connect(lambda request: (request.is_shadow and release.wait() and "") or "Hi", {"send_events": False})
    for _ in range(5000):
        serve(client)
    stats = client.stats()
    assert (stats.running + stats.queued, fates(client)) == (1032, {"dropped": 3968})
    assert stats.running <= 32
    release.set()
    assert client.flush(60)
    assert fates(client) == {"dropped": 3968, "completed": 1032}


class Unprintable(BaseException):
    def __str__(self):
        raise RuntimeError


ERRORS = [SystemExit, KeyboardInterrupt, GeneratorExit, asyncio.CancelledError, MemoryError, Unprintable]


@pytest.mark.parametrize("error", ERRORS)
@pytest.mark.parametrize("way", ["sync", "async"])
def test_whatever_a_shadow_raises_it_has_one_fate_and_the_next_shadow_runs(ld, connect, error, way):
    raising = [error]

    def handler(request):
        if request.is_shadow and raising:
            raise raising.pop()
        return "Hi"

    async def async_handler(request):
        return handler(request)

    async def on_the_callers_loop():
        options = {"handlers": {"*": async_handler}, "max_shadows": 1}
        async with ldai.AsyncClient(sdk_key=SDK_KEY, ld_options=ld.options, **options) as client:
            return client, [(await client.config(KEY, USER).invoke("Hi")).output for _ in range(2)]

    if way == "async":
        client, answers = asyncio.run(on_the_callers_loop())
    else:
        client = connect(handler, max_shadows=1)
        answers = [serve(client), serve(client)]
        assert client.flush()
    assert answers == ["Hi", "Hi"]
    assert fates(client) in ({"failed": 1, "completed": 1}, {"cancelled": 1, "completed": 1})
    assert list(map(len, successes(ld))) == [2, 1]


@pytest.mark.parametrize(("candidate", "fate"), [("hangs", "timed_out"), ("cuts", "failed"), ("babbles", "failed")])
def test_a_candidates_provider_that_misbehaves_costs_only_its_shadows(ld, model, connect, db, candidate, fate):
    ld.put(KEY, shadowed(candidate))
    client = connect(None, store=db, shadow_timeout_ms=300 if candidate == "hangs" else 30_000)
    assert serve(client) == "gpt-4o"
    assert [*client.config(KEY, USER).stream("Hi")][-1].result.output == "gpt-4o"
    assert client.flush(30)
    assert stored(db) == {"primary completed": 2, f"shadow {fate}": 2}
    # The SDK's own timeout gives the thread back, although the provider never answers.
    until(lambda: client.stats().stuck == 0)


@pytest.mark.parametrize("primary", ["cuts", "babbles"])
def test_a_served_stream_that_breaks_raises_and_its_shadow_still_runs(ld, model, connect, db, primary):
    ld.put(KEY, shadowed(primary=primary))
    client = connect(None, store=db)
    with pytest.raises(Exception, match=r"(?i)connection|json|peer closed|malformed"):
        list(client.config(KEY, USER).stream("Hi"))
    assert client.flush(30)
    assert stored(db) == {"primary failed": 1, "shadow completed": 1}
    assert len(ld.tracked("$ld:ai:generation:error")) == 1


def test_a_shadow_that_fails_after_a_billed_call_keeps_its_tokens_and_cost(ld, connect, db):
    ld.put(KEY, shadowed(outputFormat={"type": "object"}))
    client = connect(lambda r: ldai.Response("prose" if r.is_shadow else "{}", ldai.Usage(1000, 10)), store=db)
    serve(client)
    client.flush()
    with Store(db) as store:
        ((_, shadow),) = store.shadow_pairs()
    assert (shadow.status, shadow.usage.total) == ("failed", 1010)
    assert shadow.steps[0].cost > 0
