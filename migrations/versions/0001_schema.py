"""The whole schema. Views, triggers and grants are the SQL files of the folder `0001`."""

import secrets
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

APPEND_ONLY = [
    "installation",
    "seals",
    "versions",
    "reason_texts",
    "model_events",
    "erasure_orders",
]

ID = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    connection = op.get_bind()
    dialect = connection.dialect.name
    _create_tables()
    if dialect == "postgresql":
        op.execute("CREATE SEQUENCE seal_ids")
    for statement in [*_scripts(dialect), *_append_only(dialect)]:
        connection.exec_driver_sql(statement, execution_options={"no_parameters": True})
    connection.execute(
        sa.text("INSERT INTO installation VALUES (:secret)"), {"secret": secrets.token_bytes(16)}
    )


def _scripts(dialect: str) -> Iterator[str]:
    """`NAME.sql` is for both databases, `NAME.DIALECT.sql` for one."""
    for path in sorted((Path(__file__).parent / revision).glob("*.sql")):
        if path.suffixes[:-1] not in ([], [f".{dialect}"]):
            continue
        script = path.read_text(encoding="utf-8")
        if dialect == "postgresql":
            yield script
            continue
        # SQLite takes one statement at a time.
        statement = ""
        for line in script.splitlines(keepends=True):
            statement += line
            if sqlite3.complete_statement(statement):
                yield statement
                statement = ""


def _append_only(dialect: str) -> Iterator[str]:
    for table in APPEND_ONLY:
        if dialect == "postgresql":
            yield (
                f"CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
                "EXECUTE FUNCTION refuse_change()"
            )
            continue
        for change in ("update", "delete"):
            yield (
                f"CREATE TRIGGER {table}_no_{change} BEFORE {change} ON {table} "
                f"BEGIN SELECT RAISE(ABORT, 'rows of {table} are only ever added'); END"
            )


def _create_tables() -> None:
    op.create_table(
        "alerts",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("at", TIME, nullable=False),
        sa.Column("model", sa.Text()),
        sa.Column("version", sa.Integer()),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text()),
        sa.Column("value", sa.Double(), nullable=False),
        sa.Column("applications", sa.BigInteger(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.Column("claimed_at", TIME),
        sa.Column("published_at", TIME),
        sa.PrimaryKeyConstraint("id", name="alerts_pkey"),
    )
    op.create_index(
        "alerts_id_idx", "alerts", ["id"], postgresql_where=sa.text("published_at IS NULL")
    )
    op.create_table(
        "dead_letter_records",
        sa.Column("key", sa.Uuid(), nullable=False),
        sa.Column("seal", sa.BigInteger(), nullable=False),
        sa.Column("recorded_at", TIME, nullable=False),
        sa.Column("received_at", TIME),
        sa.Column("submitted_at", TIME),
        sa.Column("source_offset", sa.BigInteger()),
        sa.Column("source_partition", sa.Integer()),
        sa.Column("version", sa.Integer()),
        sa.Column("source_topic", sa.Text()),
        sa.Column("salt", sa.LargeBinary()),
        sa.Column("model", sa.Text()),
        sa.Column("event_id", ID),
        sa.Column("application_id", ID),
        sa.Column("applicant_id", ID),
        sa.Column("language", sa.Text()),
        sa.Column("credit_report", sa.Text()),
        sa.Column("code", sa.Text()),
        sa.Column("field", sa.Text()),
        sa.Column("message", sa.Text()),
        sa.Column("payload", sa.LargeBinary()),
        sa.Column("leaf", sa.LargeBinary()),
        sa.Column("erased_by", sa.BigInteger()),
        sa.PrimaryKeyConstraint("key", name="dead_letter_records_pkey"),
    )
    op.create_index("dead_letter_records_applicant_id_idx", "dead_letter_records", ["applicant_id"])
    op.create_index(
        "dead_letter_records_application_id_idx", "dead_letter_records", ["application_id"]
    )
    op.create_index("dead_letter_records_recorded_at_idx", "dead_letter_records", ["recorded_at"])
    op.create_table(
        "decisions",
        sa.Column("key", sa.Uuid(), nullable=False),
        sa.Column("seal", sa.BigInteger(), nullable=False),
        sa.Column("decided_at", TIME, nullable=False),
        sa.Column("received_at", TIME),
        sa.Column("submitted_at", TIME),
        sa.Column("score", sa.Double()),
        sa.Column("raw_score", sa.Double()),
        sa.Column("bad_probability", sa.Double()),
        sa.Column("source_offset", sa.BigInteger()),
        sa.Column("source_partition", sa.Integer()),
        sa.Column("version", sa.Integer()),
        sa.Column("salt", sa.LargeBinary()),
        sa.Column("model", sa.Text()),
        sa.Column("event_id", ID),
        sa.Column("application_id", ID),
        sa.Column("applicant_id", ID),
        sa.Column("outcome", sa.Text()),
        sa.Column("grade", sa.Text()),
        sa.Column("reasons", sa.Text()),
        sa.Column("inputs", sa.Text()),
        sa.Column("language", sa.Text()),
        sa.Column("credit_report", sa.Text()),
        sa.Column("leaf", sa.LargeBinary()),
        sa.Column("erased_by", sa.BigInteger()),
        sa.PrimaryKeyConstraint("key", name="decisions_pkey"),
    )
    op.create_index(
        "decisions_applicant_id_idx",
        "decisions",
        ["applicant_id"],
        postgresql_where=sa.text("applicant_id IS NOT NULL"),
    )
    op.create_index(
        "decisions_application_id_idx", "decisions", ["application_id"], postgresql_using="hash"
    )
    op.create_index("decisions_decided_at_idx", "decisions", ["decided_at"])
    op.create_table(
        "feature_names",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("seen_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("model", "name", name="feature_names_pkey"),
    )
    op.create_table(
        "installation",
        sa.Column("secret", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("secret", name="installation_pkey"),
    )
    op.create_table(
        "loan_outcomes",
        sa.Column("application_id", ID, nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("decided_at", TIME, nullable=False),
        sa.Column("score", sa.Double(), nullable=False),
        sa.Column("bad_probability", sa.Double()),
        sa.Column("bad", sa.Boolean(), nullable=False),
        sa.Column("observed_at", TIME, nullable=False),
        sa.PrimaryKeyConstraint("application_id", "model", name="loan_outcomes_pkey"),
    )
    op.create_table(
        "positions",
        sa.Column("consumer_group", sa.Text(), nullable=False),
        sa.Column("topic", sa.Text(), nullable=False),
        sa.Column("topic_id", sa.Text(), nullable=False),
        sa.Column("partition", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("next_offset", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint(
            "consumer_group", "topic", "topic_id", "partition", name="positions_pkey"
        ),
    )
    op.create_table(
        "running_totals",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("first_at", TIME, nullable=False),
        sa.Column("last_at", TIME, nullable=False),
        sa.Column("tally", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("model", "version", name="running_totals_pkey"),
    )
    op.create_table(
        "seals",
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("chain", ID, nullable=False),
        sa.Column("sequence", sa.BigInteger(), nullable=False),
        sa.Column("format", sa.Integer(), nullable=False),
        sa.Column("sealed_at", TIME, nullable=False),
        sa.Column("summary", sa.Text(), nullable=False),
        sa.Column("root", sa.LargeBinary(), nullable=False),
        sa.Column("marks", sa.LargeBinary(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="seals_pkey"),
        sa.UniqueConstraint("chain", "sequence", name="seals_chain_sequence_key"),
    )
    op.create_table(
        "shadow_scores",
        sa.Column("key", sa.Uuid(), nullable=False),
        sa.Column("decided_at", TIME, nullable=False),
        sa.Column("score", sa.Double()),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text()),
        sa.Column("reasons", sa.Text()),
        sa.Column("error", sa.Text()),
    )
    op.create_index("shadow_scores_decided_at_idx", "shadow_scores", ["decided_at"])
    op.create_table(
        "tallies",
        sa.Column("seal", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("decided_at", TIME, nullable=False),
        sa.Column("tally", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("seal", "model", "version", name="tallies_pkey"),
    )
    op.create_table(
        "tally_totals",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("first_at", TIME, nullable=False),
        sa.Column("last_at", TIME, nullable=False),
        sa.Column("tally", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("model", "version", "first_at", name="tally_totals_pkey"),
    )
    op.create_table(
        "watches",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("memory", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="watches_pkey"),
    )
    op.create_table(
        "workers",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("consumer_group", sa.Text(), nullable=False),
        sa.Column("seen_at", TIME, nullable=False),
        sa.Column("partitions", sa.Text(), nullable=False),
        sa.Column("versions", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="workers_pkey"),
    )
    op.create_table(
        "erasure_orders",
        sa.Column("seal", sa.BigInteger(), nullable=False),
        sa.Column("recorded_at", TIME, nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("self_declared", sa.Boolean(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("retention_months", sa.Integer(), nullable=False),
        sa.Column("manifest", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["seal"],
            ["seals.id"],
            name="erasure_orders_seal_fkey",
            initially="DEFERRED",
            deferrable=True,
        ),
        sa.PrimaryKeyConstraint("seal", name="erasure_orders_pkey"),
    )
    op.create_table(
        "holds",
        sa.Column("key", sa.Uuid(), nullable=False),
        sa.Column("seal", sa.BigInteger(), nullable=False),
        sa.Column("recorded_at", TIME, nullable=False),
        sa.Column("salt", sa.LargeBinary()),
        sa.Column("actor", sa.Text()),
        sa.Column("self_declared", sa.Boolean()),
        sa.Column("application_id", ID),
        sa.Column("applicant_id", ID),
        sa.Column("reason", sa.Text()),
        sa.Column("leaf", sa.LargeBinary()),
        sa.Column("erased_by", sa.BigInteger()),
        sa.ForeignKeyConstraint(
            ["seal"], ["seals.id"], name="holds_seal_fkey", initially="DEFERRED", deferrable=True
        ),
        sa.PrimaryKeyConstraint("key", name="holds_pkey"),
    )
    op.create_index("holds_application_id_idx", "holds", ["application_id"])
    op.create_index("holds_recorded_at_idx", "holds", ["recorded_at"])
    op.create_table(
        "notice_records",
        sa.Column("key", sa.Uuid(), nullable=False),
        sa.Column("seal", sa.BigInteger(), nullable=False),
        sa.Column("recorded_at", TIME, nullable=False),
        sa.Column("salt", sa.LargeBinary()),
        sa.Column("actor", sa.Text()),
        sa.Column("self_declared", sa.Boolean()),
        sa.Column("application_id", ID),
        sa.Column("applicant_id", ID),
        sa.Column("decision", sa.Uuid()),
        sa.Column("about", sa.Uuid()),
        sa.Column("model", sa.Text()),
        sa.Column("due_on", sa.Date()),
        sa.Column("language", sa.Text()),
        sa.Column("reasons", sa.Text()),
        sa.Column("text", sa.Text()),
        sa.Column("html", sa.Text()),
        sa.Column("leaf", sa.LargeBinary()),
        sa.Column("erased_by", sa.BigInteger()),
        sa.ForeignKeyConstraint(
            ["seal"],
            ["seals.id"],
            name="notice_records_seal_fkey",
            initially="DEFERRED",
            deferrable=True,
        ),
        sa.PrimaryKeyConstraint("key", name="notice_records_pkey"),
    )
    op.create_index("notice_records_application_id_idx", "notice_records", ["application_id"])
    op.create_index("notice_records_recorded_at_idx", "notice_records", ["recorded_at"])
    op.create_table(
        "override_records",
        sa.Column("key", sa.Uuid(), nullable=False),
        sa.Column("seal", sa.BigInteger(), nullable=False),
        sa.Column("recorded_at", TIME, nullable=False),
        sa.Column("salt", sa.LargeBinary()),
        sa.Column("actor", sa.Text()),
        sa.Column("self_declared", sa.Boolean()),
        sa.Column("application_id", ID),
        sa.Column("applicant_id", ID),
        sa.Column("decision", sa.Uuid()),
        sa.Column("model", sa.Text()),
        sa.Column("outcome", sa.Text()),
        sa.Column("reason", sa.Text()),
        sa.Column("notice_reasons", sa.Text()),
        sa.Column("leaf", sa.LargeBinary()),
        sa.Column("erased_by", sa.BigInteger()),
        sa.ForeignKeyConstraint(
            ["seal"],
            ["seals.id"],
            name="override_records_seal_fkey",
            initially="DEFERRED",
            deferrable=True,
        ),
        sa.PrimaryKeyConstraint("key", name="override_records_pkey"),
    )
    op.create_index("override_records_application_id_idx", "override_records", ["application_id"])
    op.create_index("override_records_recorded_at_idx", "override_records", ["recorded_at"])
    op.create_table(
        "releases",
        sa.Column("key", sa.Uuid(), nullable=False),
        sa.Column("seal", sa.BigInteger(), nullable=False),
        sa.Column("recorded_at", TIME, nullable=False),
        sa.Column("salt", sa.LargeBinary()),
        sa.Column("actor", sa.Text()),
        sa.Column("self_declared", sa.Boolean()),
        sa.Column("application_id", ID),
        sa.Column("applicant_id", ID),
        sa.Column("hold", sa.Uuid()),
        sa.Column("reason", sa.Text()),
        sa.Column("leaf", sa.LargeBinary()),
        sa.Column("erased_by", sa.BigInteger()),
        sa.ForeignKeyConstraint(
            ["seal"], ["seals.id"], name="releases_seal_fkey", initially="DEFERRED", deferrable=True
        ),
        sa.PrimaryKeyConstraint("key", name="releases_pkey"),
    )
    op.create_index("releases_application_id_idx", "releases", ["application_id"])
    op.create_index("releases_hold_idx", "releases", ["hold"])
    op.create_index("releases_recorded_at_idx", "releases", ["recorded_at"])
    op.create_table(
        "sendings",
        sa.Column("key", sa.Uuid(), nullable=False),
        sa.Column("seal", sa.BigInteger(), nullable=False),
        sa.Column("recorded_at", TIME, nullable=False),
        sa.Column("salt", sa.LargeBinary()),
        sa.Column("actor", sa.Text()),
        sa.Column("self_declared", sa.Boolean()),
        sa.Column("application_id", ID),
        sa.Column("applicant_id", ID),
        sa.Column("notice", sa.Uuid()),
        sa.Column("sent_at", TIME),
        sa.Column("channel", sa.Text()),
        sa.Column("leaf", sa.LargeBinary()),
        sa.Column("erased_by", sa.BigInteger()),
        sa.ForeignKeyConstraint(
            ["seal"], ["seals.id"], name="sendings_seal_fkey", initially="DEFERRED", deferrable=True
        ),
        sa.PrimaryKeyConstraint("key", name="sendings_pkey"),
    )
    op.create_index("sendings_application_id_idx", "sendings", ["application_id"])
    op.create_index("sendings_recorded_at_idx", "sendings", ["recorded_at"])
    op.create_table(
        "versions",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("pmml", sa.LargeBinary(), nullable=False),
        sa.Column("settings", sa.Text(), nullable=False),
        sa.Column("seal", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["seal"], ["seals.id"], name="versions_seal_fkey", initially="DEFERRED", deferrable=True
        ),
        sa.PrimaryKeyConstraint("model", "version", name="versions_pkey"),
        sa.UniqueConstraint("model", "digest", name="versions_model_digest_key"),
    )
    op.create_table(
        "model_events",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer()),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("role", sa.Text()),
        sa.Column("percent", sa.Double()),
        sa.Column("effective_at", TIME, nullable=False),
        sa.Column("recorded_at", TIME, nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("self_declared", sa.Boolean(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("seal", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["model", "version"],
            ["versions.model", "versions.version"],
            name="model_events_model_version_fkey",
        ),
        sa.ForeignKeyConstraint(
            ["seal"],
            ["seals.id"],
            name="model_events_seal_fkey",
            initially="DEFERRED",
            deferrable=True,
        ),
        sa.PrimaryKeyConstraint("id", name="model_events_pkey"),
    )
    op.create_index("model_events_model_version_idx", "model_events", ["model", "version"])
    op.create_table(
        "reason_texts",
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("text", sa.Text()),
        sa.Column("seal", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["model", "version"],
            ["versions.model", "versions.version"],
            name="reason_texts_model_version_fkey",
        ),
        sa.ForeignKeyConstraint(
            ["seal"],
            ["seals.id"],
            name="reason_texts_seal_fkey",
            initially="DEFERRED",
            deferrable=True,
        ),
        sa.PrimaryKeyConstraint("model", "version", "number", name="reason_texts_pkey"),
    )
