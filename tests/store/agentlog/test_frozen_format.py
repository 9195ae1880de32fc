"""Files that the first release wrote. The samples never change: every later release must read them like this."""

from pathlib import Path

import pytest

from ldai import InputError, Score, Store, Usage
from ldai.store.agentlog import read_runs
from tests.support.agentlog import valid_records
from tests.support.recording import shape

SAMPLES = Path(__file__).parents[1] / "samples"
EXPORT, SESSION = SAMPLES / "format_1.export.agentlog", SAMPLES / "format_1.session.agentlog"


def test_an_export_of_version_1_gives_its_pairs_fates_and_scores(cli, tmp_path):
    valid_records(EXPORT)
    assert cli("import", EXPORT, "--db", tmp_path / "runs.db").code == 0
    with Store(tmp_path / "runs.db") as store:
        pairs, scores = list(store.shadow_pairs("support")), list(store.scores())
    assert [(run.shadow.shadow_request_id, run.variation.key, run.status, run.output) for _, run in pairs] == [
        ("s2", "small", "dropped", ""),
        ("s1", "small", "completed", "Soon."),
    ]
    primary, shadow = pairs[1]
    (step,) = primary.steps
    assert (primary.id, primary.started_at, primary.duration_ms, primary.tags["env"]) == ("p1", 1.7e9, 125, "dev")
    assert (primary.output, primary.usage, step.cost, step.duration_ms) == (
        "On its way.",
        Usage(1000, 100),
        0.0035,
        120,
    )
    assert primary.variation.render(primary.input) == step.request.messages
    assert primary.fingerprints.input == shadow.fingerprints.input == "5c1f4d56ffd0a8eed17d3bcb2d82391f"
    assert scores == [Score("p1", "judge", "tone", 0.5, "Fine.", 1.0)]


def test_a_session_of_version_1_gives_its_block_its_uncaptured_call_and_its_retry():
    valid_records(SESSION)
    block, uncaptured, retried = read_runs(SESSION)
    assert (block.task_type, block.tags["team"], block.trace_id) == ("support", "orders", "ab" * 16)
    assert (shape(block), block.usage) == (["model", "A7", "model"], Usage(2000, 30, 1800))
    assert (uncaptured.captured, uncaptured.usage) == (False, Usage(1000, 15, 900))
    assert (retried.status, retried.redacted) == ("completed", True)
    assert [bool(step.error) for step in retried.steps] == [True, False]


@pytest.mark.parametrize("sample", [EXPORT, SESSION], ids=["export", "session"])
def test_a_later_version_is_refused(sample, tmp_path):
    (path := tmp_path / "t.agentlog").write_text(
        sample.read_text().replace('"ldai":{"version":1', '"ldai":{"version":2')
    )
    with pytest.raises(InputError, match=r"t.agentlog:\d+: .*newer release of ldai"):
        list(read_runs(path))
