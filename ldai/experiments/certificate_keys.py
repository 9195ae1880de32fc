"""Ed25519 keys for certificates, kept in the PEM files that OpenSSL reads and writes."""

import base64
import hashlib
import os
import re
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ldai.core.documents import read_text
from ldai.core.errors import InputError
from ldai.core.extras import load_extra

_KEY_ID = re.compile(r"ed25519:[0-9a-f]{64}")
_MAX_KEY_BYTES = 2**20


class SigningKey(NamedTuple):
    """A private key, and its public half in base64."""

    private: Any
    public: str

    def sign(self, message: bytes) -> str:
        return base64.b64encode(self.private.sign(message)).decode()


def key_id(public: str) -> str:
    """The name by which a verifier can ask for a key without having its file."""
    return f"ed25519:{hashlib.sha256(base64.b64decode(public)).hexdigest()}"


def new_key(path: Path) -> str:
    """Write a private key that only its owner reads, and `PATH.pub` beside it. Returns the key's id."""
    public_path, pem = Path(f"{path}.pub"), _library("serialization")
    for taken in (path, public_path):
        if taken.exists():
            raise InputError(f"{taken} exists, and a key is never overwritten. Choose another name.")
    key = _library("asymmetric.ed25519").Ed25519PrivateKey.generate()
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()))
    public_path.write_bytes(key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo))
    return key_id(_encoded(key.public_key()))


def read_signing_key(path: str | os.PathLike[str]) -> SigningKey:
    key = _read(path, "Private", password=None)
    return SigningKey(key, _encoded(key.public_key()))


def identify(key: str | os.PathLike[str]) -> str:
    """The id of a key, given as its id or as its public file."""
    if isinstance(key, str) and _KEY_ID.fullmatch(key):
        return key
    if not os.path.exists(key):
        raise InputError(
            "A trusted key is the path of a .pub file, or an id that starts ed25519:. This one is neither."
        )
    return key_id(_encoded(_read(key, "Public")))


def signed_by(public: str, signature: str, message: bytes) -> bool:
    invalid = load_extra("cryptography.exceptions", "sign").InvalidSignature
    try:
        key = _library("asymmetric.ed25519").Ed25519PublicKey.from_public_bytes(base64.b64decode(public, validate=True))
        key.verify(raw := base64.b64decode(signature, validate=True), message)
    except invalid, ValueError:
        return False
    # Base64 has spare bits at its end, so several texts decode alike. Only the one that was written passes.
    return base64.b64encode(raw).decode() == signature


def _library(name: str) -> ModuleType:
    return load_extra(f"cryptography.hazmat.primitives.{name}", "sign")


def _encoded(public_key: Any) -> str:
    return base64.b64encode(public_key.public_bytes_raw()).decode()


def _read(path: str | os.PathLike[str], half: str, **options: None) -> Any:
    if "-----BEGIN" in str(path):
        raise InputError("Give the path of the key's file, not the key itself.")
    load = getattr(_library("serialization"), f"load_pem_{half.lower()}_key")
    unsupported = load_extra("cryptography.exceptions", "sign").UnsupportedAlgorithm
    text = read_text(path, _MAX_KEY_BYTES)
    try:
        key = load(text.encode(), **options)
    except ValueError, TypeError, unsupported:
        key = None
    if not isinstance(key, getattr(_library("asymmetric.ed25519"), f"Ed25519{half}Key")):
        raise InputError(
            f"{path}: not an Ed25519 {half.lower()} key in PEM form, without a passphrase. "
            '"ldai certify --new-key FILE" writes FILE, which signs, and FILE.pub, which verifies.'
        )
    return key
