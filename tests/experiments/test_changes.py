"""Reading configs, splitting their difference into changes, and mixing those."""

import json
import subprocess

import pytest
from hypothesis import given, strategies as st

import ldai
from ldai import InputError
from ldai.core.template import Template
from ldai.experiments.changes import Difference
from ldai.experiments.config_files import read_config
from ldai.experiments.configs import Config, Turn
from ldai.experiments.prompt_edits import MAX_LINES
from tests.support.experiments import PROMPT, config_file, exchanges

BASELINE = """\
model: gpt-4o
params:
  temperature: 0.2
  top_p: 0.9
prompt:
  system: |
    You are a support agent.

    Confirm the amount before any refund.
    Answer in plain English.
tools:
  - name: lookup
    input_schema: {type: object}
  - name: refund
"""
CANDIDATE = """\
model: gpt-4o-mini
params:
  temperature: 0.2
  max_tokens: 16
prompt:
  system: |
    You are a support agent.

    Answer in plain French.
tools:
  - name: refund
  - name: lookup
    input_schema: {type: object, required: [id]}
"""
FLAGS = """\
configs:
  bot:
    serve: old
    variations:
      old:
        provider: OpenAI
        model: gpt-4o
        instructions: Be kind.
      new:
        provider: Anthropic
        model: claude-haiku-4-5
        parameters:
          temperature: 1
        instructions: |-
          Be kind.
          Be brief.
"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"a.yaml": BASELINE, "b.yaml": CANDIDATE, "flags.yaml": FLAGS}.items():
        (tmp_path / name).write_text(text)


def changes(old, new, **options):
    found = ldai.diagnose(old, new, exchanges(1), **options)
    return [(change.id, change.kind, change.place) for change in found.changes]


def commit():
    for command in ("init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm base"):
        subprocess.run(["git", *command.split()], check=True)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_each_setting_tool_and_line_is_one_change_with_its_file_and_line(tmp_path, newline):
    (tmp_path / "b.yaml").write_text(CANDIDATE, newline=newline)
    assert changes("a.yaml", "b.yaml") == [
        ("model", "changed", "b.yaml:1"),
        ("params.top_p", "removed", "a.yaml:4"),
        ("tools.lookup", "changed", "b.yaml:12"),
        ("params.max_tokens", "added", "b.yaml:4"),
        ("prompt.system[1]", "removed", "a.yaml:9"),
        ("prompt.system[2]", "changed", "b.yaml:9"),
    ]


@pytest.mark.parametrize(("old", "new"), [("flags.yaml#bot", "flags.yaml#bot/new"), ("bot/old", "new")])
def test_variations_of_a_flags_file_split_too_and_a_model_moves_with_its_provider(old, new):
    assert changes(old, new, flags="flags.yaml") == [
        ("model", "changed", "flags.yaml:11"),
        ("params.temperature", "added", "flags.yaml:13"),
        ("prompt.system", "added", "flags.yaml:16"),
    ]
    mixture = Difference(read_config(old, "flags.yaml"), read_config(new, "flags.yaml")).mix({0})
    assert mixture.settings == {"model": "claude-haiku-4-5", "provider": "anthropic"}


def test_what_only_the_candidate_sets_is_compared_with_the_recordings(tmp_path):
    old = config_file(tmp_path / "a.json", model="gpt-4o")
    new = config_file(tmp_path / "b.json", model="gpt-4o", params={"temperature": 1}, system=f"{PROMPT}\nHurry.")
    found = ldai.diagnose(old, new, exchanges(2))
    assert [change[1:5] for change in found.changes] == [
        ("params.temperature", "changed", 0.2, 1),
        ("prompt.system", "added", None, "Hurry."),
    ]


def test_the_baseline_can_be_the_same_file_at_a_commit(tmp_path):
    commit()
    (tmp_path / "a.yaml").write_text(BASELINE.replace("0.9", "0.5"))
    assert changes(None, "a.yaml", baseline_ref="HEAD") == [("params.top_p", "changed", "a.yaml:4")]
    for ref in ("no-such-ref", "--output=made"):
        with pytest.raises(InputError, match="git cannot show it"):
            changes(None, "a.yaml", baseline_ref=ref)
    assert not list(tmp_path.glob("made*"))


def test_a_change_points_at_the_prompt_file_that_the_config_was_built_from(tmp_path):
    (prompt := tmp_path / "prompt.md").write_text("# Agent\nConfirm the amount before any refund.\n")
    commit()
    prompt.write_text("# Agent\n\nAnswer in plain French.\n")
    found = changes("a.yaml", "b.yaml", baseline_ref="HEAD", changed_files=["prompt.md\ngone.md\napp.py"])
    assert [place for _, _, place in found[-2:]] == ["prompt.md:2", "prompt.md:3"]


@pytest.mark.parametrize(("ending", "encoding"), [("\r\n", "utf-8-sig"), ("\r", "utf-8"), ("\r\n", "utf-16")])
def test_line_endings_and_encodings_move_no_change(tmp_path, ending, encoding):
    expected = [change[:5] + change[6:] for change in ldai.bisect("a.yaml", "b.yaml", exchanges(1)).changes]
    (tmp_path / "c.yaml").write_text(BASELINE, encoding, newline=ending)
    for command in ("init -q", "add .", "-c user.name=t -c user.email=t@example.com commit -qm base"):
        subprocess.run(["git", "-c", "core.autocrlf=false", *command.split()], check=True)
    (tmp_path / "c.yaml").write_text(CANDIDATE, encoding, newline=ending)
    found = ldai.diagnose(None, "c.yaml", exchanges(1), baseline_ref="HEAD")
    assert [change[:5] + change[6:] for change in found.changes] == expected


def test_a_secret_in_a_change_is_redacted(tmp_path):
    new = config_file(tmp_path / "b.json", system=f"{PROMPT}\nWrite to ada@corp.com.")
    assert "ada@corp.com" not in json.dumps(ldai.diagnose("a.yaml", new, exchanges(1)).to_json())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("- model", "is not a mapping"),
        ("name: x", "holds no config"),
        ("model: m\nparams: [1]", r"c\.yaml:2: params"),
        ("model: m\nprompt: Be kind.", r"c\.yaml:2: prompt"),
        ("tools:\n- name: a\n- name: a", r"c\.yaml:3.*listed twice"),
        ("tools:\n- name: a\n  input_schema: {type: 7}", r"c\.yaml:3"),
        ("model: [", "not valid YAML"),
        (FLAGS + FLAGS.removeprefix("configs:\n").replace("bot", "other"), "name a variation"),
    ],
)
def test_a_bad_config_is_refused_with_its_place_and_cause(tmp_path, text, cause):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_config("c.yaml")


def test_an_unknown_variation_lists_those_found():
    with pytest.raises(InputError, match=r'no variation "newer" \(found: old, new\)'):
        read_config("flags.yaml#bot/newer")


def test_a_misspelled_field_is_warned_of(tmp_path, caplog):
    read_config(config_file(tmp_path / "c.json", model="m", parms={}))
    assert "c.json:3: parms: is not a field" in caplog.text


def prompted(*turns, templated=False):
    return Config("c", {}, tuple(Turn(*turn) for turn in turns), templated=templated)


def test_a_prompt_past_the_limit_of_lines_is_refused():
    with pytest.raises(InputError, match="limit of 20,000 lines"):
        Difference(prompted(), prompted(("system", "x\n" * MAX_LINES)))


def test_no_mixture_holds_half_of_a_templates_section():
    new = prompted(("system", "Hi.\n{{#vip}}\nBow.\n{{/vip}}\nBye."), templated=True)
    difference = Difference(prompted(("system", "Hi."), templated=True), new)
    rendered = [
        Template(difference.mix({n}).prompt[0].content, "c").render({"vip": False}) for n in range(len(difference))
    ]
    assert [text.split() for text in rendered] == [["Hi."], ["Hi.", "Bye."]]


LINES = st.lists(st.sampled_from(["", "Be kind.", "Be kinder.", "Use tools.", "No refunds.", "Sign off."]), max_size=7)
TURNS = st.lists(st.tuples(st.sampled_from(["system", "user"]), LINES.map("\n".join).filter(str.strip)), max_size=3)


def worded(config):
    return [(role, line) for role, text in config.prompt for line in text.split("\n") if line]


@given(TURNS, TURNS, st.booleans(), st.randoms())
def test_a_mixture_holds_the_lines_of_just_its_changes(old, new, by_paragraph, rng):
    # The setting keeps a mixture of every edit from being the candidate itself.
    difference = Difference(prompted(*old), Config("c", {"model": "m"}, prompted(*new).prompt))
    difference = difference.by_paragraph if by_paragraph else difference
    edits = range(1, len(difference))
    assert difference.mix(edits).prompt == difference.candidate.prompt
    chosen = rng.sample(edits, len(edits) // 2)
    lines = [line for _, line in worded(difference.baseline)]
    for change in (difference.changes[number] for number in chosen):
        lines += filter(None, (change.after or "").split("\n"))
        for line in filter(None, (change.before or "").split("\n")):
            lines.remove(line)
    assert sorted(line for _, line in worded(difference.mix(chosen))) == sorted(lines)
