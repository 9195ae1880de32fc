import json
import runpy
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ldai.core.documents import parse_document
from ldai.core.shadow import bucket
from ldai.flags.reading import read_flags, variations_of
from ldai.flags.shadow_edits import add_shadow, list_shadows, new_entry
from tests.support.flagfiles import FUTURE, SHADOWED, SHORT, exported, value


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content):
    Path(name).write_bytes((content if isinstance(content, str) else json.dumps(content, indent=2)).encode())
    return Path(name)


def explained(cli, *args):
    ran = cli("flags", "explain", "support-bot", "--json", *args)
    assert ran.code == 0, ran.err
    return json.loads(ran.out)


def test_check_lists_every_mistake_of_the_short_form_with_its_line(cli):
    shadows = """\
    shadows:
      - {variation: mini, rate: 0.5}
      - {variation: small, rate: 1.5, until: 2020-01-01}
      - {variation: large, rate: 1, until: 4102444800}
"""
    write("flags.yaml", SHORT.replace("Be brief.", "{{#x}}") + shadows + "confgs: {}\n")
    ran = cli("flags", "check", "--json")
    found = [(problem["line"], problem["message"]) for problem in json.loads(ran.out)["problems"]]
    wanted = [(14, "template"), (16, '"mini"'), (17, "0 to 1"), (17, "past"), (18, "seconds"), (19, "section")]
    assert ran.code == 1
    assert all(a == b and word in message for (a, message), (b, word) in zip(found, wanted, strict=True))


def test_check_reports_what_launchdarklys_format_lets_load(cli):
    good = {"id": "s", "variationKey": "small", "samplingRate": 1, "endsAt": FUTURE}
    wrong = [{"variationKey": "mini"}, {"samplingRate": 2}, {"endsAt": FUTURE // 1000}, {"endsAt": 10**12}, {"id": 3}]
    slots = {"fallthrough": [good | {"id": f"s{n}"} | change for n, change in enumerate(wrong)], "r-gone": [good]}
    candidates = {"small": value("small", "m", instructions="{{/x}}")}
    data = exported(shadowConfiguration={"shadows": slots, "variations": candidates})
    data["flags"]["support-bot"]["offVariation"] = 9
    ran = cli("flags", "check", write("other.json", data))
    for words in ('"mini"', "0 to 1", "seconds", "is past", '"id" is not', '"r-gone"', "template", "variation 9"):
        assert words in ran.out
    assert (ran.code, ran.out.splitlines()[-1]) == (1, "8 mistakes. A client still loads the file.")


def test_the_file_comes_from_an_option_the_environment_or_the_folder(cli, monkeypatch):
    assert "ldai init" in cli("flags", "check").err
    write("flags.json", exported())
    assert cli("flags", "check")[:2] == (0, "flags.json: ok (1 config, 0 shadows)\n")
    monkeypatch.setenv("LDAI_FLAGS", str(write("env.yaml", SHADOWED)))
    assert cli("flags", "check").out.startswith("env.yaml: ok")
    assert cli("flags", "check", "--flags", write("bad.json", "{")).code == 2


def test_explain_gives_each_shadows_bucket_and_why(cli):
    write("flags.yaml", SHADOWED)
    (inside,), (outside,) = (explained(cli, "--context", key)["shadows"] for key in ("u2", '{"key": "u1"}'))
    assert (inside["sampled"], inside["bucket"], outside["status"]) == (True, bucket("s1", "u2"), "not_sampled")
    assert "s1 (small) runs: bucket" in cli("flags", "explain", "flags.yaml", "support-bot", "-c", "key=u2").out


def test_explain_names_the_rule_and_refuses_a_bad_context_or_key(cli):
    write("flags.json", exported())
    assert explained(cli, "-c", "u1", "-c", "plan=pro")["why"] == 'rule "r-pro" matches: plan in ["pro"]'
    assert "Give it a key" in cli("flags", "explain", "support-bot", "-c", "plan=pro").err
    assert 'found: "support-bot"' in cli("flags", "explain", "suport-bot", "-c", "u1").err


LAYOUTS = {
    "plain.yaml": SHORT,
    "windows.yaml": "\ufeff" + SHADOWED.replace("id: s1}", "id: s1}  # keep").replace("\n", "\r\n"),
    "level.yaml": SHORT + "    shadows:\n    - variation: large\n      rate: 1\n\n  # the end\n",
    "flow.yaml": SHORT + "    shadows: [{variation: large, rate: 1}]  # A/A\n",
    "prompt.yaml": SHORT.replace("Help {{name}} with their order. Be brief.\n", "|\n          Hi.\n          # Rules"),
    "alias.yaml": SHORT.replace("large:", "large: &large") + "      same: *large\n",
    "short.json": json.dumps(parse_document(SHADOWED, "x.yaml").data, indent="\t"),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_add_then_stop_gives_back_the_same_bytes(cli, name):
    path = write(name, LAYOUTS[name])
    ran = cli("shadow", "add", "support-bot", "small", path, "--rate", "100%", "--id", "new", "--for", "7d")
    assert ran.code == 0, ran.err
    assert "pairs" in ran.out
    assert explained(cli, path, "-c", "u1")["shadows"][-1]["id"] == "new"
    assert list_shadows(path)[-1].ends_at == pytest.approx((time.time() + 7 * 86_400) * 1000, abs=600_000)
    assert cli("shadow", "stop", "new", "--flags", path).code == 0
    assert path.read_bytes() == LAYOUTS[name].encode()


@pytest.mark.parametrize("name", ["flags.json", "flags.yaml"])
@pytest.mark.parametrize("data", [exported(), {"flagValues": {"support-bot": value("large", "gpt-4o")}}])
def test_shadows_are_added_to_launchdarklys_format(cli, name, data):
    path = write(name, data)
    for model in ("first", "second"):
        assert cli("shadow", "add", "support-bot", "tiny", "--model", model, "--rate", 1, "--tools", "replay").code == 0
        (shadow,) = explained(cli, "-c", "u1")["shadows"]
        assert (shadow["sampled"], shadow["tools"]) == (True, "replay")
        assert variations_of(read_flags(path)["flags"]["support-bot"])["tiny"]["model"]["name"] == model
        assert cli("flags", "check").code == cli("shadow", "stop", "support-bot").code == 0
        assert json.loads(cli("shadow", "list", "--json").out)["shadows"] == []


def test_a_shadow_is_added_to_one_rule(cli):
    write("flags.json", exported())
    assert cli("shadow", "add", "support-bot", "--variation", "small", "--rule", "r-pro").code == 0
    assert explained(cli, "-c", "u1")["shadows"] == []
    assert explained(cli, "-c", "u1", "-c", "plan=pro")["shadows"][0]["variation"] == "small"


def test_a_shadows_file_is_made_and_lies_over_the_flags(cli):
    write("flags.json", exported())
    local = ("--shadows", "shadows.yaml")
    assert cli("shadow", "add", "support-bot", "small", *local).code == 2
    assert not Path("shadows.yaml").exists()
    assert cli("shadow", "add", "support-bot", "--model", "mini", "--param", "top_p=0.5", *local).code == 0
    assert list_shadows(Path("shadows.yaml"))[0].changes == {"model": "mini", "parameters": {"top_p": 0.5}}
    assert explained(cli, "-c", "u1", *local)["shadows"][0]["source"] == "shadows.yaml"
    assert cli("shadow", "stop", "support-bot", "mini", *local).code == cli("flags", "check", *local).code == 0


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["support-bot", "mini"], '"mini" does not exist'),
        (["nobody", "small"], '"nobody" does not exist'),
        (["support-bot", "small", "--id", "s1"], "already"),
        (["support-bot", "small", "--rate", "25"], "0 to 1"),
        (["support-bot", "small", "--until", "2020-01-01"], "past"),
        (["support-bot", "small", "--rule", "pro"], 'rule "pro" does not exist'),
        (["support-bot", "--instructions", "{{#x}}"], "template"),
    ],
)
def test_a_wrong_shadow_leaves_the_file_alone(cli, args, cause):
    path = write("flags.yaml", SHADOWED)
    ran = cli("shadow", "add", *args)
    assert (ran.code, cause in ran.err, path.read_text()) == (2, True, SHADOWED)


def test_an_edit_that_would_reach_through_an_alias_is_refused(cli):
    text = SHADOWED.replace("support-bot:", "support-bot: &bot") + "  twin: *bot\n"
    path = write("flags.yaml", text)
    for config in ("support-bot", "twin"):
        assert "edit it by hand" in cli("shadow", "add", config, "large").err
    assert path.read_text() == text


def test_edits_at_once_all_land_and_keep_permissions_and_symlinks():
    real = write("real.yaml", SHORT)
    real.chmod(0o640)
    Path("flags.yaml").symlink_to(real)
    with ThreadPoolExecutor(4) as pool:
        entries = [new_entry("support-bot", "small", "1", name=name) for name in "abcd"]
        list(pool.map(add_shadow, [Path("flags.yaml")] * 4, entries))
    assert sorted(entry.id for entry in list_shadows(real)) == list("abcd")
    assert (real.stat().st_mode & 0o777, Path("flags.yaml").is_symlink(), len(list(Path().iterdir()))) == (
        0o640,
        True,
        2,
    )


def test_a_files_text_cannot_act_on_the_terminal(cli):
    write("flags.yaml", SHADOWED.replace("id: s1", 'id: "\\e[2Jx"'))
    assert "\\x1b[2Jx" in cli("shadow", "list").out


def test_init_never_overwrites(cli):
    write("app.py", "mine")
    assert "Left app.py" in cli("init").out
    assert (Path("app.py").read_text(), cli("flags", "check").code) == ("mine", 0)


def test_the_starter_app_runs_without_a_key_and_stores_its_pairs(cli, capsys, monkeypatch):
    from ldai.store.database import Store

    monkeypatch.setenv("LDAI_DB", "runs.db")
    cli("init", "demo")
    runpy.run_path("demo/app.py")
    assert "Shadows completed: 3" in capsys.readouterr().out
    with Store() as store:
        assert len(list(store.shadow_pairs())) == 3
