"""What became of the messages that workers read, as their batches' seals say."""

import msgspec

from scorestream_registry.database.schema.audit import dead_letter_records, decisions


class Messages(msgspec.Struct, frozen=True):
    """A message that was read twice, as after a crash or a rewind, counts twice."""

    read: int = 0
    decisions: int = 0
    repeats: int = 0
    dead_letters: int = 0
    repeated_dead_letters: int = 0

    def __add__(self, other: "Messages") -> "Messages":
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return Messages(*map(sum, pairs))

    def problem(self) -> str | None:
        settled = self.decisions + self.repeats + self.dead_letters + self.repeated_dead_letters
        if settled == self.read:
            return None
        return f"the batch read {self.read} messages, but accounts for {settled}"


class _Source(msgspec.Struct):
    spans: list[tuple[int, int, int, int]]


class _Summary(msgspec.Struct):
    rows: dict[str, int]
    repeats: int
    repeated_dead_letters: int
    source: _Source


def sealed_messages(summary: str) -> Messages:
    """A seal that is not a worker's has none."""
    try:
        batch = msgspec.json.decode(summary, type=_Summary)
    except msgspec.DecodeError:
        return Messages()
    return Messages(
        read=sum(count for *_, count in batch.source.spans),
        decisions=batch.rows.get(decisions.name, 0),
        repeats=batch.repeats,
        dead_letters=batch.rows.get(dead_letter_records.name, 0),
        repeated_dead_letters=batch.repeated_dead_letters,
    )
