from types import SimpleNamespace

import pytest

import ldai
from ldai.shadows import backoff, budget
from tests.support.faces import USER, fates
from tests.support.flagfiles import eventually

COSTLY = ldai.Response("Fine", ldai.Usage(input=1_000_000, output=0))


class RateLimit(Exception):
    status_code = 429

    def __init__(self, **headers):
        self.response = SimpleNamespace(headers=headers)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=10_000.0)
    for module in (backoff, budget):
        monkeypatch.setattr(module, "monotonic", lambda: clock.now)
    return clock


def next_fate(sandbox, client, key="bot"):
    before = client.stats().shadows
    client.config(key, USER).invoke("Hi")
    sandbox.wait()
    (fate,) = [fate for fate, count in client.stats().shadows.items() if count != before[fate]]
    return fate


def test_a_429_pauses_that_providers_shadows_for_longer_each_time(sandbox, clock):
    sandbox.serve("bot", shadows={"small": {}})
    sandbox.serve("other", shadows={"claude": {"provider": "Anthropic"}})
    sandbox.script.answer("small", RateLimit(), RateLimit(), "Fine")
    client, seen = sandbox.client(), []
    for seconds in (0, 4, 2, 9, 2, 0):
        clock.now += seconds
        seen.append(next_fate(sandbox, client))
        assert next_fate(sandbox, client, "other") == "completed"
    assert seen == ["failed", "paused", "failed", "paused", "completed", "completed"]


def test_a_primarys_429_pauses_shadows_for_as_long_as_it_asks(sandbox, clock, caplog):
    sandbox.script.answer("served", RateLimit(**{"retry-after": "60"}), "Fine")
    client = sandbox.client()
    with pytest.raises(RateLimit):
        client.config("bot", USER).invoke("Hi")
    assert caplog.messages == []
    sandbox.serve("bot", shadows={"small": {}})
    clock.now += 59
    assert next_fate(sandbox, client) == next_fate(sandbox, client) == "paused"
    assert caplog.messages == ['Shadows on "OpenAI" pause for 60 s, since it answered 429.']
    assert sandbox.events(shadow=True) == []
    clock.now += 2
    assert next_fate(sandbox, client) == "completed"


def test_only_an_unbroken_run_of_failures_pauses(sandbox, clock):
    sandbox.serve("bot", shadows={"small": {}})
    sandbox.script.answer("small", *[OSError()] * 19, "Fine", OSError())
    client = sandbox.client()
    seen = [next_fate(sandbox, client) for _ in range(41)]
    assert seen == [*["failed"] * 19, "completed", *["failed"] * 20, "paused"]


def test_answers_that_miss_their_schema_do_not_pause_the_provider(sandbox):
    sandbox.serve("bot", shadows={"small": {"outputFormat": {"type": "object"}}})
    client = sandbox.client()
    assert {next_fate(sandbox, client) for _ in range(25)} == {"failed"}


def test_the_cap_holds_for_an_hour_and_counts_failed_runs(sandbox, clock):
    sandbox.serve("bot", shadows={"small": {"model": "gpt-4o-mini", "outputFormat": {"type": "object"}}})
    sandbox.script.answer("small", COSTLY)
    client = sandbox.client(max_shadow_cost_per_hour=0.25)
    assert [next_fate(sandbox, client) for _ in range(3)] == ["failed", "failed", "over_budget"]
    clock.now += 3590
    assert next_fate(sandbox, client) == "over_budget"
    clock.now += 20
    assert next_fate(sandbox, client) == "failed"


def test_shadows_in_flight_count_toward_the_cap(sandbox, release):
    sandbox.serve("bot", shadows={"small": {"model": "mine"}})
    sandbox.script.answer("small", COSTLY, lambda _: release.wait() and COSTLY)
    client = sandbox.client(max_shadow_cost_per_hour=3, prices={"mine": [0.000001, 0]})
    next_fate(sandbox, client)
    for _ in range(10):
        client.config("bot", USER).invoke("Hi")
    eventually(lambda: client.stats().shadows["over_budget"] == 8)
    release.set()
    sandbox.wait()
    assert fates(client) == {"completed": 3, "over_budget": 8}


def test_an_unpriced_model_cannot_slip_under_the_cap(sandbox, caplog):
    sandbox.serve("bot", shadows={"small": {"model": "unheard-of"}})
    assert next_fate(sandbox, sandbox.client(max_shadow_cost_per_hour=100)) == "over_budget"
    assert "prices=" in caplog.text
