import time
from pathlib import Path

import pytest

from ldai.core.context import Context
from ldai.core.messages import Request
from ldai.core.run import ModelStep, Run, Score
from ldai.store.database import Store
from ldai.store.families import Filter, recent
from ldai.store.retention import Deleted, compact, forget, prune
from tests.support.stored_runs import everything, finished, served, shadow, user, variation


def family(text, **fields):
    """A primary, its shadow, a judge of that shadow and a replay, with two scores."""
    primary = served(text, text, shadows=(shadow(),), **fields)
    candidate = finished(primary, text)
    judge = served(text, kind="judge", parent_id=candidate.id, context=user("judge"))
    replay = served(text, kind="replay", parent_id=primary.id, context=user("replay"))
    scores = [Score(primary.id, "feedback", "user", 1), Score(candidate.id, "judge", "quality", 1, text)]
    return [primary, candidate, judge, replay, *scores]


def test_forget_removes_all_that_came_of_one_context_and_nothing_else(store):
    both = Context("org:o1:user:ada", {"kind": "multi", "user": {"key": "ada"}, "org": {"key": "o1"}})
    namesake = Context("org:ada", {"kind": "org", "key": "ada"})
    store.write(
        [*family("gone", context=user("ada")), *family("gone", context=both), *family("kept", context=namesake)]
    )
    store.documents("judge-cache")["a"], store.documents("invariants")["a"] = "gone", "kept"
    assert forget(store, "ada", dry_run=True) == forget(store, "ada") == Deleted(runs=8, scores=4)
    assert "gone" not in everything(store)
    assert (len(list(store.runs())), len(list(store.scores())), len(store.documents("invariants"))) == (4, 2, 1)
    assert sum(row.calls for row in store.spend()) == 4
    assert (forget(store, "ada"), forget(store, "ada", "org")) == (Deleted(), Deleted(4, 2))


def test_forget_removes_one_conversation(store):
    store.write([served(conversation_id="c1"), served(conversation_id="c2")])
    assert forget(store, None, conversation="c1") == Deleted(runs=1)
    assert len(list(store.runs())) == 1


def test_what_is_forgotten_is_gone_from_the_files_while_a_writer_has_them_open(tmp_path):
    with Store(tmp_path / "runs.db") as writer, Store(writer.name) as store:
        writer.write([*family("unusual words " * 900, context=user("ada")), served()])
        forget(store, "ada")
        assert not [path for path in tmp_path.iterdir() if b"unusual" in path.read_bytes()]


def test_prune_removes_old_runs_with_their_spend_scores_and_variations(store):
    old = family("gone", at=1000, using=variation(prompt="gone"))
    store.write([*old, *(served(at=2000) for _ in range(300)), Score("no-run", "outside", "gone", 1, "", 5), served()])
    assert prune(store, time.time() - 60, dry_run=True) == prune(store, time.time() - 60) == Deleted(304, 2)
    assert "gone" not in everything(store)
    assert [run.variation.key for run in store.runs()] == ["large"]
    assert [(row.calls, round(row.cost, 9)) for row in store.spend()] == [(1, 0.0035)]


def test_tags_are_found_across_pages_and_go_with_their_runs(store):
    def found(**tags):
        return [each.run.started_at for each in recent(store, Filter(tags=tags), 1000)]

    store.write([served(at=at, tags={"env": "dev", "third": str(at % 3)}, trace_id="t") for at in range(900)])
    assert found(env="dev", third="0") == list(range(897, -1, -3))
    prune(store, 600)
    assert found(third="0", env="dev") == list(range(897, 599, -3))
    assert store.database.rows("SELECT count(*) FROM ldai_marks") == [(3 * 300,)]


def test_an_interrupted_prune_keeps_its_totals_right_and_a_second_one_finishes(store):
    def interrupt(deleted):
        assert deleted == Deleted(runs=250)
        raise KeyboardInterrupt

    store.write([served(at=1000) for _ in range(300)])
    with pytest.raises(KeyboardInterrupt):
        prune(store, 2000, progress=interrupt)
    assert store.spend()[0].calls == len(list(store.runs())) == 50
    assert (prune(store, 2000), store.spend()) == (Deleted(runs=50), [])


def test_compacting_gives_the_space_back(tmp_path):
    with Store(tmp_path / "runs.db") as store:
        store.write([served("word " * 400_000, at=1)])
        prune(store, 2)
        compact(store)
        assert Path(store.name).stat().st_size < 200_000


def test_prune_removes_the_variation_of_a_pending_shadow_that_ended_with_another(store):
    primary = served(shadows=(shadow(),))
    store.write([primary])
    store.write([finished(primary)._replace(variation=variation(model="other"))])
    prune(store, time.time() + 3600)
    assert store.database.rows("SELECT id FROM ldai_variations") == []


def test_settings_that_were_harmless_are_redacted_once_their_owner_changes_them(store):
    custom = {"note": "plain"}
    for name in ("first", "second"):
        step = ModelStep(Request("m", custom=custom), None, 1.0, 1.0)
        store.write([Run(name, "recorded", "task", "completed", 1.0, steps=(step,))])
        custom["note"] = "ada@example.com"
    assert store.get("second").steps[0].request.custom == {"note": "[REDACTED:email]"}
