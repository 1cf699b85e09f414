"""Erasure on request and purging by age, which remove every trace of an application."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, time, timedelta
from functools import partial
from itertools import zip_longest
from uuid import UUID

import msgspec
from sqlalchemy import Connection, Engine, Select, func, select, union, union_all

from scorestream_registry.audit.search import batched
from scorestream_registry.audit.tally_totals import roll_tallies
from scorestream_registry.compliance.history import loading
from scorestream_registry.compliance.history.loading import (
    FROM_WORKERS,
    ApplicationHistory,
    Subject,
    application_ids_of,
    id_batches,
    load_histories,
    loose_dead_letters,
    loose_keys_of,
)
from scorestream_registry.compliance.history.status import statuses_of
from scorestream_registry.compliance.retention.eligibility import (
    ErasureRequest,
    ErasureResult,
    RetentionPolicy,
)
from scorestream_registry.compliance.retention.erasure_orders import order_erasure
from scorestream_registry.compliance.retention.holds import EVERYTHING, StandingHolds
from scorestream_registry.compliance.retention.period import add_months
from scorestream_registry.compliance.retention.sharing import erasable_part, is_needed_by_others
from scorestream_registry.compliance.retention.traces import (
    keys_to_empty,
    with_stray_dead_letters,
)
from scorestream_registry.compliance.staff_actions import (
    ActionLog,
    locked_action_log,
    require_reason,
)
from scorestream_registry.database.connection import reading, writing
from scorestream_registry.database.old_pages import drop_old_pages
from scorestream_registry.database.schema.audit import dead_letter_records, joint_applicants
from scorestream_registry.database.schema.compliance import ERASABLE
from scorestream_registry.database.session import wait_for_batches
from scorestream_registry.monitoring.loan_outcomes import forget_outcomes

_Loader = Callable[[Connection], list[ApplicationHistory]]


def erase(engine: Engine, subject: Subject, request: ErasureRequest) -> list[ErasureResult]:
    """Erase those of the subject's applications that may go, and answer for each."""
    require_reason(request.reason)
    with reading(engine) as connection:
        ids = connection.scalars(application_ids_of(subject)).all()
        keys = connection.scalars(loose_keys_of(subject)).all()
        loaders = _loaders(ids, keys)
        # The reason may name any of the subject's records, whichever order erases that one.
        reason = request.reason
        for load in loaders:
            reason = _without(
                _ids_in(with_stray_dead_letters(connection, load(connection))), reason
            )
    request = msgspec.structs.replace(request, reason=reason)
    results = [result for load in loaders for result in _settle(engine, load, request, subject)]
    if not request.dry_run and any(result.status == "erased" for result in results):
        # A batch that began before the erasure was committed may have stored the subject again.
        wait_for_batches(engine)
        kept = {result.application_id for result in results if result.status != "erased"}
        with reading(engine) as connection:
            late_ids = set(connection.scalars(application_ids_of(subject))) - kept
            late_keys = set(connection.scalars(loose_keys_of(subject))) - set(keys)
        for load in _loaders(sorted(late_ids), sorted(late_keys)):
            results += _settle(engine, load, request, subject)
    drop_old_pages(engine)
    return results


def purge(engine: Engine, request: ErasureRequest) -> Iterator[list[ErasureResult]]:
    """Go through all that may be old enough, a transaction at a time. It can be stopped."""
    require_reason(request.reason)
    first_safe_day = add_months(request.today, -request.months) + timedelta(days=1)
    before = datetime.combine(first_safe_day, time(), UTC)
    with reading(engine) as snapshot:
        for ids in id_batches(snapshot, _applications_before(before)):
            yield _settle(engine, partial(_load, application_ids=ids), request, EVERYTHING)
        for keys in id_batches(snapshot, _loose_keys_before(before)):
            yield _settle(engine, partial(_load, loose_keys=keys), request, EVERYTHING)
    drop_old_pages(engine)


def _loaders(application_ids: Sequence[str], loose_keys: Sequence[UUID]) -> list[_Loader]:
    """Each loads as many as one transaction erases."""
    size = loading.APPLICATIONS_AT_A_TIME
    parts = zip_longest(batched(application_ids, size), batched(loose_keys, size), fillvalue=())
    return [partial(_load, application_ids=ids, loose_keys=keys) for ids, keys in parts]


def _load(
    connection: Connection, application_ids: Sequence[str] = (), loose_keys: Sequence[UUID] = ()
) -> list[ApplicationHistory]:
    histories = load_histories(connection, application_ids, contents=False)
    return histories + loose_dead_letters(connection, loose_keys, contents=False)


def _applications_before(moment: datetime) -> Select[str]:
    """Oldest first: each order then covers one span of time, and verification reads it once."""
    records = union_all(
        *(
            select(table.c.application_id, ERASABLE[table].label("at")).where(
                ERASABLE[table] < moment, table.c.application_id.is_not(None)
            )
            for table in FROM_WORKERS
        )
    ).subquery()
    id = records.c.application_id
    return select(id).group_by(id).order_by(func.min(records.c.at))


def _loose_keys_before(moment: datetime) -> Select[UUID]:
    keys = union(
        *(
            select(key.label("key"), key.table.c.recorded_at).where(
                key.table.c.recorded_at < moment,
                key.table.c.application_id.is_(None),
                key.table.c.erased_by.is_(None),
            )
            for key in (dead_letter_records.c.key, joint_applicants.c.decision)
        )
    ).subquery()
    return select(keys.c.key).order_by(keys.c.recorded_at)


def _settle(
    engine: Engine, load: _Loader, request: ErasureRequest, subject: Subject
) -> list[ErasureResult]:
    """Judge and remove under one lock, so that no hold, notice or override comes in between."""
    if request.dry_run:
        with reading(engine) as connection:
            judged = _judge(connection, load, request, subject, StandingHolds(connection))
        return [result for result, _ in judged]
    with writing(engine) as connection, locked_action_log(connection) as log:
        holds = StandingHolds(connection)
        judged = _judge(connection, load, request, subject, holds)
        going = [part for result, part in judged if result.status == "erased"]
        _remove(log, going, holds, request, subject)
    return [result for result, _ in judged]


def _judge(
    connection: Connection,
    load: _Loader,
    request: ErasureRequest,
    subject: Subject,
    holds: StandingHolds,
) -> list[tuple[ErasureResult, ApplicationHistory]]:
    """The answer for each history, with the part of it that would go."""
    policy = RetentionPolicy(request, holds)
    histories = load(connection)
    # A purge comes to each stray dead letter by its own age.
    with_strays = (
        histories if subject == EVERYTHING else with_stray_dead_letters(connection, histories)
    )
    judged = []
    listed = {history.application_id for history in histories} - {None}
    for whole, statuses in zip(with_strays, statuses_of(connection, histories), strict=True):
        part = erasable_part(whole, subject)
        # A stray dead letter is counted once, under its own application if that is listed too.
        records = sum(
            each.application_id == whole.application_id or each.application_id not in listed
            for own in part.by_table().values()
            for each in own
        )
        is_needed = is_needed_by_others(part, whole, statuses, subject)
        judged.append((policy.judge(whole, statuses, records, is_needed), part))
    return judged


def _remove(
    log: ActionLog,
    parts: Sequence[ApplicationHistory],
    holds: StandingHolds,
    request: ErasureRequest,
    subject: Subject,
) -> None:
    connection = log.connection
    keys = keys_to_empty(connection, parts, subject, holds)
    if not any(keys.values()):
        return
    reason = require_reason(request.reason)
    # A purge's reason is about nobody, and a month or a year in it may well be someone's id.
    if subject != EVERYTHING:
        reason = _without(_ids_in(parts), reason)
    kind = "purge" if subject == EVERYTHING else "erase"
    order_erasure(log, keys, kind=kind, reason=reason, retention_months=request.months)
    applications = [part for part in parts if part.application_id]
    if subject.applicant_id is None:
        forget_outcomes(connection, [str(part.application_id) for part in applications])
    else:
        # A decision that stays for another applicant keeps its loan outcome.
        for part in applications:
            times = [decision.decided_at for decision in part.decisions]
            forget_outcomes(connection, [str(part.application_id)], decided_at=times)
    roll_tallies(connection)


def _ids_in(histories: Sequence[ApplicationHistory]) -> set[str]:
    records = [record for history in histories for record in history.scored_or_refused.values()]
    ids = {id for record in records for id in (record.event_id, record.application_id) if id}
    return ids.union(*(history.applicants() for history in histories))


def _without(ids: set[str], reason: str) -> str:
    """An order is kept for ever, so it must not name whom it erased."""
    folded = reason.casefold()
    named = sorted((id for id in ids if id.casefold() in folded), key=len, reverse=True)
    if not named:
        return reason
    any_id = "|".join(map(re.escape, named))
    return re.sub(rf"(?<![^\W_])(?:{any_id})(?![^\W_])", "[id]", reason, flags=re.IGNORECASE)
