import sqlite3
import stat
import time
from contextlib import closing

import pytest

from ldai.core.errors import InputError, StoreError
from ldai.core.messages import Tool, Usage
from ldai.core.prices import Prices
from ldai.core.run import Score
from ldai.store import schema
from ldai.store.database import Store
from tests.support.stored_runs import LARGE, agent, everything, finished, served, shadow, user, variation

KEY = "sk-" + "Ab3dE6gH" * 4


def fates(store):
    return [run.status for _, run in store.shadow_pairs()]


def test_a_run_comes_back_priced_and_fingerprinted_and_renders_again(store):
    run = agent()
    assert store.write([run]) == 1
    [stored] = store.runs()
    assert [step._replace(cost=None) for step in stored.model_steps] == run.model_steps
    assert stored.tool_steps == run.tool_steps
    assert [step.cost for step in stored.model_steps] == pytest.approx([0.0035] * 3)
    assert stored.variation.render(stored.input) == run.steps[0].request.messages
    assert (stored.variation.fingerprint, stored.context) == (LARGE.fingerprint, None)
    assert all(stored.fingerprints)


def test_runs_are_filtered_and_paged_in_order(store):
    runs = [served(at=1000 + number // 300) for number in range(600)]
    other = served(at=5000, using=variation(config="other"), status="failed", kind="recorded")
    store.write([other, *runs])
    assert [run.id for run in store.runs(task_type="support")] == [run.id for run in runs]
    assert [run.id for run in store.runs(newest_first=True, limit=300)] == [
        other.id,
        *(run.id for run in runs[:300:-1]),
    ]
    for wanted in ({"status": "failed"}, {"kind": ["recorded", "replay"]}, {"since": 2000}):
        assert [run.id for run in store.runs(**wanted)] == [other.id]
    assert list(store.runs(task_type="' OR 1=1 --")) == list(store.runs(limit=0)) == []
    assert store.task_types() == ["other", "support"]


def test_any_unique_start_of_an_id_finds_the_run(store):
    store.write([served(id=name) for name in ("abc", "abc1", "abd2")])
    assert [store.get(prefix).id for prefix in ("abc", "abd", "ABD")] == ["abc", "abd2", "abd2"]
    with pytest.raises(InputError, match="Several runs .* abc, abc1, abd2"):
        store.get("ab")
    with pytest.raises(InputError, match="no run whose id"):
        store.get("a%")


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_a_pending_row_never_replaces_a_finished_one(store, order, together):
    primary = served(shadows=(shadow(),))
    items = [primary, finished(primary)][::order]
    for batch in [items] if together else [[item] for item in items]:
        store.write(batch)
    [(first, second)] = store.shadow_pairs("support")
    assert (first.id, second.status, second.output) == (primary.id, "completed", "Soon.")
    assert second.shadow.primary_fingerprint == first.variation.fingerprint


def test_a_pending_shadow_is_lost_once_overdue_and_a_late_result_corrects_that(store):
    overdue, queued = (served(at=time.time() - age, shadows=(shadow(),)) for age in (100, 60))
    store.write([overdue, queued])
    assert fates(store) == ["lost", "pending"]
    for status, primary in (("lost", overdue), ("pending", queued)):
        assert [run.parent_id for run in store.runs(status=status)] == [primary.id]
    store.write([queued.shadow_run(queued.shadows[0], "dropped"), finished(overdue)])
    assert fates(store) == ["completed", "dropped"]


def test_a_task_delivered_twice_is_stored_and_charged_once(store):
    primary = served(shadows=(shadow(),))
    store.write([primary, finished(primary, "First.")])
    assert store.write([finished(primary, "Second."), primary, primary.shadow_run(primary.shadows[0], "lost")]) == 0
    assert [run.output for run in store.children(primary.id)] == ["First."]
    assert [(row.share, row.calls) for row in store.spend()] == [("served", 1), ("shadow", 1)]


def test_texts_that_redact_alike_stay_different(store):
    store.write(
        [served(mail, mail, context=user(mail), conversation_id=mail) for mail in ("a@x.org", "b@x.org", "a@x.org")]
    )
    a, b, again = store.runs()
    assert a.output == b.output == "[REDACTED:email]"
    assert (a.fingerprints, a.conversation_id) == (again.fingerprints, again.conversation_id)
    assert not {*a.fingerprints, a.conversation_id} & {*b.fingerprints, b.conversation_id} - {""}
    assert "@x.org" not in everything(store)


def test_each_store_has_its_own_hash_key(tmp_path):
    run, stores = served(), [Store(tmp_path / name) for name in "ab"]
    for each in stores:
        each.write([run])
    assert len({each.get(run.id).fingerprints.context for each in stores}) == 2


def test_no_key_private_value_or_context_key_reaches_a_row(store):
    context = user("customer-77", name="Zed Quill", _meta={"privateAttributes": ["name"]})
    using = variation(prompt=f"{KEY} for {{{{ldctx.name}}}}")
    run = served(KEY, "Hello Zed Quill", using=using, context=context, shadows=(shadow(),), conversation_id="chat-88")
    store.write([run, finished(run, "zed quill"), Score(run.id, "judge", "tone", 1, f"It greets Zed Quill, {KEY}")])
    text = everything(store)
    assert "[REDACTED:private]" in text
    assert not [secret for secret in (KEY, "Quill", "quill", "customer-77", "chat-88") if secret in text]


def test_a_judge_without_a_context_loses_the_private_values_of_the_run_that_it_scores(store):
    run = served("I am Zed Quill", private=("Zed Quill",))
    store.write([run])
    store.write([served("Zed Quill said", kind="judge", parent_id=run.id)])
    assert "Quill" not in everything(store)


def test_a_run_that_is_not_captured_keeps_only_fingerprints_of_its_prompts(store):
    run = agent(result="tool-text")._replace(captured=False, error="bad: Where is it?", error_type="BadRequestError")
    request = run.steps[0].request._replace(tools=(Tool("f", "tool-text"),), parameters={"user": "Ada", "n": 1})
    store.write([run._replace(steps=(run.steps[0]._replace(request=request), *run.steps[1:]))])
    [stored] = store.runs()
    assert not [text for text in ("Where is it", "You help", "Ada", "tool-text") if text in everything(store)]
    assert (stored.output, stored.captured, stored.error, all(stored.fingerprints)) == (
        "Done.",
        False,
        "BadRequestError",
        True,
    )


def test_a_variation_and_its_fixed_prompt_are_stored_once(store):
    for _ in range(2):
        store.write([served(using=variation(prompt="A long fixed prompt.")) for _ in range(5)])
    assert store.database.rows("SELECT count(*) FROM ldai_variations")[0][0] == 1
    assert not any("fixed prompt" in body for (body,) in store.database.rows("SELECT body FROM ldai_runs"))
    assert {run.steps[0].request.messages[0].content for run in store.runs()} == {"A long fixed prompt."}


def test_nul_its_escape_and_a_lone_surrogate_come_back_unchanged(store):
    texts = ["a\0b", r"a\u0000b", "\ud83d", *"1234567"]
    runs = [served(text, text, using=variation(text, text, config=text * 2000)) for text in texts]
    store.write([*runs, *(Score(run.id, "feedback", run.output, 1, run.output) for run in runs)])
    assert [(run.output, run.task_type) for run in store.runs()] == [(text, text * 2000) for text in texts]
    assert [run.output for run in store.runs(task_type="a\0b" * 2000)] == ["a\0b"]
    assert {score.reasoning for score in store.scores()} == set(texts)


def test_the_newest_score_of_a_name_is_kept(store):
    store.write([Score(f"r{number}", "judge", "quality", 0.5) for number in range(300)])
    store.write([Score("r1", "feedback", "user", 1), Score("r1", "judge", "quality", 0.9, "Better.", 5.0)])
    assert len(list(store.scores())) == 301
    assert list(store.scores("r1", source="judge")) == [Score("r1", "judge", "quality", 0.9, "Better.", 5.0)]


def test_documents_are_a_mapping_for_each_namespace(store):
    first, second = store.documents("first"), store.documents("second")
    assert first.get("a") is None
    first.update(a={"n": 1}, b=None)
    first["a"] = ["\0"]
    assert (dict(first), len(second)) == ({"a": ["\0"], "b": None}, 0)
    del first["a"]
    assert list(first) == ["b"]


def test_spend_is_exact_to_the_minute_and_unknown_is_not_zero(store):
    store.write([served(at=at) for at in (3599, 3660, 7199, 7200, 99_999)])
    assert [store.spend(since)[0].calls for since in (0, 3600, 3700, 3720, 7200, 7260)] == [5, 4, 4, 3, 2, 1]
    store.write([served(using=variation("own", "acme"), usage=Usage(10, 1, 4)), served(usage=None)])
    assert [(row.name, row.cost, row.unpriced, row.unmetered) for row in store.spend(10**6)] == [
        ("acme", None, 1, 0),
        ("gpt-4o", None, 0, 1),
    ]
    own = Prices({"acme": {"input": 1e-3, "output": 2e-3, "cached_input": 1e-4}})
    assert store.spend(10**6, "config", own)[0][::4] == ("support/own", pytest.approx(0.0084))


def test_only_the_owner_can_read_the_file(tmp_path):
    with Store() as store:
        store.write([served()])
        files = list((folder := type(tmp_path)(store.name).parent).iterdir())
        assert (folder.name, stat.S_IMODE(folder.stat().st_mode)) == (".ldai", 0o700)
        assert {path.name: stat.S_IMODE(path.stat().st_mode) for path in files} == dict.fromkeys(
            ("ldai.db", "ldai.db-wal", "ldai.db-shm"), 0o600
        )


def test_reading_makes_no_store_and_says_how_to_get_one(tmp_path):
    assert list(Store().runs()) == list(Store().shadow_pairs()) == Store().task_types() == []
    with pytest.raises(StoreError, match=r"no store at .*typo.db yet.*store=True"):
        Store(tmp_path / "typo.db").runs()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "damage", ["DELETE FROM ldai_store", "DELETE FROM ldai_variations", "UPDATE ldai_runs SET body = '[1'"]
)
def test_damaged_rows_give_a_clear_error(tmp_path, cli, damage):
    with Store(tmp_path / "runs.db") as store:
        store.write([served()])
        store.database.rows(damage)
    code, _, err = cli("traces", "--db", store.name)
    assert (code, store.name in err, "is damaged" in err) == (2, True, True)


def test_a_batch_takes_a_few_statements_however_many_runs_it_has(store, monkeypatch):
    store.write([])
    with store.database.transaction() as db:
        statements, run = [], db.run
        monkeypatch.setattr(db, "run", lambda *args: statements.append(args) or run(*args))
    assert store.write([served(shadows=(shadow(), shadow(name="s2")), tags={"a": "b"}) for _ in range(400)]) == 1200
    assert 0 < len(statements) < 10


def test_an_older_schema_is_upgraded_and_a_newer_one_refused(store, target, monkeypatch):
    store.write([served()])
    with monkeypatch.context() as newer, Store(target) as upgraded:
        newer.setattr(schema, "UPGRADES", [lambda db: db.run("ALTER TABLE ldai_runs ADD note TEXT")])
        assert len(list(upgraded.runs())) == len(upgraded.database.rows("SELECT note FROM ldai_runs")) == 1
    with pytest.raises(StoreError, match="made by a newer ldai"):
        Store(target).runs()


@pytest.mark.parametrize(
    "command",
    [
        "traces",
        "traces --status lost",
        "traces --tag no=such",
        "traces --tag env=dev",
        "traces --trace t",
        "inspect r",
        "cost",
        "prune --older-than 9d",
    ],
)
def test_looking_does_the_same_work_on_a_store_of_any_size(tmp_path, cli, monkeypatch, command):
    steps, connect, now = [], sqlite3.connect, time.time()

    def counting(*args, **options):
        file = connect(*args, **options)
        file.set_progress_handler(lambda: steps.append(1), 20)
        return file

    work = []
    for size in (30, 600):
        with closing(Store(tmp_path / f"{size}.db")) as store:
            older = (served(at=now - 9999 - n / 99, shadows=(shadow(),), tags={"env": "dev"}) for n in range(size))
            store.write([served(id="r", trace_id="t"), *older])
        with monkeypatch.context() as patch:
            patch.setattr(sqlite3, "connect", counting)
            assert cli(*command.split(), "--db", store.name).code == 0
        work.append(len(steps) - sum(work))
    assert 0 < work[1] <= 1.5 * work[0]
