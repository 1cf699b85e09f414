"""Reading what a seal's summary says, in any format."""

import msgspec

MOST_SPREAD_MICROSECONDS = 100_000


class _KafkaSource(msgspec.Struct, gc=False):
    spans: list[tuple[int, int, int, int]]
    """Each partition with its first offset, last offset and number of messages."""


class SealSummary(msgspec.Struct, gc=False):
    """Counts that are zero are left out of the stored text."""

    rows: dict[str, int] = {}
    """The rows that the seal covers, by table."""
    read: int = 0
    """The messages in the batch. A seal of staff or of the registry has none."""
    repeats: int = 0
    repeated_dead_letters: int = 0
    skipped: int = 0
    spread: int = 0
    """By how many microseconds the earliest of its rows comes before the seal's own time."""
    source: _KafkaSource | None = None
    """Where format 1 counts the messages."""


_decode = msgspec.json.Decoder(SealSummary).decode


def read_summary(text: str) -> SealSummary:
    """A garbled summary breaks its chain, and counts nothing."""
    try:
        summary = _decode(text)
    except (msgspec.DecodeError, RecursionError):
        return SealSummary()
    if summary.source:
        summary.read = sum(count for *_, count in summary.source.spans)
    if not 0 <= summary.spread <= MOST_SPREAD_MICROSECONDS:
        summary.spread = 0
    return summary
