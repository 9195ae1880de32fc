import pytest

import ldai
from tests.support.pairs import compare, diff, pairs, reworded, run

PAIR = [(run(id="a"), run(id="b"))]


@pytest.mark.parametrize(
    "text",
    [
        "run_id,score\na,1\nb,0.25\n",
        "\ufeffRewards\r\n\r\nRun ID;Reward;Note\r\na;1;x\r\n;;\r\nb;0,25;\r\n",
        "id\tvalue\na\tpass\nb\t25%\nc\t\n",
        "run_id,score\na,1\nb,0\nb,0.5\n",
        "key,baseline,candidate\nWhere is it?,1,0.25\n",
        '{"run_id": "a", "score": true}\n\n{"run_id": "b", "score": 0.25}\n',
        "key,baseline,candidate\n Where\u00a0is  it?,1,0.25\n",
        '{"run_id": "a", "score": 1}\n{"run_id": "b", "score": NaN}\n{"run_id": "b", "score": 0.25}\n',
        '{"key": "b", "baseline": 1, "candidate": 0.25}\n',
    ],
)
def test_scores_come_from_csv_or_jsonl(tmp_path, text):
    (path := tmp_path / "scores").write_bytes(text.encode())
    axis = compare(PAIR, scores=path).axes["score"]
    assert (axis.baseline, axis.candidate, axis.estimate) == (1, 0.25, 0.75)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("run_id,score\na,1\nb,good\n", r'scores:3: score must be a number such as 0.5, not "good"'),
        ("run_id,score\na,0,5\n", "scores:2: the row has more cells"),
        ('run_id,score\na,"1,234"\n', "scores:2: score must be a number"),
        ("run_id,score\na,inf\n", "scores:2: score must be a number"),
        ("run_id,score,score\na,1,0\n", 'scores:1: the column "score" appears twice'),
        ("key,winner\nb,left\n", "scores:2: winner must be baseline, candidate or tie"),
        ('[{"run_id": "a", "score": 1}]', "scores:1: not a JSON object. A JSONL file has one on each line"),
        ("a,1\nb,0\n", "holds no scores. It needs the columns run_id and score"),
        ('{"run_id": "a", "score": 1}\n{"run_id"', "scores:2: not a JSON object"),
    ],
)
def test_a_bad_score_file_is_refused_with_its_line(tmp_path, text, message):
    (path := tmp_path / "scores").write_text(text)
    with pytest.raises(ldai.InputError, match=message):
        compare(PAIR, scores=path)


@pytest.mark.parametrize(
    "scores",
    [
        {"a": 1, "b": 0},
        {"Where is it?": (1, 0)},
        [ldai.Score("a", "outside", "solved", 1), ldai.Score("b", "outside", "solved", 0)],
        lambda run: run.id == "a",
    ],
)
def test_scores_come_from_python(scores):
    assert compare(PAIR, scores=scores).axes["score"].estimate == 1


def test_labels_are_matched_by_the_key_that_pairs_the_runs(tmp_path):
    (path := tmp_path / "labels.csv").write_text("key,winner\n1,candidate\n2,tie\n")
    old, new = ([run(f"{side} {n}", tags={"case": n}) for n in "12"] for side in "ab")
    assert diff(old, new, pair_by="case", scores=path).axes["score"].estimate == -0.5


def test_scores_past_one_are_scaled_and_the_report_says_how():
    found = compare(pairs(2), scores={"Where is order 0?": (5, 1), "Where is order 1?": (3, 3)})
    assert found.axes["score"].estimate == 0.5
    assert '"score" runs from 1 to 5 here, which is scaled to 0 to 1.' in found.facts


@pytest.mark.parametrize(("best", "slip"), [(1, 85), (5, 5_555), (5, -999)])
def test_an_outlier_does_not_shrink_every_other_harm(best, slip):
    scores = {f"Where is order {n}?": (best, 0 if n % 4 == 0 else best) for n in range(400)}
    scores["Where is order 1?"] = (slip, slip)
    found = compare(pairs(400, candidate=reworded), scores=scores)
    assert (found.verdict, found.axes["score"].estimate) == ("reject", 0.25)
    assert any(f"2 outliers, such as {slip}" in fact for fact in found.facts)


def test_an_outlying_loss_counts_as_the_whole_scale():
    scores = {f"Where is order {n}?": (9 + n % 2, 9 + n % 2 if n else -50) for n in range(100)}
    assert compare(pairs(100), scores=scores).axes["score"].estimate == 0.01


def test_a_promotion_says_how_many_pairs_were_scored():
    found = compare(pairs(300, candidate=reworded), scores={f"Where is order {n}?": (1, 1) for n in range(120)})
    assert (found.verdict, found.reason[-38:]) == ("promote", " its quality is scored in 120 of them.")


def test_one_label_rates_one_pair_however_many_users_ask_the_same():
    given = pairs(300, lambda n: {"question": "Hi", "user": f"u{n}"}, lambda n: {**reworded(n), "question": "Hi"})
    found = compare(given, scores={"Hi": (1, 1)})
    assert (found.verdict, found.axes["score"].pairs) == ("wait", 1)


def test_a_pair_scored_on_one_side_is_not_filled_in():
    found = compare(PAIR, scores={"a": 1})
    assert found.axes["score"].status == "not_measured"
    assert "None of the scores matches a pair" in found.advice[-1]


def test_scores_are_evidence_on_quality_only_if_they_cover_the_diverged_pairs():
    given = pairs(300, candidate=lambda n: {**reworded(n), "status": "diverged" if n % 5 == 0 else "completed"})
    assert compare(given, scores=lambda run: 1).verdict == "promote"
    found = compare(given, scores=lambda run: None if run.status == "diverged" else 1)
    assert found.verdict == "wait"
    assert "pairs that diverged lack a score" in found.reason
