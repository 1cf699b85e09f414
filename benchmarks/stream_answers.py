"""What a contender published and recorded, in a form that can be compared with another's."""

from dataclasses import dataclass

import msgspec
import psycopg

from benchmarks.stream_rig import Run, Table

# About one row in 256. Left out are the times, and the key, salt and seal, which are random.
_SAMPLE = """
    SELECT event_id, application_id, applicant_id, model, version, score, raw_score,
        round(bad_probability::numeric, 4), outcome, grade, reasons::json, inputs::json,
        credit_report::json,
        source_partition, source_offset, received_at, submitted_at, language
    FROM {} WHERE event_id < '01' ORDER BY event_id
"""


class Reason(msgspec.Struct, frozen=True, gc=False):
    code: str
    text: str
    points: float


class Decision(msgspec.Struct, frozen=True, gc=False):
    """What every contender must answer alike."""

    event_id: str
    application_id: str
    model: str
    version: int
    score: float
    raw_score: float
    bad_probability: float
    grade: str
    outcome: str
    reasons: tuple[Reason, ...]
    decided_by: str

    def __post_init__(self) -> None:
        # The last bits of a power differ between languages.
        msgspec.structs.force_setattr(self, "bad_probability", round(self.bad_probability, 4))


@dataclass(frozen=True)
class Answers:
    """`published` is a hash, within this process, of all messages in any order."""

    published: int
    recorded: list[tuple]


def answers(run: Run, table: Table) -> Answers:
    with psycopg.connect(run.database.url) as connection:
        return Answers(_published(run), connection.execute(_SAMPLE.format(table.value)).fetchall())


def check_complete(run: Run, name: str) -> None:
    """Insist on one row and one published decision for each event of the feed."""
    with psycopg.connect(run.database.url) as connection:
        [(rows,)] = connection.execute("SELECT count(*) FROM decisions")
    published = run.rig.count(run.topics["decisions"])
    if not rows == published == run.feed.count:
        raise RuntimeError(f"{name} recorded {rows} and published {published} of {run.feed.count}")


def check_equal(name: str, theirs: Answers, ours: Answers) -> None:
    for their_row, our_row in zip(theirs.recorded, ours.recorded, strict=True):
        if their_row != our_row:
            raise RuntimeError(f"{name} recorded\n{their_row}\nwhere ours recorded\n{our_row}")
    if theirs.published != ours.published:
        raise RuntimeError(f"{name} published other decisions than ours")


def _published(run: Run) -> int:
    topic = run.topics["decisions"]
    consumer = run.rig.reader(topic, from_start=True)
    decode, total, unread = msgspec.json.Decoder(Decision).decode, 0, run.rig.count(topic)
    while unread:
        for message in consumer.consume(min(unread, 10_000), 1.0):
            total += hash((message.key(), decode(message.value())))
            unread -= 1
    consumer.close()
    return total
