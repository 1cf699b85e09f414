"""The chains' heads, signed with a key that the database never sees."""

from datetime import datetime
from pathlib import Path

import msgspec
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from scorestream.errors import ScorestreamError
from scorestream.tables import private_output
from scorestream_registry.verification.chains import SignedHead

_PEM = serialization.Encoding.PEM


class BadSignature(ScorestreamError):
    """A finding, unlike a file that cannot be read."""


class Checkpoint(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    signed_at: datetime
    signed_by: str
    heads: dict[str, SignedHead]


class _Signed(msgspec.Struct, forbid_unknown_fields=True):
    checkpoint: Checkpoint
    signature: str


def sign(checkpoint: Checkpoint, key: Ed25519PrivateKey) -> bytes:
    """The contents of a checkpoint's file."""
    signed = _Signed(checkpoint, key.sign(_message(checkpoint)).hex())
    return msgspec.json.format(msgspec.json.encode(signed)) + b"\n"


def read_checkpoint(path: Path, key: Ed25519PublicKey) -> Checkpoint:
    try:
        signed = msgspec.json.decode(path.read_text("utf-8-sig"), type=_Signed)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise ScorestreamError(
            f"{path} is not a checkpoint as `audit checkpoint` writes it"
        ) from None
    try:
        key.verify(bytes.fromhex(signed.signature), _message(signed.checkpoint))
    except (InvalidSignature, ValueError):
        raise BadSignature(f"{path} is altered, or was signed with another key") from None
    return signed.checkpoint


def create_key(path: Path, public_path: Path) -> None:
    key = Ed25519PrivateKey.generate()
    with private_output(path) as stream:
        pkcs8 = serialization.PrivateFormat.PKCS8
        stream.write(key.private_bytes(_PEM, pkcs8, serialization.NoEncryption()))
    spki = serialization.PublicFormat.SubjectPublicKeyInfo
    public_path.write_bytes(key.public_key().public_bytes(_PEM, spki))


def read_private_key(path: Path) -> Ed25519PrivateKey:
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise ScorestreamError(f"{path} is not an Ed25519 private key in PEM, without a passphrase")
    return key


def read_public_key(path: Path) -> Ed25519PublicKey:
    if not path.exists():
        raise ScorestreamError(f"there is no public key at {path}: name it with --public-key")
    try:
        key = serialization.load_pem_public_key(path.read_bytes())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise ScorestreamError(f"{path} is not an Ed25519 public key in PEM")
    return key


def _message(checkpoint: Checkpoint) -> bytes:
    return b"scorestream checkpoint 1\n" + msgspec.json.encode(checkpoint, order="sorted")
