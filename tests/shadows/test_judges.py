import json

import pytest

import ldai
from tests.support.faces import USER, every_face, fates, serve

GOOD = '{"score": 0.8, "reasoning": "Clear."}'
JUDGE = {"provider": "OpenAI", "model": "m", "mode": "judge", "evaluationMetricKey": "$ld:ai:judge:accuracy"}


def attach(sandbox, rate=1, **config):
    judge = {**JUDGE, "instructions": "Rate {{response_to_evaluate}} for {{input}}", "tools": {"lookup": {}}}
    sandbox.load({"configs": {"accuracy": {"variations": {"judge": judge}, **config}}})
    sandbox.serve("bot", judges=[{"key": "accuracy", "rate": rate}])
    sandbox.script.answer("served", "Reply")
    sandbox.script.answer("judge", GOOD)


@every_face
def test_a_judge_scores_the_reply_and_the_score_is_tracked_and_stored(sandbox, face, tmp_path):
    attach(sandbox)
    result = serve(sandbox, face, "Question", client={"store": tmp_path / "db"})
    (score,) = sandbox.events("$ld:ai:judge:accuracy")
    assert (score.value, score.data["runId"], score.data["judgeConfigKey"]) == (0.8, result.run_id, "accuracy")
    request = sandbox.script.requests[1]
    assert ([m.content for m in request.messages[1:]], request.tools) == (["Rate Reply for Question", "Reply"], ())
    assert len({event.data["runId"] for event in sandbox.events("success")}) == 2
    with ldai.Store(tmp_path / "db") as store:
        assert [(s.name, s.value, s.reasoning) for s in store.scores(result.run_id)] == [("accuracy", 0.8, "Clear.")]


def test_a_judge_never_delays_the_reply(sandbox, release):
    attach(sandbox)
    sandbox.script.answer("judge", lambda _: release.wait() and GOOD)
    client = sandbox.client()
    assert (client.config("bot", USER).invoke("Hi").output, fates(client, "judges")) == ("Reply", {})


def test_judges_are_sampled_for_each_run(sandbox):
    attach(sandbox, rate=0.5)
    client = sandbox.client()
    for _ in range(400):
        client.config("bot", USER).invoke("Hi")
    assert 120 < len(sandbox.events(":accuracy")) < 280


@pytest.mark.parametrize(
    "answer",
    ["", '{"score": 0.', '{"reasoning": "Fine."}', '{"score": 7}', '{"score": true}', '{"score": NaN}', OSError()],
)
def test_anything_but_a_score_from_0_to_1_is_a_failure(sandbox, answer):
    attach(sandbox)
    sandbox.script.answer("judge", answer)
    client = sandbox.client()
    assert client.config("bot", USER).invoke("Hi").output == "Reply"
    assert (sandbox.events(":accuracy"), fates(client, "judges")) == ([], {"failed": 1})


def test_a_disabled_judge_is_skipped(sandbox):
    attach(sandbox, off=True)
    assert (serve(sandbox, "invoke", "Hi").output, len(sandbox.script.requests)) == ("Reply", 1)


def test_skipping_judges_returns_tasks_for_run_judge(sandbox):
    attach(sandbox)
    client = sandbox.client()
    result = client.config("bot", USER, skip_judges=True).invoke("Hi")
    assert (sandbox.events(":accuracy"), fates(client, "judges")) == ([], {"deferred": 1})
    assert client.run_judge(json.loads(json.dumps(result.judge_tasks[0]))).score == 0.8
    assert [event.data["runId"] for event in sandbox.events(":accuracy")] == [result.run_id]
