"""Small inputs that would expand without bound are refused, in a process with a cap on memory and CPU time."""

import json
import subprocess
import sys

import pytest

from ldai.core.documents import parse_document

CAPPED = """
import json, pathlib, resource, sys
from ldai.core.errors import InputError
from ldai.core.prices import read_prices
from ldai.core.task_format import read_task
from ldai.flags.file import FileDataSource
from ldai.flags.local_shadows import LocalShadows
from ldai.rules.policy import read_policy

resource.setrlimit(resource.RLIMIT_DATA, (400 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
readers = {"flags": FileDataSource, "shadows": LocalShadows, "policy": read_policy, "prices": read_prices}
for path in pathlib.Path(sys.argv[1]).iterdir():
    for reader, read in readers.items() if path.suffix else [("task", lambda path: read_task(path.read_text()))]:
        try:
            read(path)
        except InputError as error:
            print(json.dumps([path.name, str(error)]))
        else:
            print(json.dumps([path.name, f"the {reader} reader took it"]))
"""

VALUES, DEPTH = "more than 1,000,000 values", "more than 100 levels deep"


def chained(first, each, count):
    return f"a0: &a0 {first}\n" + "".join(f"a{n}: &a{n} {each.replace('@', f'*a{n - 1}')}\n" for n in range(1, count))


FILES = {
    "aliases.yaml": (lambda: chained("[x]", "[@, @, @]", 40), VALUES),
    "merges.yaml": (lambda: chained("{x: 1}", "{<<: [@, @]}", 60), VALUES),
    "repeated-text.yaml": (lambda: chained("x" * 1000, "[@, @]", 17), "more than 32 MiB of text"),
    "cycle.yaml": (lambda: "a: &a [*a]", DEPTH),
    "deep.yaml": (lambda: "- " * 100_000, DEPTH),
    "deep-by-alias.yaml": (lambda: chained("[]", "[@]", 110), DEPTH),
    "number.yaml": (lambda: "a: 0x" + "f" * 5000, "number.yaml:1: a number of over 1,000 digits"),
    "large.yaml": (lambda: "#" * (2 * 2**20 + 1), "limit of 2 MiB"),
    "deep.json": (lambda: "[" * 100_000, DEPTH),
    "wide.json": (lambda: "[" + "[]," * 8_000_000 + "1]", VALUES),
    "large.json": (lambda: " " * (32 * 2**20 + 1), "limit of 32 MiB"),
    "deep-task": (lambda: "[" * 100_000, "nested too deeply"),
}


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, (text, _) in FILES.items():
        (folder / name).write_text(text())
    ran = subprocess.run([sys.executable, "-c", CAPPED, folder], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return [json.loads(line) for line in ran.stdout.splitlines()]


def test_every_reader_refuses_what_is_past_a_limit(refusals):
    assert {name for name, _ in refusals} == FILES.keys()
    assert [(name, error) for name, error in refusals if FILES[name][1] not in error] == []


def test_punctuation_in_json_text_does_not_count_as_values():
    prompt = '\\",[' * 1_000_001
    assert parse_document(json.dumps({"prompt": prompt}), "flags.json").data == {"prompt": prompt}
