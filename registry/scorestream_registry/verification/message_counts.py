"""What became of the messages that were read, as their batches' seals say."""

import msgspec

from scorestream_registry.database.schema.audit import dead_letter_records, decisions
from scorestream_registry.seals.summaries import SealSummary


class MessageCounts(msgspec.Struct, frozen=True, gc=False):
    """A message that was read twice, as after a crash or a rewind, counts twice."""

    read: int = 0
    decisions: int = 0
    repeats: int = 0
    dead_letters: int = 0
    repeated_dead_letters: int = 0
    skipped: int = 0
    """Messages that were no applications, such as deletions."""

    @classmethod
    def of(cls, summary: SealSummary) -> "MessageCounts":
        return cls(
            summary.read,
            summary.rows.get(decisions.name, 0),
            summary.repeats,
            summary.rows.get(dead_letter_records.name, 0),
            summary.repeated_dead_letters,
            summary.skipped,
        )

    def __add__(self, other: "MessageCounts") -> "MessageCounts":
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return MessageCounts(*map(sum, pairs))

    def problem(self) -> str | None:
        settled = sum(msgspec.structs.astuple(self)) - self.read
        if settled == self.read:
            return None
        return f"the batch read {self.read} messages, but accounts for {settled}"
