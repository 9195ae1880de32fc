"""Runs the examples of each page, in order, in one empty folder.

A fence with title="name" is written to that file. Other `python` fences run as scripts. An `sh` fence runs line by
line, and each line must exit 0, or N where it ends in `# exits N`.
"""

import re
from pathlib import Path

import pytest

from tests.support.pages import fences, run_page

ROOT = Path(__file__).parent.parent
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", [page for page in PAGES if any(fences(page))], ids=lambda page: page.stem)
def test_the_examples_of_a_page_run(page, tmp_path):
    run_page(page, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_every_statement_of_the_specification_names_tests_that_exist():
    statements = re.findall(r"^(\d+)\. (.*)", (ROOT / "TESTING.md").read_text(), flags=re.MULTILINE)
    assert [int(number) for number, _ in statements] == list(range(1, max(len(statements), 1) + 1))
    missing = []
    for number, text in statements:
        named = re.findall(r"`(tests/[\w/]+\.py)::(\w+)`", text)
        missing += [] if named else [f"{number} names no test"]
        missing += [f"{number}: {name}" for path, name in named if f"def {name}(" not in (ROOT / path).read_text()]
    assert missing == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), flags=re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}
