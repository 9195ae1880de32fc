"""Comparisons as one HTML page that needs no network and no other file."""

import base64
import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from ldai.compare.options import Options
from ldai.compare.result import Comparison
from ldai.reports import figures
from ldai.reports.bisect_command import bisect_command
from ldai.reports.html.elements import Markup, tag
from ldai.reports.html.sections import article, status


def render(comparisons: Sequence[Comparison], db: str | None = None, options: Options | None = None) -> str:
    """`db` and `options` are as the user gave them, for the command that a rejection suggests."""
    style, script = (Markup(Path(__file__).with_name(name).read_text("utf-8")) for name in ("report.css", "report.js"))
    # Should any text ever escape, the browser still runs and loads nothing but these two.
    policy = f"default-src 'none'; base-uri 'none'; img-src data:; style-src {_hash(style)}; script-src {_hash(script)}"
    title = "ldai report"
    if len(comparisons) == 1:
        title = f"{comparisons[0].verdict.capitalize()}: {figures.subject(comparisons[0])}"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("link", rel="icon", href="data:,"),
        tag("style", style),
    )
    masthead = tag(
        "header.masthead",
        tag("b", "ldai"),
        tag("span", f"Report of {datetime.now(UTC):%Y-%m-%d %H:%M} UTC"),
        tag("button.theme", "Light / dark", type="button"),
    )
    links = [
        tag("a", status(comparison.verdict), " ", name, href=f"#comparison-{number}")
        for number, (comparison, name) in enumerate(zip(comparisons, _names(comparisons), strict=True), 1)
    ]
    articles = [
        article(comparison, f"comparison-{number}", bisect_command(comparison, db, options))
        for number, comparison in enumerate(comparisons, 1)
    ]
    body = tag(
        "body",
        masthead,
        tag("nav", links, aria_label="Comparisons") if len(links) > 1 else None,
        tag("main", articles or tag("section", tag("h1", figures.NOTHING_TO_COMPARE))),
        tag("script", script),
    )
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def _names(comparisons: Sequence[Comparison]) -> list[str]:
    """The shortest form that tells the comparisons apart."""
    several = len({comparison.config for comparison in comparisons}) > 1
    short = [f"{each.config}: {each.candidate}" if several else each.candidate for each in comparisons]
    return short if len(set(short)) == len(short) else list(map(figures.subject, comparisons))


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
