"""A piece of a streamed answer."""

from typing import ClassVar, Literal


class Chunk:
    """Some text of the answer, as it arrives."""

    # There is no __init__: calling one would double the cost of a chunk.
    __slots__ = ("text",)
    type: ClassVar[Literal["chunk"]] = "chunk"
    text: str

    def __repr__(self) -> str:
        return f"Chunk({self.text!r})"


def chunk_of(text: str) -> Chunk:
    chunk = Chunk()
    chunk.text = text
    return chunk
