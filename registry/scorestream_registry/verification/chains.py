"""Checking that seals follow one another, and that they extend a checkpoint."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec
from sqlalchemy import Connection, select

from scorestream_registry.database.schema.audit import seals
from scorestream_registry.seals.fields import FIELDS_BY_FORMAT
from scorestream_registry.seals.sealing import ChainHead, Seal
from scorestream_registry.seals.summaries import read_summary
from scorestream_registry.verification.findings import MOST_FINDINGS, IntegrityFault, SealPlace
from scorestream_registry.verification.malformed import check_well_formed
from scorestream_registry.verification.message_counts import MessageCounts


class SignedHead(msgspec.Struct, frozen=True):
    """A chain's last seal, as a checkpoint has it."""

    sequence: int
    digest: str


@dataclass
class Chains:
    """What a walk along every chain found."""

    heads: dict[str, SignedHead] = field(default_factory=dict)
    seals: int = 0
    rows_after_checkpoint: int = 0
    messages: MessageCounts = field(default_factory=MessageCounts)
    findings: list[IntegrityFault] = field(default_factory=list)
    are_readable: bool = True
    """False if a seal is malformed. Nothing else has then been checked."""


_UNSIGNED = SignedHead(0, ChainHead().digest.hex())


def check_chains(connection: Connection, signed: Mapping[str, SignedHead]) -> Chains:
    """Walk each chain from its first seal. `signed` are a checkpoint's heads."""
    if malformed := list(check_well_formed(connection, [seals])):
        return Chains(findings=malformed, are_readable=False)
    found = Chains()
    heads: dict[str, ChainHead] = {}
    query = select(seals).order_by(seals.c.chain, seals.c.sequence)
    for seal in map(Seal._make, connection.execute(query.execution_options(yield_per=200))):
        signed_head = signed.get(seal.chain, _UNSIGNED)
        summary = read_summary(seal.summary)
        messages = MessageCounts.of(summary)
        problem = _problem(seal, heads.get(seal.chain, ChainHead()), signed_head)
        if (problem := problem or messages.problem()) and len(found.findings) < MOST_FINDINGS:
            place = SealPlace(seal.id, seal.chain, seal.sequence, seal.sealed_at)
            found.findings.append(IntegrityFault.at(place, problem))
        if seal.sequence > signed_head.sequence:
            found.rows_after_checkpoint += sum(summary.rows.values())
        heads[seal.chain] = seal.head
        found.seals += 1
        found.messages += messages
    found.heads = {name: SignedHead(at, digest.hex()) for name, (at, digest) in heads.items()}
    for chain, head in signed.items():
        if (last := found.heads.get(chain, _UNSIGNED).sequence) < head.sequence:
            problem = f"the tail is cut off: the checkpoint has batches up to {head.sequence}"
            found.findings.append(IntegrityFault(problem, chain=chain, sequence=last + 1))
    return found


def _problem(seal: Seal, previous: ChainHead, signed: SignedHead) -> str | None:
    if seal.sequence != previous.sequence + 1:
        return f"the batches between {previous.sequence} and this one are missing"
    if seal.format not in FIELDS_BY_FORMAT:
        return "the seal is altered, or has a format that needs a newer scorestream"
    if seal.digest_after(previous.digest) != seal.digest:
        return "the seal is altered, or does not follow from the one before it"
    if seal.sequence == signed.sequence and seal.digest.hex() != signed.digest:
        return "the chain was rewritten at or before this batch: it differs from the checkpoint"
    return None
