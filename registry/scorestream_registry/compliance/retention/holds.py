"""Legal holds, under which nothing is erased or purged."""

from datetime import datetime

import msgspec
from sqlalchemy import Connection, exists, select

from scorestream.errors import ScorestreamError
from scorestream_registry.compliance.history.loading import ApplicationHistory, Subject
from scorestream_registry.compliance.staff_actions import locked_action_log, require_reason
from scorestream_registry.database.schema.compliance import held, holds, legal_holds, releases

EVERYTHING = Subject()


class Hold(msgspec.Struct, frozen=True):
    """A legal hold, standing or released. One with neither id is on everything."""

    application_id: str | None
    applicant_id: str | None
    placed_at: datetime
    placed_by: str
    reason: str
    released_at: datetime | None
    released_by: str | None
    release_reason: str | None


class StandingHolds:
    """Whose records are held. It stays true for as long as the caller has the log."""

    def __init__(self, connection: Connection) -> None:
        subjects = [Subject(*row) for row in connection.execute(select(held))]
        self.everything = EVERYTHING in subjects
        self._applications = {subject.application_id for subject in subjects} - {None}
        self._applicants = {subject.applicant_id for subject in subjects} - {None}

    def names(self, subject: Subject) -> bool:
        """Whether either of the subject's ids is held."""
        return (
            self.everything
            or subject.application_id in self._applications
            or subject.applicant_id in self._applicants
        )

    def cover(self, history: ApplicationHistory) -> bool:
        """Whether a hold reaches any record of the history."""
        records = [*history.scored_or_refused.values(), *history.joint_applicants]
        return any(self.names(Subject(r.application_id, r.applicant_id)) for r in records)


def place_hold(connection: Connection, subject: Subject, reason: str) -> None:
    """Waits for an erasure that is under way. From its commit on, nothing of the subject's goes.

    Repeating a hold that stands, with the same reason, records nothing.
    """
    record = {**subject._asdict(), "reason": require_reason(reason)}
    hold = legal_holds.c
    stands = exists().where(
        *(hold[name] == value for name, value in record.items()), hold.released_at.is_(None)
    )
    with locked_action_log(connection) as log:
        if not connection.scalar(select(stands)):
            log.add(holds, [record])


def release_hold(
    connection: Connection, subject: Subject, reason: str, number: int | None = None
) -> bool:
    """Release the subject's hold, if there is one. Two matters' holds are released one by one."""
    hold = legal_holds.c
    with locked_action_log(connection) as log:
        keys = connection.scalars(
            select(hold.key)
            .where(*(hold[name] == id for name, id in subject._asdict().items()))
            .where(hold.released_at.is_(None))
            .order_by(hold.placed_at)
        ).all()
        if len(keys) > 1 and number is None:
            raise ScorestreamError(
                f"{len(keys)} holds stand on it: choose one with --number, counting from 1 for "
                "the oldest in `scorestream audit hold --list`"
            )
        chosen = keys[(number or 1) - 1 :][:1]
        record = {**subject._asdict(), "reason": require_reason(reason)}
        log.add(releases, [{**record, "hold": key} for key in chosen])
    return bool(chosen)


def list_holds(connection: Connection) -> list[Hold]:
    """Every hold, oldest first."""
    query = select(*legal_holds.c[Hold.__struct_fields__]).order_by(legal_holds.c.placed_at)
    return [Hold(*row) for row in connection.execute(query)]
