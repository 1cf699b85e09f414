"""What the compliance staff add to the record: overrides, holds and erasure orders.

Everything that names a person is erased as a decision is: the row is emptied in place.
"""

from sqlalchemy import (
    Boolean,
    Column,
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
from scorestream_registry.database.schema.columns import Time, metadata, seal_column
from scorestream_registry.database.schema.notices import notice_records, sendings  # noqa: F401
from scorestream_registry.database.schema.staff_actions import (
    staff_action_table,
    staff_action_tables,
)

override_records = staff_action_table(
    "override_records",
    Column("decision", Uuid),  # The key of a decision, or of a dead letter decided by hand.
    Column("model", Text),
    Column("outcome", Text),
    Column("reason", Text),
    Column("notice_reasons", Text),  # JSON array of text
)

# A hold that names neither an application nor an applicant is on everything.
holds = staff_action_table("holds", Column("reason", Text))

releases = staff_action_table("releases", Column("hold", Uuid, index=True), Column("reason", Text))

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
    **{actions: actions.c.recorded_at for actions in staff_action_tables()},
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
