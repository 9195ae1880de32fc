import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.support.flagfiles import SHADOWED

SECRET = "s3cr3t-value"


@pytest.fixture
def doctor(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*args):
        ran = cli("doctor", "--json", *args)
        assert SECRET not in ran.out + ran.err
        checks = json.loads(ran.out)["checks"]
        return ran.code, "\n".join(f"{check['status']} {check['message']} {check['fix']}" for check in checks)

    return run


def test_without_flags_it_says_how_to_get_some(doctor, cli):
    code, said = doctor()
    assert (code, "ldai init" in said) == (1, True)
    assert "Fix: Run `ldai init`" in cli("doctor").out


def test_each_providers_key_is_checked_and_never_shown(doctor, monkeypatch):
    Path("flags.yaml").write_text(SHADOWED.replace("OpenAI", "Groq", 1))
    Path("shadows.yaml").write_text("shadows: {bot: [{variation: x, rate: 1, changes: {provider: Acme}}]}")
    monkeypatch.setenv("OPENAI_API_KEY", SECRET)
    code, said = doctor()
    assert code == 0
    for words in ("ok OPENAI_API_KEY is set", "warn GROQ_API_KEY is not set", 'provider "Acme"', "no store at"):
        assert words in said
    monkeypatch.setenv("OPENAI_API_KEY", SECRET + "\n")
    assert doctor()[0] == 0  # The handlers trim it.
    monkeypatch.setenv("OPENAI_API_KEY", f'"{SECRET}"')
    assert "fail OPENAI_API_KEY holds quotes" in doctor()[1]
    monkeypatch.setenv("LD_SDK_KEY", f"mob-{SECRET}")
    assert "fail LD_SDK_KEY holds a mobile key" in doctor()[1]


@pytest.mark.parametrize(("provider", "extra"), [("Bedrock", "pydantic-ai"), ("Anthropic", "anthropic")])
def test_a_providers_missing_extra_is_named_with_its_install_command(doctor, monkeypatch, provider, extra):
    Path("flags.yaml").write_text(SHADOWED.replace("OpenAI", provider))
    assert "pip install" not in doctor()[1]
    monkeypatch.setitem(sys.modules, extra.replace("-", "_"), None)
    assert f'pip install ".[{extra}]"' in doctor()[1]


def test_a_broken_flags_file_and_a_broken_store_fail(doctor):
    Path("flags.yaml").write_text(SHADOWED.replace("rate: 0.5", "rate: 5"))
    Path("runs.db").write_text("not a database " * 100)
    code, said = doctor("--db", "runs.db")
    assert (code, said.count("fail "), "flags.yaml:16:" in said, "runs.db" in said) == (1, 2, True, True)


def test_the_classic_sdk_in_the_same_environment_is_noticed(doctor, tmp_path, monkeypatch):
    assert "overwrite each other" not in doctor()[1]
    info = tmp_path / "site/launchdarkly_server_sdk_ai-1.2.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: launchdarkly-server-sdk-ai\nVersion: 1.2.0\n")
    monkeypatch.syspath_prepend(info.parent)
    assert "pip uninstall launchdarkly-server-sdk-ai" in doctor()[1]


def test_only_connect_tries_the_sdk_key(doctor, monkeypatch):
    asked = []

    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(401)

    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name in ("LD_BASE_URI", "LD_STREAM_URI", "LD_EVENTS_URI"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("LD_SDK_KEY", f"sdk-{SECRET}")
        assert (doctor()[0], asked) == (0, [])
        assert "fail LaunchDarkly refuses LD_SDK_KEY (HTTP 401)" in doctor("--connect")[1]
        server.shutdown()
