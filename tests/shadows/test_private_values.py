import json

import pytest

import ldai
from tests.support.faces import USER

PRIVATE = {
    **USER,
    "name": "Ada Lovelace",
    "home": "1 Elm Row\nLondon",
    "_meta": {"privateAttributes": ["name", "home"]},
}


def test_a_worker_stores_no_private_value_from_a_tool(sandbox, tmp_path):
    sandbox.serve("bot", tools={"lookup": {}}, shadows={"small": {}})
    for variation in ("served", "small"):
        sandbox.script.answer(variation, ldai.ToolCall("lookup", {"name": PRIVATE["name"]}), "Done")
    client = sandbox.client(tools={"lookup": lambda name: {"home": PRIVATE["home"]}}, shadow_tools="replay")
    (task,) = client.config("bot", PRIVATE, skip_shadows=True).invoke("Hi").shadow_tasks
    assert sandbox.client(store=tmp_path / "db").run_shadow(json.dumps(task)).status == "completed"
    with ldai.Store(tmp_path / "db") as store:
        stored = repr(store.get(task["id"]))
    assert ("lookup" in stored, "Lovelace" in stored, "Elm Row" in stored) == (True, False, False)


@pytest.mark.parametrize("name", ["x-goog-api-key", "Ocp-Apim-Subscription-Key", "aws_secret_access_key"])
def test_a_task_holds_no_cloud_credential(sandbox, name):
    sandbox.serve("bot", parameters={"extra_headers": {name: "hidden"}}, shadows={"small": {}})
    (task,) = sandbox.client().config("bot", USER, skip_shadows=True).invoke("Hi").shadow_tasks
    assert "hidden" not in json.dumps(task)
