"""Who holds which role, which releases may run, and the locks that order their work."""

from sqlalchemy import Column, Table, Text

from scorestream_registry.database.schema.columns import metadata
from scorestream_registry.database.schema.privileges import EVERY_ROLE, Role, allow

# One row: the oldest schema whose release can still run on this database.
schema_compatibility = Table(
    "schema_compatibility", metadata, Column("oldest_revision", Text, primary_key=True)
)

# `login` is a PostgreSQL login, or a group of logins.
role_grants = Table(
    "role_grants",
    metadata,
    Column("login", Text, primary_key=True),
    Column("role", Text, primary_key=True),
)

# Reached only through the function `take_lock`.
locks = Table("locks", metadata, Column("name", Text, primary_key=True))

# Has no rows. Its table lock orders changes of what is live against batches.
registry_gate = Table("registry_gate", metadata, Column("unused", Text, primary_key=True))

allow("SELECT", on=["scorestream_version", "schema_compatibility", "role_grants"], to=EVERY_ROLE)
allow(
    "EXECUTE",
    on=["holds_role(text[])", "recorded_now()", "take_lock(text, boolean)", "pass_registry_gate()"],
    to=EVERY_ROLE,
)
allow("EXECUTE", on="close_registry_gate()", to=[Role.UNDERWRITER, Role.PRIVACY, Role.WORKER])
allow("EXECUTE", on="registry_gate_closed_ms()", to=())
