"""`ldai record` and `import ldai.auto`, on real child processes."""

import json
import os
import shutil
import signal
import sys

import pytest

from ldai.store.agentlog import read_runs
from tests.support.agentlog import valid_records
from tests.support.processes import python
from tests.support.recording import program


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def asked(trace):
    valid_records(trace)
    return [run.steps[0].request.messages[0].content for run in read_runs(trace)]


def test_an_unchanged_program_and_its_children_are_recorded_and_its_status_is_passed_on(server, trace, cli, tmp_path):
    (tmp_path / "child.py").write_text(program(server, "ask('child'); os._exit(0)"))
    (tmp_path / "agent.py").write_text(f"""
import openai, subprocess, sys
client = openai.OpenAI(base_url="{server.url}/v1", api_key="none")
client.chat.completions.create(model="m", messages=[dict(role="user", content=" ".join(sys.argv[1:]))])
subprocess.run([sys.executable, "{tmp_path}/child.py"], cwd="/", check=True)
sys.exit(7)
""")
    ended = cli("record", "-o", trace.name, "--tags", "env=ci,broken", sys.executable, "agent.py", "-o", "--help")
    assert ended.code == 7
    assert ended.err.startswith("ldai: recorded 2 model calls in trace.agentlog. To look: ldai import trace.agentlog")
    assert asked(trace) == ["-o --help", "child"]
    assert len({(run.trace_id, run.tags["env"]) for run in read_runs(trace)}) == 1


def test_the_programs_own_sitecustomize_still_runs(server, trace, cli, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("WORD = 'mine'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    source = program(server, "ask(sys.modules['sitecustomize'].WORD)")
    assert cli("record", "-o", trace, "--", sys.executable, "-c", source).code == 0
    assert asked(trace) == ["mine"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_is_passed_on_and_the_file_is_whole(server, trace, number):
    source = program(server, "ask(); print(1); time.sleep(60)")
    # A test run in the background inherits an ignored SIGINT.
    options = {"talk": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with python("-m", "ldai", "record", "-o", trace, "--", sys.executable, "-c", source, **options) as recorder:
        recorder.read()
        assert recorder.end(number) == 128 + number
    assert asked(trace) == ["Hello"]


def test_a_python_without_ldai_still_runs_and_says_why_nothing_was_captured(trace, cli, tmp_path):
    os.symlink(os.path.realpath(sys.executable), bare := tmp_path / "python")
    (tmp_path / "pyvenv.cfg").write_text(f"home = {os.path.dirname(os.path.realpath(sys.executable))}")
    ended = cli("record", "-o", trace, "--", "sh", "-c", f"PYTHONPATH=${{PYTHONPATH%%:*}} {bare} -c 'exit(3)' 2>log")
    assert (ended.code, "no model calls were captured" in ended.err) == (3, True)
    assert "Install ldai in its environment" in (tmp_path / "log").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["agent.py"], "python agent.py"), (["-o", ".", "--", "true"], "cannot be written")]
)
def test_a_missing_program_or_an_unwritable_file_is_bad_input(cli, arguments, cause):
    ended = cli("record", *arguments)
    assert (ended.code, cause in ended.err, os.listdir()) == (2, True, [])


def test_importing_auto_records_to_the_file_in_the_environment(server, trace):
    trace.write_text("An older trace.\n")
    env = {"SHADOW_SESSION_OUTPUT": trace.name, "SHADOW_SESSION_TAGS": "env=ci", "SHADOW_TRACE_ID": "ab" * 16}
    with python("-c", program(server, "import ldai.auto; ask()"), env=env) as child:
        assert (child.wait(60), child.log) == (0, "")
    assert asked(trace) == ["Hello"]
    assert [(run.tags["env"], run.trace_id) for run in read_runs(trace)] == [("ci", "ab" * 16)]


def test_importing_auto_does_nothing_without_the_variable():
    import ldai.auto

    assert (ldai.auto.session, os.listdir()) == (None, [])


def fake_program(folder, name, text, monkeypatch):
    (path := folder / name).write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


@pytest.mark.parametrize(
    ("version", "cause"), [("20.6.0", "npm install shadow-diff"), ("20.5.1", "Node 20.6 or later")]
)
@pytest.mark.parametrize("name", ["npx", "tsx", "ts-node", "npm", "pnpm", "yarn"])
def test_a_node_command_that_cannot_be_recorded_is_told_why(cli, tmp_path, monkeypatch, name, version, cause):
    fake_program(tmp_path, "node", f"echo v{version}", monkeypatch)
    fake_program(tmp_path, name, "touch ran", monkeypatch)
    ended = cli("record", name, "start")
    assert (ended.code, cause in ended.err, os.path.exists("ran")) == (2, True, False)


@pytest.mark.skipif(not shutil.which("node"), reason="node is not on PATH")
def test_node_loads_the_recorder_of_the_users_project(trace, cli, tmp_path, monkeypatch):
    (package := tmp_path / "node_modules/shadow-diff").mkdir(parents=True)
    (package / "package.json").write_text(json.dumps({"type": "module", "exports": {"./auto": "./auto.js"}}))
    (package / "auto.js").write_text(
        "import fs from 'fs'; fs.writeFileSync(process.env.SHADOW_SESSION_OUTPUT, process.env.NODE_OPTIONS)"
    )
    monkeypatch.setenv("NODE_OPTIONS", "--no-warnings")
    ended = cli("record", "-o", trace, "--", "node", "-e", "process.exit(5)")
    assert (ended.code, trace.read_text()) == (5, "--no-warnings --import shadow-diff/auto")
    assert "process.exit()" in ended.err
