import json
import time

import pytest

import ldai
from ldai.core.run import FATES
from ldai.rules.invariants import Invariant, replace_learned
from ldai.store.database import Store
from tests.support import stored_runs

TOOLS = {name: {"parameters": {"type": "object"}} for name in ("lookup", "search")}


@pytest.fixture
def db(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture
def serve(db, tmp_path):
    """Serves requests from distinct users through a real client, with shadows at 100%."""

    def run(handler, count, shadows=("small",), large=None, small=None, tools=None, start=0, **options):
        usual = {"provider": "openai", "instructions": "Help.", **({"tools": tools} if tools else {})}
        variations = {
            "large": {**usual, "model": "gpt-4o", **(large or {})},
            "small": {**usual, "model": "gpt-4o-mini", **(small or {})},
        }
        entries = [{"variation": name, "rate": 1, "id": f"try-{name}"} for name in shadows]
        config = {"serve": "large", "variations": variations, "shadows": entries}
        (flags := tmp_path / "flags.json").write_text(json.dumps({"configs": {"bot": config}}))
        functions = dict.fromkeys(TOOLS, lambda **_: "shipped")
        with ldai.Client(flags=flags, handlers={"*": handler}, tools=functions, store=db) as client:
            for n in range(start, start + count):
                try:
                    client.config("bot", {"kind": "user", "key": f"u{n}"}, **options).invoke(f"Where is order {n}?")
                except TimeoutError:
                    continue
            # On a loaded machine, the usual deadline would cancel the last shadows.
            client.shutdown(timeout=120)

    return run


def report(db, *args, **options):
    # Handlers that answer at once have latencies that are all noise.
    return ldai.report(db, *args, **{"semantic": "lexical", "unguard": ["latency"], **options})


def same(request):
    return ldai.Response(f"Soon: {request.messages[-1].text}", ldai.Usage(100, 10))


def agent(request):
    if request.tools and request.messages[-1].role == "user" and request.messages[-1].text[-2] in "02468":
        return ldai.Response("", ldai.Usage(100, 5), [ldai.ToolCall("lookup", {"id": 1})])
    return same(request)


def test_live_shadows_with_equal_answers_and_a_cheaper_model_are_promoted(serve, db):
    serve(same, 450)
    [found] = report(db, "bot")
    assert (found.verdict, found.pairs, found.units, found.unit, found.live) == ("promote", 450, 450, "context", True)
    assert (found.config, found.shadow_id, found.baseline, found.candidate) == ("bot", "try-small", "large", "small")
    assert found.axes["cost"].estimate == pytest.approx(-0.94)


def test_a_live_shadow_that_fails_is_rejected_and_one_that_answers_where_the_primary_fails_gains(serve, db):
    def flaky(failing):
        def handler(request):
            if request.is_shadow == failing:
                raise TimeoutError("upstream")
            return same(request)

        return handler

    serve(flaky(True), 5)
    serve(flaky(False), 5, small={"instructions": "Try again."})
    newer, older = report(db)
    assert (older.verdict, older.missing, older.axes["errors"].estimate) == ("reject", {"failed": 5}, 1)
    assert (newer.pairs, newer.axes["errors"].estimate) == (5, -1)


def test_editing_either_variation_starts_a_new_comparison(serve, db):
    serve(same, 2)
    serve(same, 3, small={"instructions": "Be brief."})
    serve(same, 4, small={"instructions": "Be brief."}, large={"parameters": {"temperature": 0}})
    serve(same, 1, small={"instructions": "Be brief.", "version": 9}, large={"parameters": {"temperature": 0}})
    assert [(found.pairs, found.superseded) for found in report(db)] == [(5, False), (3, True), (2, True)]


def test_a_live_answer_off_the_schema_counts_on_conformance(serve, db):
    schema = {"outputFormat": {"type": "object", "required": ["eta"]}}
    serve(lambda request: '{"when": 1}' if request.is_shadow else '{"eta": 1}', 5, large=schema, small=schema)
    [found] = report(db)
    assert (found.verdict, found.axes["conformance"].estimate, found.axes["errors"].estimate) == ("reject", 1, 0)


def test_secrets_that_redact_alike_are_not_equal_answers(serve, db):
    serve(lambda request: f"Write to {request.variation_key}@example.com today.", 3)
    [found] = report(db)
    assert found.ranked[0].baseline.text == found.ranked[0].candidate.text
    assert "The outputs differ in 3 of 3." in found.facts


def test_a_shadow_without_its_tools_is_never_promoted(serve, db):
    serve(agent, 40, tools=TOOLS)
    [found] = report(db, scores=lambda run: 1, margins=dict.fromkeys(("errors", "safety", "score"), 0.9))
    assert (found.verdict, found.pairs, found.missing) == ("wait", 20, {"tools_stripped": 20})
    assert 'shadow_tools="replay"' in found.reason
    assert found.axes["cost"].status == found.axes["trajectory"].status == "not_measured"


def test_a_shadow_never_gets_the_tools_that_the_provider_runs(serve, db):
    serve(same, 3, large={"parameters": {"tools": [{"type": "web_search"}]}}, shadow_tools="replay")
    [found] = report(db)
    assert "tools were stripped" in found.reason


def test_a_candidate_that_would_be_served_with_tools_is_not_promoted_on_runs_without_them(serve, db):
    serve(same, 20, small={"tools": TOOLS})
    [found] = report(db, scores=lambda run: 1, margins=dict.fromkeys(("errors", "safety", "score"), 0.9))
    assert (found.verdict, found.pairs, found.axes["cost"].status) == ("wait", 20, "not_measured")


def test_a_shadow_with_replayed_tools_is_compared_up_to_where_it_diverges(serve, db):
    def strays(request):
        if request.is_shadow and request.messages[-1].text.endswith(" 0?"):
            return ldai.Response("", ldai.Usage(100, 5), [ldai.ToolCall("search", {})])
        return agent(request)

    serve(strays, 10, tools=TOOLS, shadow_tools="replay")
    [found] = report(db)
    assert (found.pairs, found.missing, found.fates["diverged"]) == (10, {}, 1)
    assert (found.axes["trajectory"].estimate, found.axes["cost"].estimate) == pytest.approx((0.2, -0.94))
    assert found.ranked[0].divergence.detail == "The candidate calls search where the baseline calls lookup."


def test_a_shadow_of_the_served_variation_is_the_noise_floor(serve, db):
    def noisy(request):
        return "lorem ipsum" if request.is_shadow else same(request)

    serve(noisy, 10, shadows=("small", "large"))
    control, candidate = sorted(report(db), key=lambda found: found.candidate)
    assert (control.is_control, control.verdict, control.axes["semantic"].estimate) == (True, "wait", 1)
    assert "A/A control" in control.reason
    assert (candidate.is_control, candidate.axes["semantic"].estimate) == (False, 0)
    assert report(db, shadow="try-small")[0].axes == candidate.axes


def test_a_variation_of_another_name_is_no_control(serve, db):
    serve(lambda request: "lorem" if request.is_shadow else same(request), 5, small={"model": "gpt-4o"})
    [found] = report(db)
    assert (found.is_control, found.verdict) == (False, "reject")


def test_a_reports_judgements_are_cached_in_its_store(serve, db):
    serve(lambda request: f"Answer of {len(request.model)} words: {request.messages[-1].text}", 3)
    calls = []
    for _ in range(2):
        [found] = report(db, judge="gpt-4o", handlers={"*": lambda request: calls.append(request) or "tie"})
    assert (found.axes["judge"].pairs, len(calls)) == (3, 6)


def test_a_shadow_is_checked_against_the_invariants_of_its_primary(serve, db):
    def sorry_in(digits):
        return lambda r: f"Sorry. {same(r).text}" if r.is_shadow and r.messages[-1].text[-2] in digits else same(r)

    serve(sorry_in("0"), 20)
    serve(sorry_in("0123456789"), 20, small={"instructions": "Apologise."})
    rule = Invariant("no-sorry", "content", "", "forbidden_text", {"text": "Sorry"}, "error", 50, 50, 1, 1, 0)
    with Store(db) as store:
        replace_learned(store, "bot", 50, [rule])
    always, seldom = report(db)
    assert [(found.verdict, found.violations[0].count) for found in (always, seldom)] == [("reject", 20), ("wait", 2)]
    assert always.violations[0].learned


def stored(db, statuses, *, primary=None, at=None):
    runs = []
    for n, status in enumerate(statuses):
        fields = {"context": stored_runs.user(f"u{n}"), "shadows": (stored_runs.shadow(),), **(primary or {})}
        runs.append(served := stored_runs.served(at=at and at(n), **fields))
        runs += [stored_runs.finished(served, status=status)] if status else []
    with Store(db) as store:
        store.write(runs)


def test_every_sampled_shadow_has_one_fate_and_is_compared_or_missing(db):
    stored(db, [*(fate for fate in FATES if fate != "lost"), None])
    stored(db, [None], at=lambda n: time.time() - 86_400)
    [found] = report(db)
    assert found.fates == dict.fromkeys([*FATES, "pending"], 1)
    assert found.sampled == found.pairs + sum(found.missing.values()) == 10
    assert (found.pairs, found.axes["errors"].pairs, found.axes["errors"].estimate) == (2, 4, 0.5)


def test_an_abandoned_primary_is_missing(db):
    stored(db, ["completed"], primary={"status": "abandoned"})
    [found] = report(db)
    assert (found.verdict, found.missing) == ("wait", {"baseline_abandoned": 1})


def test_a_primary_slower_than_the_shadows_timeout_counts_as_timed_out(db):
    stored(db, ["timed_out"] * 5, primary={"shadows": (stored_runs.shadow(timeout_ms=100),)})
    [found] = report(db)
    assert (found.verdict, found.axes["errors"].estimate, found.axes["errors"].baseline) == ("wait", 0, 1)


def test_a_slow_shadow_is_told_how_to_rule_out_a_busy_process(db):
    primaries = [
        stored_runs.served(context=stored_runs.user(f"u{n}"), shadows=(stored_runs.shadow(),)) for n in range(30)
    ]
    with Store(db) as store:
        store.write(primaries)
        store.write(stored_runs.finished(run, steps=(run.steps[0]._replace(duration_ms=9_000),)) for run in primaries)
    [found] = report(db, unguard=[])
    assert found.verdict == "reject"
    assert "also shadow the served variation" in found.advice[-1]


def test_the_monthly_saving_follows_all_served_traffic(db):
    start = time.time() - 86_400
    stored(db, ["completed"] * 21, at=lambda n: start + 3_600 * n)
    with Store(db) as store:
        store.write(stored_runs.served(at=start + 3_600 * n + 1_800) for n in range(20))
    assert report(db)[0].saving.monthly_requests == pytest.approx(2 * 24 * 30, rel=0.05)


def test_a_mistyped_config_or_shadow_is_bad_input(db):
    stored(db, ["completed"])
    with pytest.raises(ldai.InputError, match=r'no runs of "suport" \(found: support\)'):
        report(db, "suport")
    with pytest.raises(ldai.InputError, match=r'no shadow or candidate "s2" \(found: s1 and small\)'):
        report(db, shadow="s2")
