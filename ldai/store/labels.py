"""Names and ids in the form that both databases can index."""

from ldai.core.ids import digest

_MAX_LABEL = 150


def label(text: str) -> str:
    """Text as a column that is searched holds it: short enough to index, without NUL or a lone surrogate."""
    if len(text) <= _MAX_LABEL and text.isprintable():
        return text
    text = text.replace("\0", "\\0").encode(errors="backslashreplace").decode()
    return text if len(text) <= _MAX_LABEL else f"{text[: _MAX_LABEL - 33]}~{digest(text)}"
