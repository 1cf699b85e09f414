"""What the compliance staff add to the record: overrides, notices, holds and erasure orders.

Everything that names a person is erased as a decision is: the row is emptied in place.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    Integer,
    LargeBinary,
    PrimaryKeyConstraint,
    Table,
    Text,
    Uuid,
    column,
    table,
)

from scorestream_registry.database.schema.audit import dead_letter_records, decisions
from scorestream_registry.database.schema.columns import Id, Time, metadata, seal_column


def _act(name: str, *own: Column[Any]) -> Table:
    """A table of acts: who did something about whose application, and when."""
    return Table(
        name,
        metadata,
        Column("key", Uuid, primary_key=True),
        seal_column(),
        Column("recorded_at", Time, nullable=False, index=True),
        Column("salt", LargeBinary),
        Column("actor", Text),
        Column("self_declared", Boolean),
        Column("application_id", Id, index=True),
        Column("applicant_id", Id),
        *own,
        Column("leaf", LargeBinary),
        Column("erased_by", BigInteger),
    )


override_records = _act(
    "override_records",
    Column("decision", Uuid),  # The key of a decision, or of a dead letter decided by hand.
    Column("model", Text),
    Column("outcome", Text),
    Column("reason", Text),
    Column("notice_reasons", Text),  # JSON array of text
)

notice_records = _act(
    "notice_records",
    Column("decision", Uuid),
    Column("about", Uuid),  # The key of the decline: the decision itself, or its override.
    Column("model", Text),
    Column("due_on", Date),
    Column("language", Text),
    Column("reasons", Text),  # JSON array of text
    Column("text", Text),
    Column("html", Text),
)

sendings = _act(
    "sendings", Column("notice", Uuid), Column("sent_at", Time), Column("channel", Text)
)

# A hold that names neither an application nor an applicant is on everything.
holds = _act("holds", Column("reason", Text))

releases = _act("releases", Column("hold", Uuid, index=True), Column("reason", Text))

# `erased_by` is an order's seal. A manifest has 32 bytes a row: the key, then half the leaf.
erasure_orders = Table(
    "erasure_orders",
    metadata,
    seal_column(),
    Column("recorded_at", Time, nullable=False),
    Column("actor", Text, nullable=False),
    Column("self_declared", Boolean, nullable=False),
    Column("kind", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("retention_months", Integer, nullable=False),
    Column("manifest", LargeBinary, nullable=False),
    PrimaryKeyConstraint("seal"),
)

# The tables whose rows can be emptied, each with the column that repeats its seal's time.
ERASABLE = {
    decisions: decisions.c.decided_at,
    dead_letter_records: dead_letter_records.c.recorded_at,
    **{
        acts: acts.c.recorded_at
        for acts in (override_records, notice_records, sendings, holds, releases)
    },
}

# Views, defined by the migrations.
legal_holds = table(
    "legal_holds",
    column("key", Uuid),
    *map(column, ["application_id", "applicant_id", "placed_by", "reason"]),
    *map(column, ["released_by", "release_reason"]),
    column("placed_at", Time),
    column("released_at", Time),
)
held = table("held", column("application_id"), column("applicant_id"))
