"""The decision that stands on an application, as the message that was published for it."""

from sqlalchemy import Connection, select

from scorestream.errors import ScorestreamError
from scorestream_registry.audit.final_decisions import final_decisions_of
from scorestream_registry.audit.history import StoredHistory
from scorestream_registry.audit.rows import load_decisions, with_keys
from scorestream_registry.audit.underwriting import overrides_by_key
from scorestream_registry.models.catalog import Catalog


class SeveralApplicants(ScorestreamError):
    """People were decided apart under one application_id, and none of them was named."""


def final_message(
    connection: Connection,
    catalog: Catalog,
    model: str,
    application_id: str,
    applicant_id: str | None = None,
) -> bytes | None:
    """Return what `final_decisions` says stands, or None if nothing does."""
    if "\0" in model + application_id + (applicant_id or ""):
        return None
    final = final_decisions_of(connection, [application_id]).c
    query = select(final.decision, final.override).distinct().where(final.model == model)
    if applicant_id:
        query = query.where(final.applicant_id == applicant_id)
    standing = connection.execute(query).all()
    if not standing:
        return None
    if len(standing) > 1:
        raise SeveralApplicants("several people have their own decisions on this application")
    [(decision, override)] = standing
    history = StoredHistory(connection, catalog)
    if override:
        overrides = overrides_by_key(connection, [override])
        return history.override_messages(overrides.values())[override]
    found = load_decisions(connection, with_keys(connection, [decision.bytes]), inputs=False)
    return history.messages(found)[decision]
