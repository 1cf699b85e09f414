"""Counts, alerts and loan outcomes. These are advisory, so no seal covers them."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    column,
    table,
    text,
)

from scorestream_registry.database.schema.columns import Id, Time, metadata

TRAFFIC_COUNTS = ("volume", "approve", "refer", "decline", "counteroffer")

# Each batch's counts, until they are rolled into the two tables below.
tallies = Table(
    "tallies",
    metadata,
    Column("seal", BigInteger, primary_key=True, autoincrement=False),
    Column("model", Text, primary_key=True),
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("decided_at", Time, nullable=False),
    Column("tally", LargeBinary, nullable=False),  # JSON, compressed by zlib
    # Some of its counts again, for the view `version_traffic`. Null is zero.
    *(Column(name, Integer) for name in TRAFFIC_COUNTS),
    Column("spread", Integer),  # Microseconds from the batch's first row to `decided_at`.
)


def _totals(name: str, *, several: bool) -> Table:
    return Table(
        name,
        metadata,
        Column("model", Text, primary_key=True),
        Column("version", Integer, primary_key=True, autoincrement=False),
        Column("first_at", Time, primary_key=several, nullable=False),
        Column("last_at", Time, nullable=False),
        Column("tally", Text, nullable=False),  # JSON
    )


# A version's counts over periods that never overlap, and over all of them.
tally_totals = _totals("tally_totals", several=True)
running_totals = _totals("running_totals", several=False)

# A view of each total, and of the tallies that wait, with no count finer than an outcome.
version_traffic = table(
    "version_traffic", column("last_at", Time), *map(column, ["model", "version", *TRAFFIC_COUNTS])
)

# The monitor's windows and standing alerts, by NAME@VERSION.
watches = Table(
    "watches",
    metadata,
    Column("name", Text, primary_key=True),
    Column("memory", Text, nullable=False),  # JSON
)

alerts = Table(
    "alerts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("at", Time, nullable=False),
    Column("model", Text),
    Column("version", Integer),
    Column("state", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("subject", Text),
    Column("value", Double, nullable=False),
    Column("applications", BigInteger, nullable=False),
    Column("message", Text, nullable=False),
    Column("claimed_at", Time),
    Column("published_at", Time),
    Index(None, "id", postgresql_where=text("published_at IS NULL")),
)

# With a copy of the decision's score, so that a report needs no join to the audit log.
loan_outcomes = Table(
    "loan_outcomes",
    metadata,
    Column("application_id", Id, primary_key=True),
    Column("model", Text, primary_key=True),
    Column("version", Integer, nullable=False),
    Column("decided_at", Time, nullable=False),
    Column("score", Double, nullable=False),
    Column("bad_probability", Double),
    Column("bad", Boolean, nullable=False),
    Column("observed_at", Time, nullable=False),
    Column("bad_since", Time),  # When a bad loan was first seen so. Null is `observed_at`.
    Column("good_at", Time),  # When it was last seen good. A bad report from before is outdated.
)
