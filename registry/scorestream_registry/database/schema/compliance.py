"""What staff add to the record, apart from notices: overrides, holds and orders to erase.

Everything that names a person is erased as a decision is: the row is emptied in place.
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Integer,
    LargeBinary,
    PrimaryKeyConstraint,
    Table,
    Text,
    Uuid,
    column,
    table,
)

from scorestream_registry.database.schema import notices  # noqa: F401  (for ERASABLE)
from scorestream_registry.database.schema.audit import (
    dead_letter_records,
    decisions,
    joint_applicants,
)
from scorestream_registry.database.schema.columns import Time, metadata, seal_column
from scorestream_registry.database.schema.privileges import Role, allow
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
    Column("offer", Text),  # JSON object
    Column("notice_language", Text),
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

# The latest row is in force. No role may add one: that is for the database's owner.
retention_periods = Table(
    "retention_periods",
    metadata,
    seal_column(),
    Column("recorded_at", Time, nullable=False),
    Column("actor", Text, nullable=False),
    Column("self_declared", Boolean, nullable=False),
    Column("months", Integer, nullable=False),
    Column("reason", Text, nullable=False),
    PrimaryKeyConstraint("seal"),
)

_STAFF_ACTIONS = staff_action_tables()

# The tables whose rows can be emptied, each with its column of recorded time.
ERASABLE = {
    decisions: decisions.c.decided_at,
    dead_letter_records: dead_letter_records.c.recorded_at,
    joint_applicants: joint_applicants.c.recorded_at,
    **{actions: actions.c.recorded_at for actions in _STAFF_ACTIONS},
}

# Views, defined by the migrations.
final_decisions = table(
    "final_decisions",
    column("application_id", Text),
    column("model", Text),
    column("applicant_id", Text),
    column("outcome", Text),
    column("decided_by", Text),
    column("decided_at", Time),
    column("event_id", Text),
    column("version", Integer),
    column("score", Double),
    column("model_outcome", Text),
    column("actor", Text),
    column("decision", Uuid),
    column("override", Uuid),
    column("reasons", Text),
)
referral_closings = table(
    "referral_closings", column("decided_at", Time), column("seal", BigInteger), column("position")
)
legal_holds = table(
    "legal_holds",
    column("key", Uuid),
    column("application_id", Text),
    column("applicant_id", Text),
    column("placed_at", Time),
    column("placed_by", Text),
    column("reason", Text),
    column("released_at", Time),
    column("released_by", Text),
    column("release_reason", Text),
)
held = table("held", column("application_id", Text), column("applicant_id", Text))

_READERS = [Role.AUDITOR, Role.UNDERWRITER, Role.PRIVACY]
_NAMES = [actions.name for actions in _STAFF_ACTIONS]

allow("SELECT", on=[*_NAMES, "erasure_orders", "retention_periods"], to=_READERS)
allow("SELECT", on=["overrides", "notices", "legal_holds", "held", "erasures"], to=_READERS)
allow("SELECT", on="referral_queue", to=[*_READERS, Role.WORKER])
allow("SELECT", on="final_decisions", to=[*_READERS, Role.WORKER])
allow("EXECUTE", on="final_decisions_of(text[])", to=[*_READERS, Role.WORKER])
allow("INSERT", on=[*_NAMES, "erasure_orders"], to=Role.PRIVACY)
allow("INSERT", on="override_records", to=Role.UNDERWRITER)
allow("INSERT", on="referral_closings", to=[Role.UNDERWRITER, Role.PRIVACY, Role.WORKER])
# Workers publish what an underwriter decided. They need not know who it was, or why.
allow(
    "SELECT (key, seal, recorded_at, application_id, applicant_id, model, decision, outcome, "
    "notice_reasons, offer, erased_by)",
    on="override_records",
    to=Role.WORKER,
)
# By column, since the right to update a whole table is also the right to lock it.
for _table in ERASABLE:
    _emptied = ", ".join(f'"{each.name}"' for each in _table.c if each.nullable)
    allow(f"UPDATE ({_emptied})", on=_table.name, to=Role.PRIVACY)
