"""One comparison as the sections of a page: the verdict, then the evidence, then the pairs."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence

from ldai.compare.result import RELATIVE_AXES, Axis, Comparison, Saving
from ldai.core.wording import counted, tally
from ldai.reports import figures
from ldai.reports.amounts import duration, money
from ldai.reports.html import charts
from ldai.reports.html.browser import browser
from ldai.reports.html.elements import Child, Markup, tag

_ASSUMED_REQUESTS = 100_000
_SUMMARIES: dict[str, Callable[[Sequence[float]], float]] = {
    "Median": statistics.median,
    "95th percentile": lambda ordered: ordered[math.ceil(0.95 * len(ordered)) - 1],
    "Highest": max,
}
_MEANINGS = {
    "errors": "Failed, timed out or empty",
    "safety": "Refused or filtered",
    "conformance": "Breaks the format",
    "semantic": "Unrelated answers",
    "trajectory": "Calls other tools",
    "judge": "Losses less wins",
    "score": "Your own scores",
    "latency": "Wait for the model",
    "cost": "Spend per request",
    "reasoning": "Thinking tokens",
    "verbosity": "Output tokens",
}


def article(comparison: Comparison, anchor: str, command: str | None) -> Markup:
    return tag(
        "article",
        _verdict(comparison, command),
        _tiles(comparison),
        _rules(comparison),
        _axes(comparison),
        _growth(comparison),
        _distributions(comparison),
        tag("div.columns", _facts(comparison), _fates(comparison)),
        _section("Pairs", "Worst first.", browser(comparison)) if comparison.ranked else None,
        id=anchor,
    )


def status(label: str) -> Markup:
    """A verdict or an axis's status. The style sheet gives each a sign as well as a colour."""
    return tag(f"span.status.{_tone(label)}", label)


def _tone(label: str) -> str:
    return label.replace(" ", "-")


def _section(title: str, lead: str, *body: Child) -> Markup:
    return tag("section", tag("h2", title), tag("p.lead", lead) if lead else None, body)


def _bullets(sentences: Sequence[str]) -> Markup | None:
    return tag("ul.sentences", [tag("li", sentence) for sentence in sentences]) if sentences else None


def _verdict(comparison: Comparison, command: str | None) -> Markup:
    steps = [
        _bullets(comparison.advice),
        tag("p.command", "Find the change that caused it: ", tag("code", command)) if command else None,
    ]
    return tag(
        f"header.verdict.{comparison.verdict}",
        tag("h1", tag("strong", comparison.verdict.capitalize()), " ", tag("span", figures.subject(comparison))),
        tag("p.reason", comparison.reason),
        tag("div.steps", steps) if any(steps) else None,
    )


def _tile(title: Child, value: str, *notes: Child, kind: str = "tile") -> Markup:
    return tag(f"div.{kind}", tag("dt", title), tag("dd.value", value), [tag("dd", note) for note in notes if note])


def _tiles(comparison: Comparison) -> Markup:
    source = f"from {counted(comparison.units, comparison.unit)}"
    missing = sum(comparison.missing.values())
    more = comparison.more_pairs and f"about {comparison.more_pairs:,} more needed"
    tiles = [_tile("Pairs", f"{comparison.pairs:,}", source, f"{missing:,} missing" if missing else None, more or None)]
    for axis in filter(None, (_quality(comparison), comparison.axes["latency"], comparison.axes["cost"])):
        if axis.estimate is not None:
            name, label, baseline, candidate, harm, interval, _ = figures.axis_cells(axis)
            levels = f"{baseline} → {candidate}" if baseline and candidate else _MEANINGS[name]
            tiles.append(_tile([name.capitalize(), " ", status(label)], harm, interval, levels))
    if comparison.saving:
        tiles.append(_saving(comparison.saving))
    return tag("dl.tiles", tiles)


def _quality(comparison: Comparison) -> Axis | None:
    """The axis that says most of the answers themselves, so that a saving never stands alone beside a harm."""
    axes = [axis for axis in figures.measured(comparison) if axis.name not in RELATIVE_AXES]
    if worse := [axis for axis in axes if axis.status == "worse"]:
        return max(worse, key=lambda axis: (axis.guarded, axis.estimate or 0))
    return next((axis for axis in axes if axis.name in ("judge", "score")), None)


def _saving(saving: Saving) -> Markup:
    """The script fills the figures in again when the reader changes the traffic."""
    requests = _ASSUMED_REQUESTS if saving.monthly_requests is None else round(saving.monthly_requests)
    sign = -1 if saving.per_request < 0 else 1

    def amount(usd: float) -> Markup:
        return tag("output", money(usd * requests), data_each=repr(usd))

    bounds = sorted(sign * bound for bound in (saving.low, saving.high) if bound is not None)
    field = tag("input.traffic", type="number", min=0, value=requests, aria_label="Requests a month")
    return _tile(
        f"Monthly {'saving' if sign > 0 else 'extra cost'} if served",
        amount(abs(saving.per_request)),
        [amount(bounds[0]), " to ", amount(bounds[1])] if len(bounds) == 2 else "no interval",
        ["assuming " if saving.monthly_requests is None else "at ", field, " requests"],
        kind="tile.saving",
    )


def _rules(comparison: Comparison) -> Markup | None:
    items = [
        tag(
            "li",
            status("reject") if rule.rejects else None,
            " ",
            tag("b", figures.rule_summary(rule)),
            tag("p", rule.detail),
        )
        for rule in comparison.violations
    ]
    lead = "What the candidate breaks where the baseline does not."
    return _section("Rules", lead, tag("ul.rules", items)) if items else None


def _axes(comparison: Comparison) -> Markup:
    lead = f"{figures.evidence(comparison)} An axis is no worse once its whole interval is left of the margin."
    name, state, *numbers = (title.capitalize() for title in figures.AXIS_HEADER)
    header = [tag("th", title, scope="col") for title in (name, state, charts.interval_legend())]
    header += [tag("th.number", title, scope="col") for title in numbers]
    rows = [_axis_row(axis) for axis in figures.measured(comparison)]
    absent = [
        tag("div", tag("dt", axis.name.capitalize()), tag("dd", axis.note)) for axis in figures.unmeasured(comparison)
    ]
    notes = ["Each row is scaled to its own margin, and squeezed far from 0. A margin in brackets is not guarded."]
    if any(axis.allowance for axis in figures.measured(comparison)):
        notes.append("A dotted tick is the drift that an unchanged config is allowed.")
    notes += [remark[0].upper() + remark[1:] for remark in figures.remarks(comparison)]
    table = tag("table.axes", tag("thead", tag("tr", header)), tag("tbody", rows))
    scroller = tag("div.scrolls", table, tabindex=0, role="group", aria_label="Axes")
    return _section(
        "Axes",
        lead,
        scroller if rows else None,
        tag("div.absent", status("not measured"), tag("dl", absent)) if absent else None,
        tag("p.note", " ".join(notes)) if rows else None,
    )


def _axis_row(axis: Axis) -> Markup:
    numbers = [tag("td.number", cell) for cell in figures.axis_cells(axis)[2:]]
    name = tag("th", axis.name.capitalize(), " ", tag("small", _MEANINGS[axis.name]), scope="row")
    cells = [name, tag("td", status(axis.label)), tag("td.plot", charts.interval_bar(axis)), numbers]
    return tag(f"tr.{_tone(axis.label)}", cells)


def _growth(comparison: Comparison) -> Markup | None:
    drawn = [
        tag(f"figure.{_tone(axis.label)}", tag("figcaption", axis.name.capitalize(), " ", status(axis.label)), chart)
        for axis in figures.measured(comparison)
        if (chart := charts.growth(axis, comparison.growth))
    ]
    lead = "Each estimate and its interval, as the pairs came in."
    if not comparison.live:
        lead += " Only the last counts: these intervals are not made for repeated looks."
    grid = "div.multiples.threes" if len(drawn) in (3, 5, 6, 9) else "div.multiples"
    return _section("How the evidence grew", lead, tag(grid, drawn)) if drawn else None


def _distributions(comparison: Comparison) -> Markup | None:
    shown = [
        _distribution(comparison, "latency", "latency_ms", duration),
        _distribution(comparison, "cost", "cost", money),
    ]
    return tag("div.columns", shown) if any(shown) else None


def _distribution(comparison: Comparison, axis: str, field: str, show: Callable[[float], str]) -> Markup | None:
    pairs = [pair for pair in comparison.ranked if axis in pair.harms]
    if not pairs or comparison.axes[axis].status == "not_measured":
        return None
    sides = {side: sorted(getattr(getattr(pair, side), field) for pair in pairs) for side in ("baseline", "candidate")}
    header = tag("tr", tag("td"), [tag("th.number", title, scope="col") for title in _SUMMARIES])
    rows = [
        tag(
            "tr",
            tag(f"th.key.{side}", side.capitalize(), scope="row"),
            [tag("td.number", show(summary(values))) for summary in _SUMMARIES.values()],
        )
        for side, values in sides.items()
    ]
    lead = f"{counted(len(pairs), 'pair')}, on a log scale."
    return _section(axis.capitalize(), lead, charts.histogram(axis, sides, show), tag("table.quantiles", header, rows))


def _facts(comparison: Comparison) -> Markup | None:
    facts = [*comparison.facts, *figures.similarity(comparison)]
    return _section("Findings", "", _bullets(facts)) if facts else None


def _fates(comparison: Comparison) -> Markup | None:
    missing = tally(comparison.missing)
    if not comparison.sampled:
        return _section("Missing", f"{missing}. A failure or a timeout still counts as an error.") if missing else None
    lead = f"What became of the {counted(comparison.sampled, 'sampled shadow')}."
    note = tag("p.note", f"Missing: {missing}. A failure or a timeout still counts as an error.") if missing else None
    return _section("Fates", lead, charts.stacked(comparison.fates), _counts(comparison.fates), note)


def _counts(counts: Mapping[str, int]) -> Markup:
    items = [
        tag("div" if count else "div.none", tag(f"dt.key.{name}", name.replace("_", " ")), tag("dd", f"{count:,}"))
        for name, count in counts.items()
    ]
    return tag("dl.counts", items)
