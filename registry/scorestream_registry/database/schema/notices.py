"""Notices to applicants, and the record that each went out."""

from sqlalchemy import Column, Date, Text, Uuid

from scorestream_registry.database.schema.columns import Time
from scorestream_registry.database.schema.staff_actions import BULKY, staff_action_table

notice_records = staff_action_table(
    "notice_records",
    Column("decision", Uuid),
    Column("about", Uuid),  # The key of the decline: the decision itself, or its override.
    Column("model", Text),
    Column("due_on", Date),
    Column("language", Text),
    Column("reasons", Text),  # JSON array of text
    Column("text", Text, info=BULKY),
    Column("html", Text, info=BULKY),
)

sendings = staff_action_table(
    "sendings", Column("notice", Uuid), Column("sent_at", Time), Column("channel", Text)
)
