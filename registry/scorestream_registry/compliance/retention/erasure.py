"""Erasure on request and purging by age, which remove every trace of an application."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, time, timedelta
from functools import partial
from uuid import UUID

from sqlalchemy import (
    ColumnElement,
    Connection,
    Engine,
    Executable,
    Table,
    delete,
    exists,
    func,
    select,
    union_all,
)

from scorestream_registry.compliance.history.loading import (
    ApplicationHistory,
    Subject,
    find_histories,
    id_batches,
    load_histories,
    loose_dead_letters,
)
from scorestream_registry.compliance.retention.eligibility import (
    ErasureResult,
    Request,
    Rules,
    add_months,
)
from scorestream_registry.compliance.retention.erasure_orders import empty_rows
from scorestream_registry.compliance.retention.holds import EVERYTHING, Held
from scorestream_registry.compliance.staff_actions import (
    ActionLog,
    locked_action_log,
    require_reason,
)
from scorestream_registry.database.bulk import has_key
from scorestream_registry.database.connection import is_postgresql, reading, writing
from scorestream_registry.database.schema.audit import dead_letter_records, decisions, shadow_scores
from scorestream_registry.database.schema.compliance import ERASABLE, holds, releases
from scorestream_registry.monitoring.loan_outcomes import forget_outcomes
from scorestream_registry.monitoring.tallies import roll_tallies

_FROM_WORKERS = decisions, dead_letter_records

Keys = dict[Table, list[UUID]]


def erase(engine: Engine, subject: Subject, request: Request) -> list[ErasureResult]:
    """Erase those of the subject's applications that may go, and answer for each."""
    require_reason(request.reason)
    verdicts = _settle(engine, partial(find_histories, subject=subject), request, subject)
    _drop_old_pages(engine)
    return verdicts


def purge(engine: Engine, request: Request) -> Iterator[list[ErasureResult]]:
    """Go through all that may be old enough, a transaction at a time. It can be stopped."""
    require_reason(request.reason)
    first_safe_day = add_months(request.today, -request.months) + timedelta(days=1)
    old = {t: ERASABLE[t] < datetime.combine(first_safe_day, time(), UTC) for t in _FROM_WORKERS}
    letter = dead_letter_records.c
    loose = old[dead_letter_records], letter.application_id.is_(None), letter.erased_by.is_(None)
    with reading(engine) as snapshot:
        for ids in id_batches(snapshot, _oldest_first(old)):
            yield _settle(engine, partial(load_histories, application_ids=ids), request)
        for keys in id_batches(
            snapshot, select(letter.key).where(*loose).order_by(letter.recorded_at)
        ):
            yield _settle(engine, partial(loose_dead_letters, which=letter.key.in_(keys)), request)
    _drop_old_pages(engine)


def _oldest_first(old: Mapping[Table, ColumnElement[bool]]) -> Executable:
    """Each order then covers one stretch of time, so verification reads it about once."""
    records = union_all(
        *(select(t.c.application_id, ERASABLE[t].label("at")).where(old[t]) for t in old)
    ).subquery()
    id = records.c.application_id
    return select(id).where(id.is_not(None)).group_by(id).order_by(func.min(records.c.at))


def _settle(
    engine: Engine,
    load: Callable[[Connection], list[ApplicationHistory]],
    request: Request,
    subject: Subject = EVERYTHING,
) -> list[ErasureResult]:
    """Judge and remove in one log, so that no hold, notice or override can come in between."""
    if request.dry_run:
        with reading(engine) as connection:
            rules = Rules(connection, request)
            return [rules.verdict(history, subject) for history in load(connection)]
    with writing(engine) as connection, locked_action_log(connection) as log:
        rules, histories = Rules(connection, request), load(connection)
        verdicts = [rules.verdict(history, subject) for history in histories]
        pairs = zip(histories, verdicts, strict=True)
        going = [history.of(subject) for history, verdict in pairs if verdict.status == "erased"]
        _remove(log, going, rules.held, request, subject)
    return verdicts


def _remove(
    log: ActionLog,
    histories: Sequence[ApplicationHistory],
    held: Held,
    request: Request,
    subject: Subject,
) -> None:
    connection = log.connection
    keys: Keys = defaultdict(list)
    for history in histories:
        for table, records in history.by_table().items():
            keys[table] += (record.key for record in records)
    keys |= _spent_holds(connection, held, keys)
    if not any(keys.values()):
        return
    ids = {history.application_id for history in histories if history.application_id}
    people = {person for history in histories for person in history.applicants()}
    # A purge's reason is about nobody, and a month or a year in it may well be someone's id.
    named = set() if subject == EVERYTHING else {*ids, *people, *filter(None, subject)}
    empty_rows(
        log,
        keys,
        kind="purge" if subject == EVERYTHING else "erase",
        reason=_without(named, require_reason(request.reason)),
        retention_months=request.months,
    )
    times = {decision.decided_at for history in histories for decision in history.decisions}
    theirs = has_key(connection, shadow_scores.c.key, (key.bytes for key in keys[decisions]))
    connection.execute(delete(shadow_scores).where(shadow_scores.c.decided_at.in_(times), theirs))
    forget_outcomes(connection, ids)
    roll_tallies(connection)


def _spent_holds(connection: Connection, held: Held, going: Keys) -> Keys:
    """Released holds that would be the last records to name their subject."""
    release = releases.c
    query = select(*release["hold", "key", "application_id", "applicant_id"])
    for table in _FROM_WORKERS:
        stays = ~has_key(connection, table.c.key, (key.bytes for key in going[table]))
        for id in Subject._fields:
            query = query.where(~exists().where(table.c[id] == release[id], stays))
    spent = [
        (hold, key)
        for hold, key, *ids in connection.execute(query)
        if any(ids) and not held.names(Subject(*ids))
    ]
    return {holds: [hold for hold, _ in spent], releases: [key for _, key in spent]}


def _without(ids: set[str], reason: str) -> str:
    """An order is kept for ever, so it must not name whom it erased."""
    for id in sorted(ids, key=len, reverse=True):
        reason = re.sub(rf"(?<![^\W_]){re.escape(id)}(?![^\W_])", "[id]", reason, flags=re.I)
    return reason


def _drop_old_pages(engine: Engine) -> None:
    """SQLite overwrites what is deleted, but its write-ahead log still has the pages of before."""
    with engine.connect() as connection:
        if not is_postgresql(connection):
            connection.connection.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")
