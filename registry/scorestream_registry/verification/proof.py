"""Verifying the log against a checkpoint's file, and signing the next checkpoint."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Engine

from scorestream.errors import ScorestreamError
from scorestream.tables import private_output
from scorestream_registry.database.connection import reading
from scorestream_registry.database.session import actor, now
from scorestream_registry.verification import checkpoints
from scorestream_registry.verification.chains import check_chains
from scorestream_registry.verification.checkpoints import BadSignature, Checkpoint
from scorestream_registry.verification.findings import IntegrityFault
from scorestream_registry.verification.verify import Verification, verify

DEFAULT_CHECKPOINT = Path("scorestream-checkpoint.json")
DEFAULT_KEY = Path("scorestream-checkpoint.key")
DEFAULT_PUBLIC_KEY = DEFAULT_KEY.with_suffix(".pub")


class Signing(NamedTuple):
    """What came of signing a checkpoint."""

    findings: list[IntegrityFault]
    """Why nothing was signed. Empty if it was."""
    checkpoint: Checkpoint | None = None
    content: bytes = b""
    """What was written to the file."""
    previous: Path | None = None
    """The checkpoint that it extends."""
    made_key: bool = False


def verify_log(
    engine: Engine,
    checkpoint_path: Path | None = None,
    public_key_path: Path = DEFAULT_PUBLIC_KEY,
    progress: Callable[[int], object] = lambda _: None,
) -> Verification:
    """Verify against a checkpoint: this one, or else the default one if it exists."""
    if checkpoint_path is None and DEFAULT_CHECKPOINT.exists():
        checkpoint_path = DEFAULT_CHECKPOINT
    if checkpoint_path is None:
        return verify(engine, None, progress)
    key = checkpoints.read_public_key(public_key_path)
    try:
        checkpoint = checkpoints.read_checkpoint(checkpoint_path, key)
    except BadSignature as error:
        return Verification("failed", [IntegrityFault(str(error), "checkpoint")])
    return verify(engine, checkpoint, progress)


def sign_checkpoint(
    engine: Engine,
    key_path: Path = DEFAULT_KEY,
    output: Path = DEFAULT_CHECKPOINT,
    previous: Path | None = None,
) -> Signing:
    """Sign the head of every chain, if they extend `previous`, or else what is at `output`.

    On first use the key is made, with its public half in a `.pub` file beside it.
    """
    previous = previous or (output if output.exists() else None)
    with reading(engine) as connection:
        made_key = _make_key_if_first(key_path, previous)
        key = checkpoints.read_private_key(key_path)
        try:
            last = checkpoints.read_checkpoint(previous, key.public_key()) if previous else None
        except BadSignature as error:
            return Signing([IntegrityFault(str(error), "checkpoint")])
        chains = check_chains(connection, last.heads if last else {})
        if chains.findings:
            return Signing(chains.findings, made_key=made_key)
        checkpoint = Checkpoint(now(connection), actor(connection), chains.heads)
    content = checkpoints.sign(checkpoint, key)
    with private_output(output) as stream:
        stream.write(content)
    return Signing([], checkpoint, content, previous, made_key)


def _make_key_if_first(path: Path, previous: Path | None) -> bool:
    if path.exists():
        return False
    public_path = path.with_suffix(".pub")
    if previous or public_path.exists() or public_path == path:
        raise ScorestreamError(
            f"there is no key at {path}, but one was in use: name the signing key with --key"
        )
    checkpoints.create_key(path, public_path)
    return True
