"""Run ids, and fingerprints of content."""

from os import urandom

import mmh3

from ldai.core.values import Json, canonical


def _as_uuid(digits: str) -> str:
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"


def new_id() -> str:
    """A random UUID, at a third of the cost of `str(uuid.uuid4())`."""
    return _as_uuid(urandom(16).hex())


def child_id(parent_id: str, name: str) -> str:
    """The id of a run's shadow or judge. Every process derives the same one, so a task run twice is stored once."""
    return _as_uuid(digest(f"{parent_id}/{name}"))


def digest(text: str, key: bytes = b"") -> str:
    """128 bits of mmh3 as hex. It is fast, and not cryptographic."""
    return mmh3.mmh3_x64_128_digest(key + text.encode("utf-8", "surrogatepass")).hex()


def fingerprint(value: Json, key: bytes = b"") -> str:
    """Equal for equal JSON values."""
    return digest(canonical(value), key)
