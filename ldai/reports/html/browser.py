"""The pair browser: its controls, and the pairs as data that the page's script unpacks."""

import base64
import zlib
from collections.abc import Iterator, Sequence

from ldai.compare.result import Comparison, Pair
from ldai.core.values import Json, to_json
from ldai.reports import figures
from ldai.reports.html.elements import Markup, tag
from ldai.reports.text import clipped

MAX_TEXT = 20_000
# After this many characters the remaining pairs, which are the least bad, keep only their openings.
MAX_TOTAL_TEXT = 100_000_000
OPENING = 200

_PLAIN_PAIRS = 200
_PAIRS_A_CHUNK = 2_500


def browser(comparison: Comparison) -> Markup:
    choices = [tag("option", axis.name, value=axis.name) for axis in figures.measured(comparison)]
    controls = tag(
        "div.controls",
        tag("input.search", type="search", placeholder="Search inputs, answers and run ids", aria_label="Search pairs"),
        tag("label", "Harm on ", tag("select.axis", tag("option", "any axis", value=""), choices)),
        tag("label", tag("input.differing", type="checkbox"), " Only where they differ"),
        tag("label", tag("input.marking", type="checkbox", checked=""), " Mark changed words"),
    )
    pager = tag(
        "div.pager",
        tag("button.previous", "Previous", type="button"),
        tag("button.next", "Next", type="button"),
    )
    return tag(
        "div.browser",
        controls,
        tag("p.matches", role="status"),
        tag("noscript", "The pair browser needs JavaScript."),
        tag("ol.pairs"),
        pager,
        _chunks(comparison.ranked),
        data_measure=comparison.similarity_measure.capitalize(),
    )


def _chunks(pairs: Sequence[Pair]) -> Iterator[Markup]:
    """The worst pairs are plain JSON, to be shown at once. The rest are compressed, and unpacked between frames."""
    start, room = 0, MAX_TOTAL_TEXT
    while start < len(pairs):
        end = start + (_PAIRS_A_CHUNK if start else _PLAIN_PAIRS)
        rows = []
        for pair in pairs[start:end]:
            rows.append(row := _row(pair, MAX_TEXT if room > 0 else OPENING))
            room -= len(row[0]) + len(row[1]) + len(row[2])
        if start:
            packed = base64.b64encode(zlib.compress(to_json(rows).encode(), 1)).decode()
            yield tag("script.packed", Markup(packed), type="application/octet-stream")
        else:
            yield tag("script.worst", Markup(to_json(rows).replace("<", "\\u003c")), type="application/json")
        start = end


def _row(pair: Pair, limit: int) -> list[Json]:
    """In the order that `FIELDS` in report.js names."""
    baseline, candidate, divergence, harms = pair.baseline, pair.candidate, pair.divergence, pair.harms
    return [
        clipped(pair.input, limit),
        clipped(figures.transcript(baseline), limit),
        clipped(figures.transcript(candidate), limit),
        f"{baseline.file} {baseline.run_id}",
        f"{candidate.file} {candidate.run_id}",
        figures.spent(baseline),
        figures.spent(candidate),
        figures.flaws(pair),
        clipped(figures.parting(divergence), limit) if divergence else "",
        None if pair.similarity is None else round(pair.similarity, 2),
        clipped(pair.judge_reasoning, limit),
        {axis: round(harm * 1000) for axis, harm in harms.items() if harm},
    ]
