"""Each batch's counts, as they are stored with its seal."""

import zlib
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any

import msgspec
from sqlalchemy import Row

from scorestream.reports.statistics.drift import Total
from scorestream.scoring import Tally
from scorestream_registry.database.bulk import EncodedRows
from scorestream_registry.database.copy_format import row_format
from scorestream_registry.database.schema.monitoring import tallies

# Stored tallies depend on this: never edit it.
_COMMON_TEXT = (
    b'{"volume":1,"errors":0,"outcomes":[0,0,0,0],"scores":[0,0,0,0,0,0,0,0,0,0],"score_sum":'
    b'.0,"characteristics":[[0,1,0,0],[1,0,0,0]],"missing":[0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0],'
    b'"invalid":[0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0],"reasons":[0,0,0,1,0,0],"cards":{"'
)

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Tally).decode


class BatchTally(msgspec.Struct, frozen=True, omit_defaults=True):
    """What one version made of one batch."""

    seal: int
    model: str
    version: int
    decided_at: datetime
    tally: Tally
    spread: int = 0
    """By how many microseconds the batch's first row comes before `decided_at`."""


def tally_rows(counted: Sequence[BatchTally]) -> EncodedRows:
    """A small batch's tally is nearly all zeros, so it is compressed."""
    tally_format = row_format(tallies)
    return EncodedRows(tally_format, [tally_format.encode_one(_values(each)) for each in counted])


def _values(counted: BatchTally) -> list[object]:
    seal, model, version, decided_at, tally, spread = msgspec.structs.astuple(counted)
    traffic = [count or None for count in (tally.volume, *tally.outcomes)]
    return [seal, model, version, decided_at, _compress(_encode(tally)), *traffic, spread or None]


def as_total(row: Row[Any]) -> Total:
    """A row of `tallies`, with the times of its batch's first and last rows."""
    first_at = row.decided_at - timedelta(microseconds=row.spread or 0)
    return Total(first_at, row.decided_at, _decompress(row.tally))


def _decompress(stored: bytes) -> Tally:
    """Schema 0001 stored plain JSON."""
    if stored.startswith(b"{"):
        return _decode(stored)
    return _decode(zlib.decompressobj(zdict=_COMMON_TEXT).decompress(stored))


def _compress(text: bytes) -> bytes:
    # The smallest tables are the quickest to set up, and enough for a few hundred bytes.
    compressor = zlib.compressobj(wbits=11, memLevel=3, zdict=_COMMON_TEXT)
    return compressor.compress(text) + compressor.flush()
