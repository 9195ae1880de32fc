"""Builds a GitHub comment in which recorded text stays text, within GitHub's size limit."""

import re
from collections.abc import Iterable, Sequence

from ldai.reports.text import clipped, one_line, printable

# GitHub allows 65,536 characters. Counting bytes instead is safe however it counts them.
MAX_COMMENT_BYTES = 65_000

_GAP = "\u200b"
_MARKUP = re.compile(r"[\\`*_\[\]~$#]|^[-+=]")
_LIST_NUMBER = re.compile(r"^\d+(?=[.)](?: |$))")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# GitHub finds mentions, issues, commits, addresses, emoji and maths after reading the escapes: only a gap stops them.
_LINKED = re.compile(r"[@#](?=\S)|:(?=[^\s:])|www(?=\.)|gh(?=-\d)|[0-9a-f]{6}(?=[0-9a-f])|(?=\$)", re.IGNORECASE)
_MENTION = re.compile(r"@(?=\w)")


def escape(text: str, limit: int = 1_000) -> str:
    """The text as one line of prose, with no markup, link or mention. Prefer `code` for what people may copy."""
    broken = _LINKED.sub(rf"\g<0>{_GAP}", one_line(text, limit))
    return _LIST_NUMBER.sub(r"\g<0>\\", _MARKUP.sub(r"\\\g<0>", broken)).translate(_ENTITIES)


def code(text: str, limit: int = 200) -> str:
    """The text as inline code, on one line."""
    line = _unmentioned(one_line(text, limit))
    if not line:
        return "*(empty)*"
    ticks = _ticks(line, 1)
    return f"{ticks} {line} {ticks}" if "`" in line or line.endswith("\\") else f"{ticks}{line}{ticks}"


def block(text: str, language: str = "text", limit: int = 2_000, *, exact: bool = False) -> str:
    """The text as a fenced block, which must start a line. `exact` is for a patch or a command that people copy."""
    body = printable(clipped(text, limit)).rstrip("\n")
    ticks = _ticks(body, 3)
    return f"{ticks}{language}\n{body if exact else _unmentioned(body)}\n{ticks}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table whose cells are already Markdown, as from `escape` or `code`."""

    def line(cells: Sequence[str]) -> str:
        # Parsers disagree on whether a backslash can escape the backslash that escapes a bar.
        return "| " + " | ".join(cell.replace("\\|", f"\\{_GAP}|").replace("|", "\\|") for cell in cells) + " |"

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)])


def details(summary: str, body: str) -> str:
    """A folded section. The summary is plain text, and the body is Markdown."""
    title = _LINKED.sub(rf"\g<0>{_GAP}", one_line(summary, 200)).translate(_ENTITIES)
    return f"<details>\n<summary>{title}</summary>\n\n{body}\n\n</details>"


def fit(sections: Iterable[str], limit: int = MAX_COMMENT_BYTES) -> str:
    """The sections as one comment. Earlier ones get room first, and none is cut, since that could open its fence."""
    kept, left_out, room = [], 0, limit - 100
    for section in filter(None, sections):
        if (size := len(section.encode()) + 2) <= room:
            kept.append(section)
            room -= size
        else:
            left_out += 1
    if left_out:
        kept.append(f"*Sections left out to fit GitHub's size limit: {left_out:,}.*")
    return "\n\n".join(kept) + "\n"


def _unmentioned(text: str) -> str:
    # GitHub ignores a mention in code, but bots that search a comment's source for their name do not.
    return _MENTION.sub(f"@{_GAP}", text)


def _ticks(text: str, fewest: int) -> str:
    return "`" * max(fewest, 1 + max(map(len, re.findall("`+", text)), default=0))
