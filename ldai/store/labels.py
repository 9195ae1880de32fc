"""Names, ids, tags and contexts in the form that both databases can index."""

import re
from collections.abc import Mapping

from ldai.core.ids import digest
from ldai.core.pairing_keys import identity

_MAX_LABEL = 150
_HASHED = re.compile(r"hash:[0-9a-f]{32}")


def label(text: str) -> str:
    """Text as a column that is searched holds it: short enough to index, without NUL or a lone surrogate."""
    if len(text) <= _MAX_LABEL and text.isprintable():
        return text
    text = text.replace("\0", "\\0").encode(errors="backslashreplace").decode()
    return text if len(text) <= _MAX_LABEL else f"{text[: _MAX_LABEL - 33]}~{digest(text)}"


def marks_of(trace_id: str | None, tags: Mapping[str, str]) -> list[int]:
    """The numbers under which `ldai_marks` lists a run, the most telling first."""
    names = [f"{len(name)}:{name}={value}" for name, value in tags.items()]
    return [int(digest(name)[:15], 16) for name in ([f"trace={trace_id}", *names] if trace_id else names)]


def context_identity(kind: str, name: str, key: bytes) -> str:
    return identity(f"context/{kind}/{name}", key)


def conversation_identity(name: str, key: bytes) -> str:
    return name if _HASHED.fullmatch(name) else f"hash:{identity(f'conversation/{name}', key)}"
