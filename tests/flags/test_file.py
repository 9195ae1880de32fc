import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from ldai.core.errors import InputError
from ldai.flags.file import FileDataSource
from ldai.flags.reading import read_flags, variations_of
from tests.support.flagfiles import SHORT, evaluate, eventually, exported, model, serving, value


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "flags.json"
    path.write_text(json.dumps(exported("model-1")))
    return path


def test_flags_segments_and_flag_values_go_through_ldclient(path):
    data = exported() | {"segments": {"beta": {"included": ["u7"]}}, "flagValues": {"plain": value("only", "m")}}
    clause = {"attribute": "", "op": "segmentMatch", "values": ["beta"]}
    data["flags"]["support-bot"]["rules"].append({"id": "r-beta", "variation": 1, "clauses": [clause]})
    path.write_text(json.dumps(data))
    with serving(path) as client:
        assert evaluate(client, {"plan": "pro"}).reason["ruleId"] == "r-pro"
        assert evaluate(client, {"key": "u7"}).value["model"]["name"] == "gpt-4o-mini"
        assert evaluate(client, key="plain").reason == {"kind": "FALLTHROUGH"}


def test_an_edit_with_the_same_size_time_and_version_is_served(path):
    with serving(path) as client:
        before = path.stat()
        path.write_text(json.dumps(exported("model-2")))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        eventually(lambda: model(client) == "model-2")


def test_a_rename_and_a_symlink_swap_are_followed_from_any_folder(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with serving("flags.json") as client:
        monkeypatch.chdir("/")
        (tmp_path / "new").write_text(json.dumps(exported("renamed")))
        os.replace(tmp_path / "new", path)
        eventually(lambda: model(client) == "renamed")
        for name in ("first", "second"):
            (tmp_path / name).write_text(json.dumps(exported(name)))
            (tmp_path / "link").symlink_to(name)
            os.replace(tmp_path / "link", path)
            eventually(lambda name=name: model(client) == name)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(exported("model-2"))[:200], "flags.json:1:"),
        ("", "not valid JSON"),
        ("{}", "is empty"),
        ('{"flags": {"support-bot": {\n"on": "yes"}}}', "flags.json:2: flags.support-bot.on"),
        ('{"flags": {"support-bot": {"samplingRatio": "x"}}}', "samplingRatio"),
        (None, "No such file"),
    ],
    ids=["half", "empty", "nothing", "wrong type", "refused by ldclient", "missing"],
)
def test_a_broken_edit_keeps_the_last_good_flags_and_logs_once(path, caplog, text, cause):
    with serving(path) as client:
        path.unlink() if text is None else path.write_text(text)
        eventually(lambda: cause in caplog.text)
        assert model(client) == "model-1"
        path.write_text(json.dumps(exported("model-2")))
        eventually(lambda: model(client) == "model-2")
    assert sum(cause in message for message in caplog.messages) == 1


def test_half_a_yaml_file_is_not_served_though_it_parses(tmp_path):
    path = tmp_path / "flags.yaml"
    path.write_text(SHORT)
    with serving(path) as client:
        path.write_text(SHORT[: SHORT.index("with their")])
        assert variations_of(read_flags(path)["flags"]["support-bot"])["large"]["instructions"] == "Help {{name}}"
        client.postfork()
        assert evaluate(client).value["instructions"] == "Help {{name}} with their order."


def test_a_forked_child_keeps_the_last_good_flags_and_sees_later_edits(path):
    script = """
import json, os, pathlib, sys
from tests.support.flagfiles import *
from ldai.flags.local_shadows import LocalShadows
path = pathlib.Path(sys.argv[1])
overlay = path.with_name("shadows.yaml")
overlay.write_text("shadows:\\n")
shadows = LocalShadows(overlay)
with serving(path) as client:
    path.write_text("{")
    if not os.fork():
        client.postfork()
        print(model(client), flush=True)
        path.write_text(json.dumps(exported("model-2")))
        eventually(lambda: model(client) == "model-2")
        before = shadows.current
        overlay.write_text("shadows: {}\\n")
        eventually(lambda: shadows.current is not before)
        os._exit(0)
    print(os.wait()[1])
"""
    ran = subprocess.run(
        [sys.executable, "-c", script, path], capture_output=True, text=True, cwd=Path(__file__).parents[2]
    )
    assert ran.stdout.split() == ["model-1", "0"], ran.stderr


def test_an_unusable_file_is_refused_at_the_start(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        FileDataSource(tmp_path / "flags.json")


def test_a_malformed_variation_or_shadow_in_launchdarklys_format_loads(path):
    path.write_text(json.dumps(exported(provider=7, shadowConfiguration={"shadows": {"fallthrough": [3, {}]}})))
    with serving(path) as client:
        assert evaluate(client).value["provider"] == 7


def test_a_json_number_with_an_exponent_stays_a_number(path):
    path.write_text(json.dumps(exported(custom=1e-05)))
    assert read_flags(path)["flags"]["support-bot"]["variations"][0]["custom"] == 1e-05
