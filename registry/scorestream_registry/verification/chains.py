"""Checking that seals follow one another, and that they extend a checkpoint."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
from sqlalchemy import Connection, select

from scorestream_registry.database.schema.audit import seals
from scorestream_registry.seals.fields import FORMAT
from scorestream_registry.seals.sealing import FIRST_LINK, link
from scorestream_registry.verification.findings import Finding
from scorestream_registry.verification.message_counts import Messages, sealed_messages
from scorestream_registry.verification.time_slices import sealed_counts


class Head(msgspec.Struct, frozen=True):
    """A chain's last seal."""

    sequence: int
    digest: str


@dataclass
class Chains:
    heads: dict[str, Head] = field(default_factory=dict)
    seals: int = 0
    rows_after_checkpoint: int = 0
    messages: Messages = field(default_factory=Messages)
    findings: list[Finding] = field(default_factory=list)


_START = Head(0, FIRST_LINK.hex())


def check_chains(connection: Connection, signed: Mapping[str, Head]) -> Chains:
    """Walk each chain from its first seal. `signed` are a checkpoint's heads."""
    found = Chains()
    query = select(seals).order_by(seals.c.chain, seals.c.sequence)
    for seal in connection.execute(query.execution_options(yield_per=200)):
        head = signed.get(seal.chain, _START)
        previous, messages = found.heads.get(seal.chain, _START), sealed_messages(seal.summary)
        if problem := _problem(seal, previous, head) or messages.problem():
            found.findings.append(Finding.at(seal, problem))
        if seal.sequence > head.sequence:
            found.rows_after_checkpoint += sum(sealed_counts(seal.summary).values())
        found.heads[seal.chain] = Head(seal.sequence, seal.digest.hex())
        found.seals += 1
        found.messages += messages
    for chain, head in signed.items():
        if (last := found.heads.get(chain, _START).sequence) < head.sequence:
            problem = f"the tail is cut off: the checkpoint has batches up to {head.sequence}"
            found.findings.append(Finding(problem, chain=chain, sequence=last + 1))
    return found


def _problem(seal: Any, previous: Head, signed: Head) -> str | None:
    if seal.sequence != previous.sequence + 1:
        return f"the batches between {previous.sequence} and this one are missing"
    if seal.format != FORMAT:
        return "the seal is altered, or has a format that needs a newer scorestream"
    if link(bytes.fromhex(previous.digest), seal._mapping) != seal.digest:
        return "the seal is altered, or does not follow from the one before it"
    if seal.sequence == signed.sequence and seal.digest.hex() != signed.digest:
        return "the chain was rewritten at or before this batch: it differs from the checkpoint"
    return None
