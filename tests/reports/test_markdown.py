"""Recorded text cannot add markup, links or mentions to a comment, and a comment fits GitHub."""

import re
from html.parser import HTMLParser

import pytest
from hypothesis import example, given, strategies as st
from markdown_it import MarkdownIt

from ldai.reports import markdown

PIECES = [
    *"`*_[]()<>!|\\#@&~$:-+=. \n\r\t",
    *("```", "~~~", "1. ", "1) ", "---", "    ", "<b>", "</details>", "<!--", "&#64;", "\x1b[2J", "\ud800", "a"),
    *("@octocat", "#12", "GH-12", "https://example.com", "www.example.com", "a@example.com", ":tada:", "deadbeef1"),
    *("[a](http://example.com)", "![a](http://example.com/a.png)", "<img src=x>", "[^1]", "[a]: b"),
]
hostile = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
LINKED = re.compile(r"@\w|#\d|GH-\d|://|www\.|:\w+:|[0-9a-f]{7}|(?:^|\s)\$")


class Rendered(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(source))

    def handle_starttag(self, tag, _attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


@given(hostile)
@example("1. a")
@example("123) a")
def test_escaped_text_is_one_plain_paragraph_with_nothing_that_github_links(text):
    page = Rendered(markdown.escape(text) + " end")
    assert page.tags == ["p"]
    assert not LINKED.search(page.text)


@pytest.mark.parametrize("wrap", [markdown.escape, markdown.code, markdown.block])
def test_text_reads_as_it_was_written(wrap):
    text = r"Use **a** <b> & [c](d) for `e` \ at 3.5% @you #1 $5"
    assert Rendered(wrap(text)).text.replace("\u200b", "").strip() == text


@given(hostile)
def test_text_cannot_leave_its_code_or_its_block(text):
    source = f"{markdown.code('x' + text)} after\n\n{markdown.block(text)}\n\n# last"
    assert Rendered(source).tags == ["p", "code", "pre", "code", "h1"]
    assert not re.search(r"@\w", source)


@given(hostile)
@example("a\\|b")
def test_text_cannot_leave_its_table_cell(text):
    page = Rendered(markdown.table(["a", "b", "c"], [[markdown.code("x" + text), markdown.escape(text), "last"]]))
    assert page.tags == ["table", "thead", "tr", "th", "th", "th", "tbody", "tr", "td", "code", "td", "td"]
    assert page.text.split()[-1] == "last"


@given(hostile)
def test_text_cannot_leave_the_summary_of_a_folded_section(text):
    page = Rendered(markdown.details(text, "body"))
    assert page.tags == ["details", "summary", "p"]
    assert not LINKED.search(page.text)


def test_a_patch_is_kept_exactly():
    patch = "@@ -1 +1 @@\n-Write to help@example.com\n+```"
    assert Rendered(markdown.block(patch, "diff", exact=True)).text.strip() == patch


def test_a_long_block_says_how_much_is_left_out():
    assert "… 7,000 more characters" in markdown.block("a" * 9_000)


def test_a_comment_fits_github_and_no_fence_is_cut():
    blocks = [markdown.block("🙂" * 2_000)] * 50
    comment = markdown.fit(["# Verdict", *blocks, "the end"])
    page = Rendered(comment)
    assert 55_000 < len(comment.encode()) <= 65_536
    assert page.tags[0] == "h1"
    assert "the end" in page.text
    assert f"size limit: {50 - page.tags.count('pre')}." in page.text
    assert page.tags[-1] == "em"
