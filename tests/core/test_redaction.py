import json
import re
import subprocess
import sys

import pytest
from hypothesis import given, seed, strategies as st

from ldai.core.context import Context, Privacy
from ldai.core.errors import InputError
from ldai.core.messages import Message, Request, Response, Usage
from ldai.core.redaction import Redactor, read_redactor, redact, set_redactor
from ldai.core.run import ModelStep, Run
from ldai.core.run_format import dump_run
from tests.support.stored_runs import agent, served, user, variation

KEY = "sk-" + "Ab3dE6gH" * 4
CARD = "4111 " + "1111 " * 2 + "1111"


def test_every_vector_passes(shared):
    vectors = json.loads((shared / "vectors/redaction.json").read_text())
    for case in vectors["must_redact"]:
        cleaned = redact(case["before"] + "".join(case["parts"]) + case["after"])
        assert re.fullmatch(re.escape(case["before"]) + r"\[REDACTED:\w+\]" + re.escape(case["after"]), cleaned), case
        assert redact(cleaned) == cleaned
    for case in vectors["must_keep"]:
        assert redact(case["text"]) == case["text"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (rf"line\n{KEY}", r"line\n[REDACTED:openai_api_key]"),
        (f"q=my%20{KEY}", "q=my%20[REDACTED:openai_api_key]"),
        (f"\ud800{KEY}\0", "\ud800[REDACTED:openai_api_key]\0"),
        (r"To:\nada@example.com", r"To:\n[REDACTED:email]"),
        ("'ada@example.com','bo@example.org'", "'[REDACTED:email]','[REDACTED:email]'"),
        ("请发给ada@example.com谢谢", "请发给[REDACTED:email]谢谢"),
        (f"In 2024 {CARD} expired", "In 2024 [REDACTED:credit_card] expired"),
        (f"7,{CARD.replace(' ', '')},12", "7,[REDACTED:credit_card],12"),
        ("BE68 5390 0754 7034 EUR", "[REDACTED:iban] EUR"),
        ("postgres://app:p@ss@db.example.com/shop", "postgres://app:[REDACTED:password]@db.example.com/shop"),
        (r'"{\"password\": \"two words\"}"', r'"{\"password\": \"[REDACTED:password]\"}"'),
        ("my password is hunter22.", "my password is [REDACTED:password]."),
        ("from 203.0.113.9 and 2001:db8::ff00:42", "from [REDACTED:ipv4] and [REDACTED:ipv6]"),
    ],
)
def test_secrets_are_found_wherever_they_stand(text, expected):
    assert redact(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Your password: {{password}}",
        "password: must have eight letters",
        "token = get_token(user)",
        "api_key=os.environ['KEY']",
        "def login(password: str):",
        "pip install sk-learn-is-not-a-package-name",
        "http://127.0.0.1:8080 and a change of +123456789.50",
        "logo@2x.png",
        "git clone git@github.com:acme/shop.git",
    ],
)
def test_text_that_only_looks_secret_is_kept(text):
    assert redact(text) == text


PIECES = [KEY, CARD, "ada@example.com", "password=", "token: ", "Bearer ", "[REDACTED:email]", "+1202555", "://", "\\n"]


@given(st.lists(st.sampled_from(PIECES) | st.text(" .-@:\"'0123456789aZé\ud800", max_size=6)).map("".join))
def test_redacting_twice_equals_redacting_once(text):
    once = redact(f"{text} {KEY}")
    assert redact(once) == once
    assert once.endswith("]")


@pytest.mark.parametrize("unit", ["a", "a.", "a@", "1", "sk-", "eyJ", "-----BEGIN PRIVATE KEY-----", "://a:", "token="])
def test_text_made_to_cause_backtracking_is_done_in_one_pass(unit):
    # At this length a quadratic search would outlast the suite's timeout.
    assert redact(unit * (1_000_000 // len(unit)) + f" \n {KEY}").endswith("]")


def test_users_patterns_add_to_the_built_in_ones():
    redactor = Redactor({"ticket": r"T-(\d+)", "code": re.compile("abc+", re.IGNORECASE), "empty": "x*"})
    assert redactor.text("T-12 ABCC a@b.co") == "[REDACTED:ticket] [REDACTED:code] [REDACTED:email]"
    assert Redactor([r"\d{3}"]).text("no 123") == "no [REDACTED:custom]"
    with pytest.raises(InputError, match='"ahead" is not valid RE2'):
        Redactor({"ahead": "a(?=b)"})


def test_patterns_come_from_a_file_or_are_set_for_the_process(tmp_path, monkeypatch):
    (tmp_path / "patterns.yaml").write_text("ticket: 'T-\\d+'\n")
    monkeypatch.setenv("LDAI_REDACT_PATTERNS", str(tmp_path / "patterns.yaml"))
    assert redact("T-1 E-2") == "[REDACTED:ticket] E-2"
    set_redactor(Redactor({"staff": r"E-\d"}))
    try:
        assert redact("T-1 E-2") == "T-1 [REDACTED:staff]"
    finally:
        set_redactor(None)


def test_a_pattern_saved_with_a_separate_accent_still_matches():
    assert Redactor({"staff": "e\u0301-[0-9]"}).text("é-1 e-1") == "[REDACTED:staff] e-1"


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "a mapping of names"), ("- T-1", "a mapping of names"), ('t: "\\bT-1"', "backspace"), ("t: T(", "RE2")],
)
def test_a_file_of_patterns_that_would_miss_secrets_is_refused(tmp_path, text, message):
    (tmp_path / "patterns.yaml").write_text(text)
    with pytest.raises(InputError, match=f"patterns.yaml.*{message}"):
        read_redactor(tmp_path / "patterns.yaml")


def test_json_keeps_its_counts_and_loses_its_secrets():
    value = {
        "max_tokens": 512,
        "input_tokens": 12345678,
        "token": "the",
        "db_password": "pw",
        "note": [KEY],
        "a@b.co": 1,
    }
    assert Redactor().value(value) == {
        "max_tokens": 512,
        "input_tokens": 12345678,
        "token": "the",
        "db_password": "[REDACTED:password]",
        "note": ["[REDACTED:openai_api_key]"],
        "[REDACTED:email]": 1,
    }
    assert Redactor(allowlist_keys=["owner"]).value({"owner": "a@b.co"}) == {"owner": "a@b.co"}
    assert len(Redactor().value({"a@b.co": 1, "c@d.co": 2})) == 2


def test_a_run_loses_a_key_in_every_place_and_keeps_its_numbers():
    run = agent(result=KEY, argument=KEY)
    prompt = variation(prompt=f"Use {KEY}")
    other = served(KEY, KEY, using=prompt, variables={"name": KEY}, history=[{"role": "user", "content": [KEY]}])
    for dirty in (run, other._replace(error=KEY, tags={"k": KEY})):
        cleaned = Redactor().run(dirty)
        assert KEY not in dump_run(cleaned)
        assert cleaned.redacted
        assert (cleaned.usage, cleaned.steps[0].request.parameters) == (dirty.usage, {"max_tokens": 512})
    assert cleaned.variation.fingerprint == prompt.fingerprint
    assert not Redactor().run(served()).redacted


def test_private_attributes_go_from_the_prompt_the_answer_and_the_variables():
    attributes = user(name="Zoë Quill", age=512, country="US", plan="gold", _meta={"privateAttributes": ["name"]})
    context = Context("u1", attributes.attributes, Privacy(("age", "country")))
    using = variation(prompt="{{ldctx.name}}, {{ldctx.age}}, {{ldctx.country}}, {{ldctx.plan}}")
    answer = "Dear ZOË QUILL, tell us about USB order 5120."
    run = Redactor().run(served("Hi", answer, using=using, context=context, variables={"who": "Zoë Quill", "n": 512}))
    assert run.steps[0].request.messages[0].content == "[REDACTED:private], " * 3 + "gold"
    assert run.output == "Dear [REDACTED:private], tell us about USB order 5120."
    assert run.input.variables == {"who": "[REDACTED:private]", "n": "[REDACTED:private]"}
    assert run.steps[0].request.parameters == {"max_tokens": 512}
    assert (run.context, run.private) == (None, ())


def test_a_private_value_from_a_task_goes_even_when_written_as_json():
    for street in ('The "Mill"\nLane', "Große Straße"):
        run = Redactor().run(served(json.dumps({"street": street}), private=(street,)))
        assert run.input.content == '{"street": "[REDACTED:private]"}'


def test_a_picture_is_not_damaged():
    part = {"type": "image", "source": {"type": "base64", "data": "x/AIza" + "b" * 40}}
    step = ModelStep(Request("m", (Message("user", [part]),)), Response("", Usage()), 0, 0)
    run = Redactor().run(Run("r", "recorded", "t", "completed", 0, steps=(step,)))
    assert run.steps[0].request.messages[0].content == [part]


def test_a_pattern_pasted_with_a_no_break_space_matches_either_space():
    assert Redactor({"order": "Order\xa0[0-9]+"}).text("Order 1, Order\xa02") == "[REDACTED:order], [REDACTED:order]"


NAMES = st.sampled_from(["a", "password", "token", "url", "data", "type", "kept", "ada@example.com"])
TEXTS = NAMES | st.sampled_from(["Ada", "base64", "hunter2-hunter2", KEY, f"data:image/png;base64,/{KEY}"])
VALUES = st.recursive(
    TEXTS | st.just(7), lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner), max_leaves=6
)


@seed(1)
@given(st.lists(st.tuples(VALUES, st.sampled_from([(), ("Ada", "7", "a")]))))
def test_what_a_redactor_has_seen_before_changes_no_result(cases):
    used = Redactor(allowlist_keys="kept")
    for value, private in cases * 2:
        request = Request("m", parameters={"extra": value})
        run = Run("r", "recorded", "t", "completed", 0, 0, (ModelStep(request, None, 0, 0),), private=private)
        assert used.value(value, private) == Redactor(allowlist_keys="kept").value(value, private)
        assert used.run(run) == Redactor(allowlist_keys="kept").run(run)


def test_a_child_that_is_forked_while_another_thread_redacts_can_redact():
    script = """
import os, random, signal, threading, warnings, ldai
warnings.simplefilter("ignore")
# A long text of new shapes keeps RE2 at work, and holding its lock.
noise = lambda seed: random.Random(seed).randbytes(300_000).hex(" ", 3).replace("0", "@").replace("1", ".")
texts, done = [noise(seed) for seed in range(3)], threading.Event()
ldai.redact("ready")
def work():
    while not done.is_set():
        for text in texts: ldai.redact(text + "ada@example.com")
(worker := threading.Thread(target=work)).start()
for number in range(10):
    if not (child := os.fork()):
        signal.alarm(20)
        os._exit("[REDACTED:email]" not in ldai.redact(f"{noise(10 + number)} Ünï ada@example.com"))
    if status := os.waitpid(child, 0)[1]: break
done.set()
print(status)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "0\n"
