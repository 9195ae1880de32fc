"""The demo, run as a user runs it, and its reader of questions."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from examples.demo.questions import read_questions
from examples.demo.simulated_model import SimulatedModel
from ldai import InputError
from tests.support.providers import CHAT
from tests.support.scripted_server import ScriptedServer

DEMO = Path(__file__).parents[1] / "examples/demo/demo.py"


@pytest.fixture
def demo(tmp_path):
    def start(*words, stderr=subprocess.PIPE, **variables):
        env = {**os.environ, "COLUMNS": "160", **variables}
        pipes = {"stdout": subprocess.PIPE, "stderr": stderr}
        return subprocess.Popen([sys.executable, DEMO, *map(str, words)], cwd=tmp_path, env=env, text=True, **pipes)

    return start


def at(server):
    return "--base-url", server.url, "--primary", "org/big:1", "--shadow", "org/small:1"


def test_by_default_it_needs_no_key_says_it_is_simulated_and_ends_with_a_verdict_and_a_page(demo, tmp_path):
    ran = demo("--limit", 40)
    out, err = ran.communicate()
    assert (ran.returncode, err) == (0, "")
    tables, verdict = out.split(" Verdict ")
    assert "SIMULATED" in out.splitlines()[0]
    assert tables.count(" 40 completed  ") == 3
    assert all(words in tables for words in ("primary: sim-large", "shadow: sim-small", " ms, ", "tokens out"))
    assert "WAIT  simulated-assistant: sim-small" in verdict
    assert "REJECT  simulated-assistant: sim-tiny" in verdict
    page = tmp_path / "demo-output/report.html"
    assert verdict.rstrip().endswith(str(page.resolve()))
    assert "simulated-assistant" in page.read_text(encoding="utf-8")


def test_it_asks_your_questions_at_your_url_and_shows_failures_and_text_as_they_are(demo, tmp_path):
    def answer(connection):
        if connection.body["model"] == "org/small:1" and "{{" in connection.body["messages"][-1]["content"]:
            return connection.reply({"error": {"message": "No luck"}}, 500)
        return connection.reply({"choices": [{"message": {"content": "[bold]\x1b[2J café"}}]})

    (tmp_path / "mine.txt").write_text("Why {{x}}?\nHow?\n")
    screen, terminal = os.openpty()
    with ScriptedServer(answer) as server, open(screen, "rb", 0) as shown, open(terminal, "wb"):
        variables = {"OPENAI_API_KEY": "openai", "MINE": "mine", "PYTHONIOENCODING": "ascii"}
        ran = demo(*at(server), "--questions", "mine.txt", "--key-from", "MINE", stderr=terminal, **variables)
        out, _ = ran.communicate()
        os.write(terminal, b"\n")
        assert b"Serving: 1 of 2" in shown.read(4096)
    asked = [body["messages"][-1]["content"] for _, _, body in server.requests]
    assert (ran.returncode, asked.count("Why {{x}}?"), asked.count("How?")) == (0, 2, 2)
    assert {headers["authorization"] for _, headers, _ in server.requests} == {"Bearer mine"}
    assert all(words in out for words in ("1 failed", "No luck", "[bold]", "WAIT"))
    assert "\x1b" not in out
    assert "SIMULATED" not in out


def test_a_server_that_wants_a_key_is_named_and_is_not_given_openais(demo):
    with ScriptedServer(lambda connection: connection.reply({"error": {"message": "Who?"}}, 401)) as server:
        ran = demo(*at(server), OPENAI_API_KEY="secret")
        _, err = ran.communicate()
    assert (ran.returncode, "Traceback" in err) == (2, False)
    assert '"org/big:1" did not answer' in err
    assert "--key-from" in err
    assert "secret" not in str(server.requests[0][1])


@pytest.mark.parametrize(("output", "words"), [(".", "runs.db is not the demo's"), ("runs.db", "runs.db is a file")])
def test_it_replaces_no_file_that_is_not_its_own(demo, tmp_path, output, words):
    (tmp_path / "runs.db").write_text("mine")
    ran = demo("--output", output)
    assert (words in ran.communicate()[1], ran.returncode) == (True, 2)
    assert (tmp_path / "runs.db").read_text() == "mine"


def test_ctrl_c_ends_it_while_a_model_hangs(demo):
    hanging = threading.Event()

    def answer(connection):
        if len(connection.body["messages"]) == 1:
            return connection.reply(CHAT)
        hanging.set()
        return connection.hang()

    with ScriptedServer(answer) as server:
        ran = demo(*at(server))
        assert hanging.wait(120)
        ran.send_signal(signal.SIGINT)
        assert ("Traceback" in ran.communicate()[1], ran.returncode) == (False, 130)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("q.txt", "\ufeffWhy, café?\r\n\r\nHow?"),
        ("q.csv", 'Exported today\nid;Question\n1;"Why, café?"\n;\n2;How?\n'),
        ("q.tsv", "prompt\tid\nWhy, café?\t1\nHow?\t2\n"),
        ("q.jsonl", '{"question": "Why, café?"}\n\n{"turns": ["How?", "And then?"]}\n'),
        ("q.json", json.dumps(["Why, café?", {"question": "How?"}])),
        ("q.json", json.dumps({"questions": ["Why, café?", "How?"]})),
    ],
)
def test_questions_are_read_from_each_kind_of_file(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_questions(tmp_path / name) == ["Why, café?", "How?"]


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("q.txt", "\n", "holds no questions"),
        ("q.csv", "question\nWhy, café?\n", "q.csv:2: more cells"),
        ("q.csv", "a,b\n1,2\n", "no column"),
        ("q.jsonl", '{"question": "Why?"}\n{oops', "q.jsonl:2: not valid JSON"),
        ("q.jsonl", '{"questions": ["Why?", "How?"]}', "q.jsonl:1: no question"),
        ("q.json", "{}", "list of questions"),
    ],
)
def test_a_bad_questions_file_is_refused_with_its_place(tmp_path, name, text, words):
    (tmp_path / name).write_bytes(text.encode())
    with pytest.raises(InputError, match=words):
        read_questions(tmp_path / name)


def test_the_80_vicuna_questions_are_read(shared):
    questions = read_questions(shared / "data/vicuna80/vicuna80.jsonl")
    assert (len(set(questions)), questions[0]) == (80, "How can I improve my time management skills?")


def test_the_simulated_model_speaks_to_the_real_sdk():
    import openai

    with SimulatedModel(delay=0) as model:
        create = openai.OpenAI(base_url=model.base_url, api_key="k").chat.completions.create
        request = {"model": "m", "messages": [{"role": "user", "content": "About gardens?"}]}
        whole = create(**request).choices[0].message.content
        assert "".join(chunk.choices[0].delta.content or "" for chunk in create(**request, stream=True)) == whole
        assert "gardens" in whole
        with pytest.raises(openai.BadRequestError):
            create(model="m", messages=[5])
