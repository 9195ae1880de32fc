"""Builds HTML in which every string is text, unless it was made here."""

from collections.abc import Iterable
from html import escape

from ldai.reports.text import printable


class Markup(str):
    """HTML that is safe as it is."""


type Child = str | Iterable[Child] | None

_VOID = frozenset({"input", "link", "meta"})


def tag(selector: str, *children: Child, **attributes: str | float | None) -> Markup:
    """An element, as `tag("p.note", "text", aria_label="...")`. A child or attribute that is None is left out."""
    name, *classes = selector.split(".")
    listed = "".join(
        f' {key.replace("_", "-")}="{escape(printable(str(round(value, 1) if isinstance(value, float) else value)))}"'
        for key, value in {"class": " ".join(classes) or None, **attributes}.items()
        if value is not None
    )
    return Markup(f"<{name}{listed}>" if name in _VOID else f"<{name}{listed}>{_inner(children)}</{name}>")


def _inner(child: Child) -> str:
    if isinstance(child, str):
        return child if isinstance(child, Markup) else escape(printable(child), quote=False)
    return "".join(map(_inner, child or ()))
