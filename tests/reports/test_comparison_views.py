"""The words, the diffs and the Markdown of a comparison."""

import dataclasses
import io
import shlex

import pytest
from hypothesis import given, strategies as st
from markdown_it import MarkdownIt

from ldai.compare.api import compare
from ldai.compare.result import Axis
from ldai.core.messages import Response, ToolCall, Usage
from ldai.reports import comparison_markdown, figures, html, pairs, status_line, terminal
from ldai.reports.bisect_command import bisect_command
from ldai.reports.colours import Paint
from ldai.reports.severity import fails
from tests.support.pairs import pairs as small_pairs
from tests.support.views import MARKUP, traffic


def compared(count, **options):
    found = compare(traffic(count, **options), semantic="lexical")
    return dataclasses.replace(found, config="support-bot", shadow_id="s1")


def answering(run, response, **changes):
    return run._replace(steps=(run.steps[0]._replace(response=response, **changes),))


texts = st.lists(st.sampled_from([*"ab .,\n\t語😀", "order", " the", "\u0301", "\ud800"]), max_size=40).map("".join)


@given(texts, texts)
def test_a_word_diff_spells_both_sides(baseline, candidate):
    pieces = pairs.word_diff(baseline, candidate)
    assert "".join(text for kind, text in pieces if kind != "added") == baseline
    assert "".join(text for kind, text in pieces if kind != "removed") == candidate


def test_a_word_diff_keeps_what_is_shared_and_drops_what_matches_by_chance():
    assert [text for _, text in pairs.word_diff("It will take 7 days", "It may take 8 days")] == [
        *("It", " will", " may", " take", " 7", " 8", " days")
    ]
    chance = pairs.word_diff("Your order left, and is due soon", "Sorry about this, I cannot help")
    assert [kind for kind, _ in chance] == ["removed", "added"]


def test_a_word_diff_of_a_huge_answer_ends_and_loses_nothing():
    baseline = " ".join(map(str, range(100_000)))
    pieces = pairs.word_diff(baseline, baseline.replace("7", "x"))
    assert "".join(text for kind, text in pieces if kind != "added") == baseline
    assert len(pieces) < pairs.MAX_WORDS


@pytest.mark.parametrize(
    ("name", "low", "high", "words"),
    [
        ("latency", -0.24, -0.11, "-24% to -11%"),
        ("cost", -0.9412, -0.9398, "-94.1% to -94.0%"),
        ("latency", -0.2, 0.1004, "-20.0% to +10.0%"),
        ("errors", -1.46, 1.46, "-100 to +100 pt"),
        ("errors", None, None, "no interval"),
    ],
)
def test_an_interval_is_worded_without_closing_it_or_passing_what_is_possible(name, low, high, words):
    assert figures.interval(Axis(name, "unclear", 0.1, True, 0, low, high)) == words


def test_a_status_that_the_interval_does_not_show_is_explained():
    assert "safety: worse because every pair is" in terminal.render([compared(4, refuse=1.0)])
    assert "because every pair" not in terminal.render([compared(60, refuse=0.5)])


def test_a_dearer_candidate_adds_cost_and_saves_nothing():
    dearer = compare([pair[::-1] for pair in traffic(20)], semantic="lexical")
    assert "Serving it would add $1." in terminal.render([dearer])
    assert "Monthly extra cost if served" in html.render([dearer])


def test_answers_that_open_alike_are_shown_from_where_they_part():
    [(old, new)] = traffic(1)
    opening = "Thank you for asking. " * 20
    found = compare(
        [(answering(old, Response(opening + "Yes.")), answering(new, Response(opening + "No.")))], semantic="lexical"
    )
    baseline, candidate = terminal.render([found], width=80).split("Worst pairs")[1].splitlines()[2:4]
    assert (baseline[-12:], candidate[-11:], baseline.split()[1]) == ("asking. Yes.", "asking. No.", "…")


def test_an_answer_that_ran_into_its_token_limit_is_called_cut_off():
    found = compare(small_pairs(1, candidate={"answer": "Order 0 is", "stop_reason": "max_tokens"}), semantic="lexical")
    assert "Worst pair 1: cut off" in comparison_markdown.render([found])
    assert "cut off by its token limit" in pairs.render([pairs.select(found)])


def test_a_tool_call_with_no_text_is_shown_as_the_answer():
    [(old, new)] = traffic(1)
    call = Response("", Usage(1, 1), tool_calls=(ToolCall("refund", {"order": "7", "amount": 5}),))
    found = compare([(old, answering(new, call))], semantic="lexical")
    for text in (terminal.render([found]), pairs.render([pairs.select(found)]), comparison_markdown.render([found])):
        assert 'refund(amount=5, order="7")' in text
        assert "(empty)" not in text


def test_what_the_judge_said_is_shown_and_what_it_could_not_rate_is_counted():
    def judge(request):
        if "10000" in request.messages[-1].content:
            return Response('{"winner": ', stop_reason="max_tokens")
        return '{"winner": "tie", "reasoning": "Both\\nhelp."}'

    found = compare(traffic(3, reword=1.0), semantic="lexical", judge="gpt-4o", handlers={"*": judge})
    assert pairs.render([pairs.select(found)]).count("Both help.") == 2
    for text in (terminal.render([found]), comparison_markdown.render([found]), html.render([found])):
        assert "1 judge max tokens" in text


def test_a_model_with_no_price_shows_no_cost_and_no_saving():
    def unpriced(run):
        return answering(run, run.response, request=run.steps[0].request._replace(model="in-no-table"))

    found = compare([(old, unpriced(new)) for old, new in traffic(8, reword=1.0)], semantic="lexical")
    assert "cost         not measured" in terminal.render([found])
    assert "$" not in terminal.render([found])
    assert "if served" not in html.render([found])


def test_a_control_is_labelled_and_need_not_be_promoted():
    promoted = dataclasses.replace(compared(4), verdict="promote")
    control = dataclasses.replace(promoted, verdict="wait", is_control=True)
    assert "(shadow s1, A/A control)" in terminal.render([control])
    assert (fails([promoted, control], "wait"), fails([control], "wait")) == (False, True)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda run: answering(run, Response("ok", Usage(0, 0)), duration_ms=0, cost=0.0),
        lambda run: answering(run, Response("ok"), cost=None),
        lambda run: answering(run, Response("a\ud800\x00", Usage(1, 10**9)), duration_ms=1e12),
        lambda run: answering(run, None, error="boom")._replace(status="failed", error="boom"),
        lambda run: run._replace(status="dropped", steps=()),
    ],
    ids=["free and instant", "no usage", "extreme", "failed", "dropped"],
)
@pytest.mark.parametrize("sides", [(True, False), (False, True), (True, True)])
def test_every_view_shows_odd_runs(spoil, sides):
    runs = [[spoil(run) if odd else run for run, odd in zip(pair, sides, strict=True)] for pair in traffic(14)]
    found = compare(runs, semantic="lexical", live=True)
    page = html.render([found]).split("<main>")[1].split('class="browser"')[0].split("</main>")[0]
    for text in (
        terminal.render([found]),
        comparison_markdown.render([found]),
        page,
        pairs.render([pairs.select(found)]),
    ):
        assert found.verdict in text.encode().decode().lower()
        assert not [word for word in ("nan", "inf", "None") for before in ' "+-$,' if before + word in text]


@pytest.mark.parametrize(
    "db", ["postgresql://ada:hunter2@db/runs", "postgresql://db/runs?user=ada&password=hunter2&sslmode=require"]
)
def test_the_bisect_command_holds_no_password(db):
    command = bisect_command(compared(4, refuse=1.0), db)
    assert "hunter2" not in command
    assert "ada" in command


def test_the_bisect_command_keeps_a_name_as_one_word():
    found = dataclasses.replace(compared(4, refuse=1.0), config="a'; echo $(b)")
    assert shlex.split(bisect_command(found, None))[4:] == ["--config", found.config]
    assert bisect_command(compared(4), None) is None


def test_recorded_text_adds_no_markup_or_mention_to_the_comment():
    found = dataclasses.replace(compared(6, refuse=1.0, extra=MARKUP), config=MARKUP, facts=(MARKUP,), reason=MARKUP)
    comment = comparison_markdown.render([dataclasses.replace(found, shadow_id="")])
    page = MarkdownIt("commonmark").enable("table").render(comment)
    assert not [tag for tag in ("<img", "<script", "<b>", "<a ", "<!--", "@octocat") if tag in page]
    assert (page.count("<table>"), page.count("<details>"), page.count("</details>")) == (1, 3, 3)


def test_the_comment_is_redacted_even_if_the_runs_were_not():
    comment = comparison_markdown.render([compared(4, refuse=1.0, extra=" Mail ada@example.com")])
    assert "[REDACTED:email]" in comment
    assert "example.com" not in comment
    failing = compare(small_pairs(1, candidate={"status": "failed", "error": "No ada@example.com"}), semantic="lexical")
    assert "example.com" not in comparison_markdown.render([failing])


def test_a_long_comment_loses_examples_and_keeps_every_verdict():
    comment = comparison_markdown.render([compared(4, refuse=1.0, extra=" long" * 400)] * 20)
    assert len(comment.encode()) <= 65_536
    assert (comment.count("Reject: "), comment.count("| safety |"), "Worst pair" in comment) == (20, 20, False)
    assert "Shortened" in comment


def test_colour_is_only_for_a_terminal_and_ends_with_each_line():
    found = compared(4, refuse=1.0, extra="\nmore\nlines")
    assert terminal.render([found], paint=Paint(True)).startswith("\x1b[1;31mREJECT\x1b[0m")
    for line in pairs.render([pairs.select(found)], Paint(True)).splitlines():
        assert line.count("\x1b[") == 2 * line.count("\x1b[0m")


@pytest.mark.parametrize(
    ("is_terminal", "quiet_for", "written"),
    [(True, 0, "\r\x1b[KJudging: 1,000 of 2,000\r\x1b[K"), (False, 0, ""), (True, 1e6, "")],
)
def test_progress_is_shown_only_for_long_work_on_a_terminal(is_terminal, quiet_for, written):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    with status_line.StatusLine(stream, quiet_for) as line:
        line.count("Judging", 1_000, 2_000)
    assert stream.getvalue() == written
