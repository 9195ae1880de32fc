import base64
import json

import pytest

import ldai
from tests.support.faces import USER


@pytest.mark.parametrize(
    ("value", "event", "stored"),
    [
        ("positive", ("$ld:ai:feedback:user:positive", 1), ("thumbs", 1)),
        (False, ("$ld:ai:feedback:user:negative", 1), ("thumbs", 0)),
        (4.5, ("ldai:feedback:rating", 4.5), ("rating", 4.5)),
    ],
)
@pytest.mark.parametrize("by_token", [False, True])
def test_feedback_is_tracked_and_stored_for_its_run(sandbox, tmp_path, by_token, value, event, stored):
    client = sandbox.client(store=tmp_path / "db")
    result = client.config("bot", USER).invoke("Hi")
    if by_token:
        sandbox.client(store=tmp_path / "db").feedback(result.token, value, USER)
    else:
        client.feedback(result, value)
    (sent,) = sandbox.events(event[0])
    assert (sent.value, sent.data["runId"], sent.data["variationKey"]) == (event[1], result.run_id, "served")
    with ldai.Store(tmp_path / "db") as store:
        assert [(score.name, score.value) for score in store.scores(result.run_id)] == [stored]


def test_the_token_is_launchdarklys_and_holds_no_context(sandbox):
    result = sandbox.client().config("bot", USER).invoke("Hi")
    fields = json.loads(base64.urlsafe_b64decode(result.token + "=="))
    assert fields == {"runId": result.run_id, "configKey": "bot", "variationKey": "served", "version": 1}


def test_bad_feedback_is_refused(sandbox):
    client = sandbox.client()
    result = client.config("bot", USER).invoke("Hi")
    for given in [
        (result, "great"),
        (result, float("nan")),
        (result.token[:-9], 1, USER),
        (None, 1),
        (result.token, 1),
    ]:
        with pytest.raises(ldai.InputError):
            client.feedback(*given)
