import json

import pytest
from hypothesis import given, strategies as st

import ldai
from ldai.core.shadow import bucket
from ldai.testing import Sandbox
from tests.support.faces import USER, fates
from tests.support.flagfiles import eventually
from tests.support.launchdarkly import FUTURE, ai_flag, ai_variation


def load(sandbox, *entries, **candidates):
    variations = {"large": ai_variation(), "small": ai_variation("mini"), **candidates}
    flag = ai_flag("bot", variations, shadows=entries)
    sandbox.load({"flags": {"bot": flag}})
    return flag


def sampled(client, context=USER):
    tasks = client.config("bot", context, skip_shadows=True).invoke("Hi").shadow_tasks
    return [task["shadow"]["shadow_request_id"] for task in tasks]


def test_buckets_match_the_vectors(sandbox, shared):
    client = sandbox.client()
    for case in json.loads((shared / "vectors/buckets.json").read_text())["cases"]:
        name, place = case["shadow_id"], case["bucket"]
        assert bucket(name, case["fully_qualified_key"]) == place
        for rate, taken in ((place, []), (place + 1e-9, [name])):
            load(sandbox, {"id": name, "variationKey": "small", "samplingRate": rate})
            assert sampled(client, case["context"]) == taken


def test_sampling_is_sticky_and_takes_its_share(sandbox):
    load(sandbox, {"variationKey": "small", "samplingRate": 0.2})
    client = sandbox.client()
    first, second = ([n for n in range(2000) if sampled(client, {"kind": "user", "key": f"u{n}"})] for _ in range(2))
    assert first == second
    assert 340 < len(first) < 460


def test_the_slot_is_the_matched_rules_or_the_fallthroughs(sandbox):
    flag = load(sandbox, "small")
    entry = {"id": "for-pro", "variationKey": "small", "samplingRate": 1, "endsAt": FUTURE}
    flag["variations"][0]["shadowConfiguration"]["shadows"]["pro"] = [entry]
    flag["targets"] = [{"variation": 0, "values": ["vip"]}]
    flag["rules"] = [
        {"id": name, "variation": 0, "clauses": [{"attribute": "plan", "op": "in", "values": [plan]}]}
        for name, plan in (("pro", "pro"), ("free", "free"), (None, "nameless"))
    ]
    sandbox.load({"flags": {"bot": flag}})
    client = sandbox.client()
    picked = [sampled(client, {**USER, "plan": plan}) for plan in ("pro", "other", "free", "nameless")]
    assert picked == [["for-pro"], ["s1"], [], []]
    assert sampled(client, {"kind": "user", "key": "vip"}) == []


def test_each_unusable_entry_is_skipped_and_counted_and_the_next_still_runs(sandbox, caplog):
    load(
        sandbox,
        {"variationKey": "small", "samplingRate": True},
        {"variationKey": "small", "endsAt": 1},
        *("absent", "off", "broken", "foreign", "small"),
        off=ai_variation(_ldMeta={"enabled": False}),
        broken={"model": {"name": "m"}},
        foreign=ai_variation(provider={"name": "Acme"}),
    )
    client = sandbox.client(handlers={"openai": sandbox.script})
    for _ in range(2):
        client.config("bot", USER).invoke("Hi")
    sandbox.wait()
    reasons = ("malformed", "expired", "missing", "disabled", "invalid", "no_handler")
    assert (client.stats().skipped, fates(client)) == (dict.fromkeys(reasons, 2), {"completed": 2})
    assert caplog.text.count("is skipped") == 5


def test_an_entry_that_is_listed_twice_runs_once(sandbox):
    load(sandbox, *[{"id": "same", "variationKey": "small"}] * 2)
    assert sampled(sandbox.client()) == ["same"]


_NAMES = st.sampled_from(["shadows", "variations", "fallthrough", "id", "variationKey", "samplingRate", "endsAt"])
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | _NAMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_NAMES, inner),
)
_ENTRY = {"id": "s", "variationKey": "id", "samplingRate": 1, "endsAt": FUTURE}


@given(_JSON | st.builds(lambda a, b: {"shadows": {"fallthrough": [a, _ENTRY]}, "variations": {"id": b}}, _JSON, _JSON))
def test_no_shadow_configuration_breaks_the_served_request(configuration):
    with Sandbox() as sandbox:
        served = ai_variation(_ldMeta={"enabled": True}, shadowConfiguration=configuration)
        sandbox.load({"flagValues": {"bot": served}})
        assert sandbox.client().config("bot", USER).invoke("Hi").output == "An answer from gpt-4o."


def test_a_client_that_gives_no_reason_still_serves(sandbox, monkeypatch):
    load(sandbox, "small")
    detail = sandbox.ld_client.variation_detail
    monkeypatch.setattr(sandbox.ld_client, "variation_detail", lambda *a: type(d := detail(*a))(d.value, 0, None))
    assert sampled(sandbox.client()) == []


@pytest.mark.parametrize("tracked", [False, True])
def test_local_shadows_lie_over_any_source_reload_and_are_tracked_on_request(sandbox, tmp_path, tracked):
    text = "shadows:\n  bot:\n    - {variation: cold, id: first, rate: 1, changes: {parameters: {temperature: 0}}}\n"
    (path := tmp_path / "shadows.yaml").write_text(text)
    sandbox.serve("bot", parameters={"temperature": 1, "seed": 7})
    client = sandbox.client(shadows=path, track_local_shadows=tracked)
    client.config("bot", USER).invoke("Hi")
    assert bool(sandbox.events(shadow=True)) == tracked
    (shadow,) = [request for request in sandbox.script.requests if request.is_shadow]
    assert (shadow.model, shadow.parameters) == ("gpt-4o", {"temperature": 0, "seed": 7})
    path.write_text(text.replace("first", "second"))
    eventually(lambda: sampled(client) == ["second"])


def test_a_missing_shadows_file_is_refused_at_once(sandbox, tmp_path):
    with pytest.raises(ldai.InputError, match="absent.yaml"):
        sandbox.client(shadows=tmp_path / "absent.yaml")
