"""Whose 30 days are running, and whose notice went out after them."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime
from typing import Any

import msgspec
from sqlalchemy import Connection, exists, func, select, union

from scorestream.errors import ScorestreamError
from scorestream_registry.compliance.history.loading import id_runs, load_dossiers
from scorestream_registry.compliance.history.status import exempt_versions, standings
from scorestream_registry.database.schema.audit import dead_letter_records, decisions
from scorestream_registry.database.schema.compliance import (
    notice_records,
    override_records,
    sendings,
)
from scorestream_registry.models.versions import version_states


class Due(msgspec.Struct, frozen=True, gc=False):
    application_id: str | None
    model: str | None
    outcome: str | None
    waiting_for: str
    due_on: date
    days_left: int
    overdue: bool


class SentLate(msgspec.Struct, frozen=True, gc=False):
    application_id: str
    model: str | None
    due_on: date
    sent_at: datetime
    days_late: int


def check_model(connection: Connection, model: str | None) -> None:
    """Refuse a name that no version or dead letter has: it would look like nothing overdue."""
    named = exists().where(dead_letter_records.c.model == model)
    is_registered = model in {state.model for state in version_states(connection)}
    if model is not None and not is_registered and not connection.scalar(select(named)):
        raise ScorestreamError(f"no model is named {model}: see `scorestream model list`")


def due(connection: Connection, today: date, model: str | None = None) -> list[Due]:
    """Unsent notices, open referrals and unscored applications, the most urgent first."""
    exempt, found = exempt_versions(connection), []
    for ids in maybe_waiting(connection):
        for standing in (s for d in load_dossiers(connection, ids) for s in standings(d)):
            basis = standing.basis
            if model in (None, basis.model) and (waiting_for := standing.waiting_for(exempt)):
                due_on = standing.due_on
                clock = due_on, (due_on - today).days, due_on < today
                found.append(
                    Due(basis.application_id, basis.model, standing.outcome, waiting_for, *clock)
                )
    return sorted(found, key=lambda each: (each.due_on, each.application_id))


def maybe_waiting(connection: Connection) -> Iterator[Sequence[str]]:
    """Runs of application ids, among which is every one whose clock runs."""
    decided, overridden, notice = decisions.c, override_records.c, notice_records.c
    sent = select(notice.key).join(sendings, sendings.c.notice == notice.key)

    def is_sent(act: Any) -> Any:
        same = (notice.application_id == act.application_id) & (notice.about == act.key)
        return sent.where(same, sendings.c.application_id == notice.application_id).exists()

    by_model = select(decided.application_id).where(
        decided.outcome.in_(["decline", "refer"]),
        *(~version.matches(decisions) for version in exempt_versions(connection)),
        ~is_sent(decided),
        ~exists().where(
            overridden.application_id == decided.application_id, overridden.decision == decided.key
        ),
    )
    by_hand = select(overridden.application_id).where(
        overridden.outcome == "decline", ~is_sent(overridden)
    )
    failed = dead_letter_records.c.application_id
    return id_runs(connection, union(by_model, by_hand, select(failed).where(failed.is_not(None))))


def sent_late(connection: Connection, model: str | None = None) -> list[SentLate]:
    notice, first_sent = notice_records.c, func.min(sendings.c.sent_at)
    query = (
        select(notice.application_id, notice.model, notice.due_on, first_sent)
        .join(sendings, sendings.c.notice == notice.key)
        .where(*([notice.model == model] if model else []))
        .group_by(notice.key)
        .having(func.date(first_sent) > notice.due_on)
        .order_by(notice.due_on, notice.application_id)
    )
    return [
        SentLate(id, name, due_on, sent_at, (sent_at.date() - due_on).days)
        for id, name, due_on, sent_at in connection.execute(query)
    ]
