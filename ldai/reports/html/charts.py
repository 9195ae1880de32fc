"""The page's charts, as SVG that the style sheet colours. Widths are percentages, so text keeps its size."""

import bisect
import math
from collections.abc import Callable, Mapping, Sequence

from ldai.compare.result import Axis, Look
from ldai.core.wording import counted, tally
from ldai.reports import figures
from ldai.reports.html.elements import Child, Markup, tag

_BINS = 36
_PLOT_HEIGHT = 110


def _percent(share: float) -> str:
    return f"{share * 100:.2f}%"


def _chart(kind: str, label: str, height: int, *shapes: Child) -> Markup:
    return tag(f"svg.{kind}", shapes, width="100%", height=height, role="img", aria_label=label)


def _upright(kind: str, share: float, top: float = 0, bottom: str | float = "100%") -> Markup:
    return tag(f"line.{kind}", x1=_percent(share), x2=_percent(share), y1=top, y2=bottom)


def _zone(start: float, end: float) -> Markup:
    return tag("rect.harm", x=_percent(start), width=_percent(end - start), height="100%")


def _place(margins: float) -> float:
    # Squeezing the far ends lets every row share one zero and one margin, and no interval leaves the picture.
    return 0.42 + (0.56 if margins > 0 else 0.40) * margins / (abs(margins) + 2.5)


def interval_legend() -> Markup:
    labels = (("better", 0.12), ("0", _place(0)), ("margin", _place(1)), ("worse", 0.9))
    texts = [tag("text", text, x=_percent(share), y=12, text_anchor="middle") for text, share in labels]
    return _chart("scale", "Interval against the margin", 16, texts)


def interval_bar(axis: Axis) -> Markup:
    """The estimate and its interval, against zero and the margin."""

    def at(value: float) -> float:
        return _place(value / (axis.margin or 0.01))

    shapes = [_zone(at(axis.margin), 1), _upright("zero", at(0)), _upright("margin", at(axis.margin))]
    if axis.name == "verbosity":
        shorter = at(1 / (1 + axis.margin) - 1)
        shapes += [_zone(0, shorter), _upright("margin", shorter)]
    if axis.allowance:
        shapes.append(_upright("allowance", at(axis.allowance), 8, 32))
    if axis.low is not None and axis.high is not None:
        shapes.append(tag("line.range", x1=_percent(at(axis.low)), x2=_percent(at(axis.high)), y1="50%", y2="50%"))
    if axis.estimate is not None:
        shapes.append(tag("circle.estimate", cx=_percent(at(axis.estimate)), cy="50%", r=5))
    label = f"{figures.interval(axis)}, against a margin of {figures.margin(axis)}"
    return _chart("interval", label, 40, shapes)


def growth(axis: Axis, looks: Sequence[Look]) -> Markup | None:
    """How the interval narrowed as pairs came in, on a log scale of pairs."""
    points = [(look.pairs, *look.axes[axis.name]) for look in looks if axis.name in look.axes]
    if len(points) < 2 or points[0][0] == points[-1][0]:
        return None
    first, last = points[0][0], points[-1][0]
    # The first intervals are far wider than the last, which matter most, so they run off the picture.
    later = points[len(points) * 2 // 3 :]
    top, bottom = max(axis.margin, *(point[3] for point in later)), min(0, *(point[2] for point in later))
    padding = (top - bottom) * 0.35 or 0.01

    def y(value: float) -> float:
        return min(max(_PLOT_HEIGHT * (top + padding - value) / (top - bottom + 2 * padding), -1e4), 1e4)

    def trace(column: int) -> list[str]:
        return [f"{100 * math.log(p[0] / first) / math.log(last / first):.1f},{y(p[column]):.1f}" for p in points]

    curves = tag(
        "svg",
        tag("rect.harm", width=100, height=y(axis.margin)),
        tag("polygon.band", points=" ".join(trace(3) + trace(2)[::-1])),
        tag("line.zero", x2=100, y1=y(0), y2=y(0)),
        tag("line.margin", x2=100, y1=y(axis.margin), y2=y(axis.margin)),
        tag("polyline.trend", points=" ".join(trace(1))),
        viewBox=f"0 0 100 {_PLOT_HEIGHT}",
        preserveAspectRatio="none",
        height=_PLOT_HEIGHT,
    )
    labels = [
        tag("text.inset", f"margin {figures.margin(axis)}", x=4, y=max(y(axis.margin) - 4, 11)),
        tag("text.inset", "0", x=4, y=y(0) + 12),
        *_ticks([(0, f"{first:,}"), (1, counted(last, "pair"))]),
    ]
    label = f"The interval of {axis.name} from {first:,} to {last:,} pairs. It ends at {figures.interval(axis)}."
    return _chart("growth", label, _PLOT_HEIGHT + 20, curves, labels)


def histogram(name: str, sides: Mapping[str, Sequence[float]], show: Callable[[float], str]) -> Markup:
    """Both sides' sorted values on one log scale. The bins at the ends take the outliers."""
    positive = [side[bisect.bisect_right(side, 0) :] or [max(s[-1] for s in sides.values())] for side in sides.values()]
    low = min(side[len(side) // 1000] for side in positive) / 1.1
    ratio = max(side[-1 - len(side) // 1000] for side in positive) * 1.1 / low
    shares = {}
    for side, values in sides.items():
        cuts = [0, *(bisect.bisect_left(values, low * ratio ** (n / _BINS)) for n in range(1, _BINS)), len(values)]
        shares[side] = [(cuts[n + 1] - cuts[n]) / len(values) for n in range(_BINS)]
    scale = (_PLOT_HEIGHT - 4) / max(map(max, shares.values()))
    bars = [
        tag(
            f"rect.{side}",
            tag("title", f"{side}: {share:.1%} near {show(low * ratio ** ((n + 0.5) / _BINS))}"),
            x=_percent((n + 0.08 + 0.42 * order) / _BINS),
            width=_percent(0.42 / _BINS),
            y=_PLOT_HEIGHT - max(share * scale, 1),
            height=max(share * scale, 1),
        )
        for order, (side, column) in enumerate(shares.items())
        for n, share in enumerate(column)
        if share
    ]
    floor = tag("line.zero", x2="100%", y1=_PLOT_HEIGHT, y2=_PLOT_HEIGHT)
    ticks = _ticks([(n / 3, show(low * ratio ** (n / 3))) for n in range(4)])
    return _chart("histogram", f"How {name} is spread on each side", _PLOT_HEIGHT + 20, bars, floor, ticks)


def stacked(counts: Mapping[str, int]) -> Markup:
    """One bar, divided by share."""
    total, start, parts = sum(counts.values()), 0, []
    for name, count in counts.items():
        if count:
            size = {"x": _percent(start / total), "width": _percent(count / total), "height": "100%"}
            parts.append(tag(f"rect.{name}", tag("title", tally({name: count})), **size))
            start += count
    return _chart("stacked", tally(counts), 14, parts)


def _ticks(labels: Sequence[tuple[float, str]]) -> list[Markup]:
    anchors = {0.0: "start", 1.0: "end"}
    return [
        tag("text", text, x=_percent(share), y=_PLOT_HEIGHT + 15, text_anchor=anchors.get(share, "middle"))
        for share, text in labels
    ]
