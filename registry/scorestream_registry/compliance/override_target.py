"""Which of an application's statuses an underwriter means, and whether it is still as read."""

from collections.abc import Sequence

from scorestream.errors import ScorestreamError
from scorestream_registry.compliance.history.records import StoredDeadLetter
from scorestream_registry.compliance.history.status import ApplicationStatus


class ChangedSinceSeen(ScorestreamError):
    """Somebody else has decided the application, or it was corrected, since it was read."""


def overridable(statuses: Sequence[ApplicationStatus]) -> list[ApplicationStatus]:
    """All but failed corrections, which replace nothing: what stood before is overridden."""
    return [s for s in statuses if not any(map(s.is_correction_of, statuses))]


def chosen_status(
    statuses: list[ApplicationStatus], model: str | None, applicant_id: str | None, seen: str | None
) -> ApplicationStatus | None:
    """The status that is meant. People who applied together share one decision."""
    own = [s for s in overridable(statuses) if model is None or model in _names_used(s)]
    if applicant_id is not None:
        own = [s for s in own if s.applicant_id == applicant_id]
    elif seen:
        on_it = [s for s in own if seen.startswith(s.basis.key.hex)]
        before_it = [s for s in own if s.failed_correction and seen == s.failed_correction.key.hex]
        own = on_it or before_it or own
    if len(names := {s.model for s in own if s.model}) > 1:
        listed = ", ".join(sorted(names))
        raise ScorestreamError(f"it went to several models ({listed}): choose one with --model")
    if not own:
        if any(s.applicant_id == applicant_id and model in (None, s.model) for s in statuses):
            raise ScorestreamError(
                "that applicant's message could not be scored, and the decision that stands names "
                "nobody: leave out --applicant"
            )
        if statuses:
            raise ScorestreamError(
                "the application has nothing on record for that model and applicant: see "
                "`scorestream audit explain`"
            )
        return None
    chosen = own[0]
    apart = [s for s in own if s.model == chosen.model and s.basis.key != chosen.basis.key]
    if any(s.applicant_id not in (None, chosen.applicant_id) for s in apart):
        require_unchanged(max(chosen, *apart, key=lambda status: status.decided_at), seen)
        raise ScorestreamError("its applicants were decided apart: choose one with --applicant")
    sharing = {s.applicant_id for s in statuses if s.basis.key == chosen.basis.key}
    groups = ({part.applicant_id for part in each} for each in chosen.history.joint_parts.values())
    if applicant_id and len(sharing) > 1 and not any(map(sharing.issubset, groups)):
        raise ScorestreamError(
            "its latest decision names nobody, and so stands for several applicants: to decide "
            f"for them all, give --seen {chosen.record} in place of --applicant. Or first send a "
            "correction that names this one"
        )
    if isinstance(chosen.basis, StoredDeadLetter):
        _require_nobody_else_decided_since(chosen, statuses)
    return chosen


def _names_used(status: ApplicationStatus) -> set[str | None]:
    """Its model, and the mistyped name under which any failed correction waits."""
    return {each.model for each in (status, status.failed_correction) if each}


def require_unchanged(status: ApplicationStatus, seen: str | None) -> None:
    failed = status.failed_correction
    if seen in (None, status.record, failed and failed.key.hex):
        return
    if failed:
        raise ChangedSinceSeen(
            "nothing was recorded: since you read it, a correction came that could not be scored, "
            f"at {failed.recorded_at:%Y-%m-%d %H:%M:%S} UTC. Read it again before you decide"
        )
    who = status.override.actor if status.override else "a new message"
    raise ChangedSinceSeen(
        f"nothing was recorded: since you read it, {who} made it {status.outcome or 'unscored'} "
        f"at {status.decided_at:%Y-%m-%d %H:%M:%S} UTC. Read it again before you decide"
    )


def _require_nobody_else_decided_since(
    chosen: ApplicationStatus, statuses: Sequence[ApplicationStatus]
) -> None:
    """An override of a joint dead letter is for all on it who have not been scored."""
    people = chosen.history.people_meant_by(chosen.basis)
    for other in statuses:
        if (
            other.override
            and isinstance(other.basis, StoredDeadLetter)
            and other.model == chosen.model
            and other.applicant_id in people
            and other.basis.recorded_at > chosen.basis.recorded_at
        ):
            raise ScorestreamError(
                "that joint message could not be scored, and another of its applicants has been "
                "decided apart since: first send a correction that names only this one"
            )
