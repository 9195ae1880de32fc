"""Run ids, and fingerprints of content."""

import os
from hashlib import blake2b
from itertools import count
from time import time_ns

import mmh3

from ldai.core.values import Json, canonical


def _as_uuid(digits: str) -> str:
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"


_secret, _serial = bytearray(16), count()


def _reseed() -> None:
    _secret[:] = os.urandom(16)


_reseed()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reseed)


def new_id() -> str:
    """An unguessable UUID. Reading `os.urandom` here would make each request give up the interpreter's lock.

    The time keeps apart two copies of one snapshot of a process.
    """
    return _as_uuid(blake2b(_secret + b"%d %d" % (next(_serial), time_ns()), digest_size=16).hexdigest())


def child_id(parent_id: str, name: str) -> str:
    """The id of a run's shadow or judge. Every process derives the same one, so a task run twice is stored once."""
    return _as_uuid(digest(f"{parent_id}/{name}"))


def digest(text: str, key: bytes = b"") -> str:
    """128 bits of mmh3 as hex. It is fast, and not cryptographic."""
    return mmh3.mmh3_x64_128_digest(key + text.encode("utf-8", "surrogatepass")).hex()


def fingerprint(value: Json, key: bytes = b"") -> str:
    """Equal for equal JSON values."""
    return digest(canonical(value), key)
