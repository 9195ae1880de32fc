import random

import pytest

import ldai
from ldai.core.messages import Message
from ldai.core.run import Fingerprints
from ldai.store.agentlog import write_runs
from tests.support.pairs import diff, pairs, run


def sides(given):
    return [old for old, _ in given], [new for _, new in given]


def matched(found):
    return sorted((pair.baseline.text, pair.candidate.text) for pair in found.ranked)


def test_recordings_pair_by_content_whatever_their_order_model_or_system_prompt(tmp_path):
    old, new = sides(pairs(30, candidate={"model": "small", "system": "Be brief."}))
    random.Random(1).shuffle(new)
    write_runs(tmp_path / "a.agentlog", old)
    write_runs(tmp_path / "b/first.agentlog", new[:10])
    write_runs(tmp_path / "b/deep/rest.agentlog", new[10:])
    found = diff(tmp_path / "a.agentlog", tmp_path / "b")
    assert (found.pairs, found.missing, found.live) == (30, {}, False)
    assert all(left == right for left, right in matched(found))


def test_unpaired_runs_are_counted_on_each_side():
    old, new = sides(pairs(10))
    found = diff(old[:7], new[2:])
    assert (found.pairs, found.missing) == (5, {"baseline_only": 2, "candidate_only": 3})


def test_a_recording_that_stops_short_is_not_promoted_unless_it_is_a_replay(tmp_path):
    old, new = sides(pairs(300))
    found = diff(old, new[:250])
    assert found.verdict == "wait"
    assert "50 runs fewer than the baseline" in found.reason
    assert diff(old, new[:250], unguard=["errors"]).verdict == "promote"
    assert diff(old, new[:297]).verdict == diff(old[50:], new[:250]).verdict == "promote"
    write_runs(tmp_path / "sample.agentlog", [run._replace(kind="replay") for run in new[:250]])
    assert diff(old, tmp_path / "sample.agentlog").verdict == "promote"


def test_later_turns_pair_although_the_earlier_answers_differ():
    old, new = (run(history=(Message("user", "Hi"), Message("assistant", said))) for said in ("Hello", "Hey"))
    assert diff([old], [new]).pairs == 1


def test_repeats_of_an_input_pair_in_order_and_once_each():
    found = diff([run(answer="a1"), run(answer="a2"), run(answer="a3")], [run(answer="b1"), run(answer="b2")])
    assert (matched(found), found.missing) == ([("a1", "b1"), ("a2", "b2")], {"baseline_only": 1})


def test_inputs_that_redact_alike_pair_by_their_hashes():
    def mail(answer, key):
        return run("Mail [REDACTED:email]", answer, fingerprints=Fingerprints(key), redacted=True)

    found = diff([mail("ada", "1"), mail("bob", "2"), mail("cy", "3")], [mail("bob", "2"), mail("di", "4")])
    assert (matched(found), found.missing) == ([("bob", "bob")], {"baseline_only": 2, "candidate_only": 1})


@pytest.mark.parametrize("pair_by", ["case", "position", lambda run: run.tags["case"]])
def test_different_inputs_pair_by_a_key_of_the_users(pair_by):
    old, new = ([run(f"{side} {n}", f"answer {n}", tags={"case": str(n)}) for n in range(4)] for side in "ab")
    assert "--pair-by" in diff(old, new).advice[0]
    assert matched(diff(old, new, pair_by=pair_by)) == [(f"answer {n}",) * 2 for n in range(4)]


def test_an_unknown_key_names_those_that_exist():
    with pytest.raises(ldai.InputError, match=r'No run has a "caes" to pair by \(found: case, position'):
        diff([run(tags={"case": "1"})], [run()], pair_by="caes")


def test_an_empty_candidate_is_rejected_and_an_empty_baseline_is_bad_input(tmp_path):
    (empty := tmp_path / "empty.agentlog").touch()
    assert diff([run()], empty).verdict == "reject"
    with pytest.raises(ldai.InputError, match="empty.agentlog has no runs"):
        diff(empty, [run()])


def test_a_cut_off_recording_is_compared_and_said_to_be(tmp_path):
    old, new = sides(pairs(5))
    write_runs(path := tmp_path / "b.agentlog", new)
    path.write_bytes(path.read_bytes() + b'{"version":"0.1","id":"sha')
    found = diff(old, path)
    assert (found.pairs, found.missing) == (5, {})
    assert any("cut off" in fact for fact in found.facts)
