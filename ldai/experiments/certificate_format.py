"""What a release certificate holds, and how its parts are hashed."""

import hashlib
import importlib
from pathlib import Path
from typing import Literal, TypedDict

from ldai.compare.result import Verdict
from ldai.core.errors import InputError
from ldai.core.values import Json, JsonObject, canonical

FORMAT = "ldai-certificate"
VERSION = 1


class Bound(TypedDict):
    """A file, or a folder of traces. `path` leads to it from the certificate's own folder."""

    role: str
    path: str
    digest: str


class Outcome(TypedDict):
    """The comparison with the baseline."""

    verdict: Verdict
    reason: str
    pairs: int
    missing: dict[str, int]
    axes: dict[str, dict[str, Json]]


class Gate(TypedDict):
    """The trace, checked against the policy. `blocking` means an error, a critical violation or a false formula."""

    passed: bool
    blocking: bool
    violations: dict[str, int]


class Signer(TypedDict):
    algorithm: Literal["ed25519"]
    public_key: str


class Certificate(TypedDict):
    """`cert_id` hashes every field above it, and `signature` signs `cert_id`."""

    format: str
    cert_version: int
    agent_id: str
    released_at: str
    trace_id: str | None
    runs: int
    models: list[str]
    prompt_hashes: list[str]
    tool_schemas: list[dict[str, str]]
    policy_hash: str | None
    files: list[Bound]
    method: dict[str, Json]
    regression_suite: Outcome | None
    gate: Gate | None
    signer: Signer | None
    cert_id: str
    signature: str | None


def value_digest(value: Json) -> str:
    return f"sha256:{hashlib.sha256(canonical(value).encode()).hexdigest()}"


def certificate_id(certificate: JsonObject) -> str:
    return value_digest({name: value for name, value in certificate.items() if name not in ("cert_id", "signature")})


def signed_message(cert_id: str) -> bytes:
    """The prefix keeps a signature that the key made for another purpose from passing as a certificate's."""
    return f"{FORMAT}\n{cert_id}".encode()


def path_digest(path: Path) -> str:
    """A file's bytes, so every record and its place; or the name and the digest of each trace in a folder."""
    if path.is_dir():
        files = importlib.import_module("ldai.store.agentlog").trace_files(path)
        return value_digest({file.relative_to(path).as_posix(): path_digest(file) for file in files})
    # A device or a pipe may never end, and cannot be read again.
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    with path.open("rb") as file:
        return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
