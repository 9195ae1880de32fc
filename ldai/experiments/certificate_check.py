"""Checks a release certificate, offline: its own hash, the files that it binds, and who signed it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ldai.compare.result import Verdict
from ldai.core.documents import parse_document, read_text
from ldai.core.errors import InputError
from ldai.core.files import FilePath
from ldai.experiments import certificate_format as form
from ldai.experiments.certificate_format import Bound, Certificate
from ldai.experiments.certificate_keys import identify, key_id, signed_by

Signature = Literal["unsigned", "unknown_key", "trusted_key", "invalid"]


@dataclass(frozen=True)
class CheckedFile:
    role: str
    path: str
    state: Literal["unchanged", "changed", "missing", "skipped"]


@dataclass(frozen=True)
class Verification:
    """`valid` says that no check failed. `trusted` needs also a signature by a key that the verifier named.

    Anyone can make a valid certificate, with or without a key of their own. The fields after `files` are the
    certificate's claims, and are empty if it was altered.
    """

    valid: bool
    trusted: bool
    signature: Signature
    problems: tuple[str, ...]
    files: tuple[CheckedFile, ...] = ()
    key_id: str | None = None
    cert_id: str | None = None
    agent_id: str | None = None
    released_at: str | None = None
    verdict: Verdict | None = None
    reason: str | None = None
    policy_passed: bool | None = None


def verify(
    path: FilePath,
    *,
    trusted_keys: Iterable[FilePath] = (),
    moved: Mapping[str, FilePath | None] | None = None,
    root: FilePath | None = None,
    check_files: bool = True,
    require_promote: bool = False,
) -> Verification:
    """Check a certificate. Given `trusted_keys` (public key files, or ids), one of them must have signed it.

    Bound files are looked for from `root`, by default the certificate's folder. `moved` gives other places, by role.
    """
    trusted_ids = {identify(key) for key in trusted_keys}
    certificate = _read(path)
    if certificate is None:
        return _altered("The certificate was changed after it was issued: its contents do not match its cert_id.")
    signer, signature, signer_id = certificate["signer"], certificate["signature"], None
    if signer or signature is not None:
        message = form.signed_message(certificate["cert_id"])
        if not (signer and signature and signed_by(signer["public_key"], signature, message)):
            return _altered("The signature does not match the certificate.")
        signer_id = key_id(signer["public_key"])

    places = {role: Path(place) for role, place in (moved or {}).items() if place}
    folder = Path(path).parent if root is None else Path(root)
    files = tuple(
        _check(bound, places.get(bound["role"], folder / bound["path"]), check_files or bound["role"] in places)
        for bound in certificate["files"]
    )
    problems = [f"The certificate binds no {role}." for role in sorted(places.keys() - {file.role for file in files})]
    for file in files:
        if file.state == "changed":
            problems.append(f"The {file.role} has changed since it was certified: {file.path}")
        elif file.state == "missing":
            problems.append(f"The {file.role} is not at {file.path}. Say where it is with --root, or pass --no-files.")
    if trusted_ids and signer_id not in trusted_ids:
        problems.append(f"It is {'signed by a key that you did not name' if signer_id else 'not signed'}.")
    outcome, gate = certificate["regression_suite"], certificate["gate"]
    if require_promote and not (outcome and outcome["verdict"] == "promote"):
        problems.append(f"It holds {'the verdict ' + outcome['verdict'] if outcome else 'no verdict'}, not promote.")
    if require_promote and gate and gate["blocking"]:
        problems.append("Its trace breaks its policy.")
    return Verification(
        valid=not problems,
        trusted=not problems and signer_id in trusted_ids,
        signature="trusted_key" if signer_id in trusted_ids else "unknown_key" if signer_id else "unsigned",
        problems=tuple(problems),
        files=files,
        key_id=signer_id,
        cert_id=certificate["cert_id"],
        agent_id=certificate["agent_id"],
        released_at=certificate["released_at"],
        verdict=outcome["verdict"] if outcome else None,
        reason=outcome["reason"] if outcome else None,
        policy_passed=gate["passed"] if gate else None,
    )


def _altered(problem: str) -> Verification:
    return Verification(valid=False, trusted=False, signature="invalid", problems=(problem,))


def _read(path: FilePath) -> Certificate | None:
    """The certificate, or None if its id is not its hash."""
    name = str(path) if str(path).lower().endswith(".json") else f"{path}, read as .json"
    document = parse_document(read_text(path), name)
    data = document.data
    if not isinstance(data, dict) or not {"cert_id", "format"} & data.keys():
        raise InputError(f'{path}: not a certificate. "ldai certify" writes one.')
    if not {"format", "files"} & data.keys():
        raise InputError(
            f'{path}: a certificate of shadow-diff, which binds no response. Issue one with "ldai certify".'
        )
    if data.get("cert_id") != form.certificate_id(data):
        return None
    if (data.get("format"), data.get("cert_version")) != (form.FORMAT, form.VERSION):
        raise document.error(("cert_version",), f"this release reads version {form.VERSION} only. Upgrade ldai.")
    return document.parse(Certificate)


def _check(bound: Bound, path: Path, wanted: bool) -> CheckedFile:
    if not wanted:
        return CheckedFile(bound["role"], str(path), "skipped")
    try:
        same = form.path_digest(path) == bound["digest"]
    except InputError, OSError:
        return CheckedFile(bound["role"], str(path), "missing")
    return CheckedFile(bound["role"], str(path), "unchanged" if same else "changed")
