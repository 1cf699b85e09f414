"""An underwriter's decision, recorded beside the model's."""

from collections.abc import Sequence

import msgspec
from sqlalchemy import Connection

from scorestream.errors import ScorestreamError
from scorestream_registry.compliance.history.loading import load_histories
from scorestream_registry.compliance.history.status import (
    ApplicationStatus,
    standings,
    status_for_model,
)
from scorestream_registry.compliance.staff_actions import locked_action_log, require_reason
from scorestream_registry.database.schema.compliance import override_records


def override(
    connection: Connection,
    application_id: str,
    outcome: str,
    reason: str,
    notice_reasons: Sequence[str] = (),
    model: str | None = None,
) -> ApplicationStatus | None:
    """Returns where the application stood before, or None if it is unknown.

    `reason` stays inside the lender. `notice_reasons` are what the applicant is told.
    """
    with locked_action_log(connection) as log:
        histories = load_histories(connection, [application_id])
        before = status_for_model([s for history in histories for s in standings(history)], model)
        if before is None:
            return None
        told = [text.strip() for text in notice_reasons if text.strip()]
        if outcome == "decline" and not told:
            raise ScorestreamError(
                "a decline needs a specific reason that the applicant will read: give "
                '--notice-reason, such as "Unable to verify income"'
            )
        if outcome != "decline" and told:
            raise ScorestreamError("only a decline has a notice: leave out --notice-reason")
        record = {
            "application_id": application_id,
            "applicant_id": before.basis.applicant_id,
            "decision": before.basis.key,
            "model": before.basis.model,
            "outcome": outcome,
            "reason": require_reason(reason),
            "notice_reasons": msgspec.json.encode(told).decode(),
        }
        log.add(override_records, [record])
    return before
