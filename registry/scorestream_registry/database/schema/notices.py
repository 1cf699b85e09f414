"""Letters to applicants, what each was printed as, and the record that it went out."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    Integer,
    LargeBinary,
    Table,
    Text,
    Uuid,
    column,
    table,
)

from scorestream_registry.database.schema.columns import Time, metadata
from scorestream_registry.database.schema.privileges import Role, allow
from scorestream_registry.database.schema.staff_actions import BULKY, staff_action_table

notice_records = staff_action_table(
    "notice_records",
    Column("decision", Uuid),
    Column("about", Uuid),  # The key of what the letter tells: the decision, or its override.
    Column("model", Text),
    Column("due_on", Date),
    Column("language", Text),
    Column("reasons", Text),  # JSON array of text
    Column("text", Text, info=BULKY),
    Column("html", Text, info=BULKY),
)

printings = staff_action_table(
    "printings",
    Column("notice", Uuid),
    Column("addressee", Text),  # JSON array of lines. Null unless the lender keeps addresses.
    Column("locked", Boolean),  # Whether `pdf` is encrypted under its addressee.
    Column("pages", Integer),
    Column("pdf", LargeBinary, info=BULKY),
)

sendings = staff_action_table(
    "sendings", Column("notice", Uuid), Column("sent_at", Time), Column("channel", Text)
)

# Where to look for what is due: the batches with a record whose clock started on a day, and may
# still run. The database adds an entry as the batch is stored. It names nobody.
notice_queue = Table(
    "notice_queue",
    metadata,
    Column("started_on", Date, primary_key=True),
    Column("seal", BigInteger, primary_key=True, autoincrement=False),
    Column("first_at", Time, nullable=False),
    Column("last_at", Time, nullable=False),
    Column("records", Integer, nullable=False),
)

# Views, defined by the migrations.
notice_queue_closings = table(
    "notice_queue_closings", column("started_on", Date), column("seal", BigInteger)
)
clock_starts = table(
    "clock_starts",
    column("seal", BigInteger),
    *map(column, ["application_id", "applicant_id", "model", "version"]),
    column("key", Uuid),
    column("recorded_at", Time),
    column("started_at", Time),
    column("covers_one", Boolean),
)

allow("INSERT", on="notice_queue_closings", to=Role.PRIVACY)
allow(
    "SELECT",
    on=["printings", "notice_queue", "clock_starts"],
    to=[Role.AUDITOR, Role.UNDERWRITER, Role.PRIVACY],
)
allow("INSERT, UPDATE", on="printings", to=[Role.PRIVACY])
