"""Stores that version 1 wrote. The samples never change: a new version adds its own beside them."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from ldai.core import run_format
from ldai.core.messages import Message, Response, Tool, ToolCall, Usage
from ldai.core.run import Fingerprints, Run, Score
from ldai.core.shadow import ShadowLink
from ldai.store import schema
from ldai.store.database import Store
from ldai.store.families import Filter, recent
from ldai.store.retention import Deleted, forget
from tests.support.stored_runs import agent, served, user

SAMPLES = Path(__file__).parent / "samples"
AT = 1_767_225_600.0


@pytest.fixture
def old(target):
    with Store(target) as store:
        is_file = store.database.target.is_file
        script = "".join(
            (SAMPLES / f"schema_1.{part}.sql").read_text() for part in ("sqlite" if is_file else "postgresql", "rows")
        )
        if is_file:
            with closing(sqlite3.connect(target)) as file:
                file.executescript(script)
        else:
            import psycopg

            with psycopg.connect(target) as server:
                server.execute(script)
        yield store


FILE_SHAPE = (
    "SELECT name, wr FROM pragma_table_list",
    "SELECT t.name, c.* FROM sqlite_master t, pragma_table_info(t.name) c",
    """SELECT t.name, i.name, i.[unique], i.partial, c.* FROM sqlite_master t, pragma_index_list(t.name) i,
        pragma_index_info(i.name) c""",
)
SERVER_SHAPE = (
    """SELECT table_name, column_name, data_type, is_nullable, collation_name, column_default
        FROM information_schema.columns WHERE table_schema = current_schema()""",
    "SELECT replace(indexdef, schemaname, '') FROM pg_indexes WHERE schemaname = current_schema()",
)


def shape(store):
    assert store.exists()
    queries = FILE_SHAPE if store.database.target.is_file else SERVER_SHAPE
    return [sorted(store.database.rows(query), key=str) or pytest.fail(query) for query in queries]


def test_a_store_of_version_1_reads_as_it_was_written(old):
    [(primary, failed), (_, lost)] = sorted(old.shadow_pairs(), key=lambda pair: pair[1].status)
    assert (primary.id, primary.task_type, primary.started_at, primary.tags) == ("p-1", "support", AT, {"env": "dev"})
    assert (primary.input.content, primary.output, primary.redacted) == ("I am [REDACTED:email]", "On its way.", True)
    assert (primary.usage, primary.steps[0].cost) == (Usage(1000, 100, 900), pytest.approx(0.002375))
    assert primary.variation.request(primary.variation.render(primary.input)) == primary.steps[0].request
    assert (failed.status, failed.error, failed.shadow.shadow_request_id) == ("failed", "boom", "s1")
    assert (lost.status, lost.variation.model) == ("lost", "gpt-4o-mini")
    call, run = ToolCall("lookup", {"order": "42"}, "call_0"), old.get("a-")
    assert [(step.call, step.result) for step in run.tool_steps] == [(call, "shipped 0")]
    assert run.steps[-1].request.messages[-2] == Message("assistant", "", (call,))
    assert list(old.scores()) == [Score("p-1", "judge", "tone", 0.8, "Polite.", AT)]
    assert [(row.share, row.calls) for row in old.spend()] == [("served", 3), ("shadow", 1)]
    assert [found.run.id for found in recent(old, Filter(tags={"env": "dev"}), 9)] == ["p-1"]
    assert dict(old.documents("notes")) == {"a": {"n": 1}}


def test_new_runs_pair_with_those_of_version_1_and_its_contexts_can_be_forgotten(old):
    old.write([agent(turns=1)._replace(id="new"), served(context=user("ada"))])
    assert old.get("new").fingerprints == old.get("a-1").fingerprints
    assert old.get("new").variation.fingerprint == old.get("a-1").variation.fingerprint
    assert forget(old, "ada") == Deleted(runs=4, scores=1)


def test_what_is_stored_by_position_changes_only_with_the_formats_version():
    # During a rolling deploy, an older reader must see a newer version, and not a run that looks damaged.
    stored = (
        Run._fields[:6],
        Response._fields[:6],
        *(kind._fields for kind in (Usage, Tool, ToolCall, Fingerprints, ShadowLink)),
    )
    assert (run_format.VERSION, [" ".join(fields) for fields in stored]) == (
        1,
        [
            "id kind task_type status started_at duration_ms",
            "text usage tool_calls stop_reason model thinking",
            "input output cached cache_write reasoning",
            "name description parameters custom",
            "name arguments id",
            "input prompt output context tools",
            "shadow_request_id primary_variation_key primary_fingerprint owner_kind owner_id tools timeout_ms ends_at "
            "tracked lost_tools",
        ],
    )


def test_an_upgraded_store_has_the_tables_of_a_new_one(old, request, tmp_path):
    is_file = old.database.target.is_file
    with Store(tmp_path / "new.db" if is_file else request.getfixturevalue("postgres").new_database()) as new:
        new.write([])
        assert shape(old) == shape(new)
    assert (SAMPLES / f"schema_{schema.newest_version()}.rows.sql").exists()
