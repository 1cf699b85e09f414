"""From applications and their scores to the bytes of their rows."""

import os
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from scorestream.joining import Column
from scorestream_registry.audit.batch import Applicant, Application, pick
from scorestream_registry.audit.origins import Arrivals
from scorestream_registry.audit.rows.inputs import EncodedInputs
from scorestream_registry.database.bulk import EncodedRows
from scorestream_registry.database.copy_format import (
    EPOCH,
    to_microseconds,
)
from scorestream_registry.database.from_columns import from_columns
from scorestream_registry.database.schema.audit import decisions, joint_applicants
from scorestream_registry.seals.fields import sealed_format

_EPOCH_MS = int(EPOCH.timestamp()) * 1000
_encode = msgspec.json.Encoder().encode


def decision_rows(
    applications: Sequence[Application], inputs: EncodedInputs, columns: Mapping[str, Column]
) -> EncodedRows:
    """The rows of one version's decisions, given the columns that an application does not have."""
    own: dict[str, Column] = {
        "salt": salts(len(applications)),
        "inputs": inputs.texts,
        "input_layout": inputs.layout.id if inputs.layout else None,
        **application_columns(applications),
    }
    rows = from_columns(sealed_format(decisions), len(applications), {**own, **columns})
    # A row starts with its key, and an index is filled quickest in its own order.
    rows.encoded.sort()
    return rows


def application_columns(applications: Sequence[Application]) -> dict[str, Column]:
    """The columns that decisions and dead letters take from the application."""
    columns: dict[str, Column] = {
        "event_id": [each.event_id or None for each in applications],
        "application_id": [each.application_id or None for each in applications],
    }
    submitted = [each.submitted_at for each in applications]
    if any(submitted):
        columns["submitted_at"] = [to_microseconds(at) if at else None for at in submitted]
    people: Sequence[Application | Applicant] = applications
    if any([each.applicants for each in applications]):  # noqa: C419
        people = list(map(_sole_applicant, applications))
        columns["applicants"] = [len(joint(each)) or None for each in applications]
    return columns | _person_columns(people)


def arrival_columns(arrivals: Arrivals, indexes: Sequence[int], now: int) -> dict[str, Column]:
    """Where and when these messages arrived. `now` is in microseconds since 2000."""
    if arrivals.timestamps_ms is None or arrivals.offsets is None or arrivals.partitions is None:
        return {"received_at": now}
    # A producer sets the timestamp, so it may be absent or wrong.
    latest = now // 1000 + _EPOCH_MS
    sent = pick(arrivals.timestamps_ms, indexes)
    received = [((at if 0 < at < latest else latest) - _EPOCH_MS) * 1000 for at in sent]
    columns: dict[str, Column] = {
        "received_at": received,
        "source_offset": pick(arrivals.offsets, indexes),
        "source_partition": pick(arrivals.partitions, indexes),
    }
    if arrivals.first_failures:
        firsts = list(map(arrivals.first_failures.get, indexes))
        both = zip(firsts, received, strict=True)
        columns["received_at"] = [first.received_at if first else at for first, at in both]
        columns["first_failed_at"] = [first.failed_at if first else None for first in firsts]
        columns["first_offset"] = [first.offset if first else None for first in firsts]
    return columns


def joint_applicant_rows(
    records: Sequence[tuple[bytes, int, Application]], seal: int
) -> EncodedRows:
    """A row for each person of the joint applications among these keys, times and applications."""
    people = [
        (key, time, application.application_id or None, position, person)
        for key, time, application in records
        for position, person in enumerate(joint(application))
    ]
    sealed = sealed_format(joint_applicants)
    if not people:
        return EncodedRows(sealed, [])
    keys, times, application_ids, positions, applicants = map(list, zip(*people, strict=True))
    columns: dict[str, Column] = {
        "key": salts(len(people)),
        "seal": seal,
        "recorded_at": times,
        "salt": salts(len(people)),
        "decision": keys,
        "position": positions,
        "application_id": application_ids,
    }
    return from_columns(sealed, len(people), columns | _person_columns(applicants))


def joint(application: Application) -> list[Applicant]:
    """The people who get rows of their own. One who applies alone is kept in the record itself."""
    if not application.applicants or len(application.applicant_ids()) < 2:
        return []
    listed = {each.applicant_id for each in application.applicants}
    if application.applicant_id and application.applicant_id not in listed:
        # Only a dead letter names people in both ways. An erasure must find it by any of them.
        return [*application.applicants, Applicant(application.applicant_id)]
    return application.applicants


def salts(count: int) -> Column:
    drawn: list[bytes] = np.frombuffer(os.urandom(16 * count), "V16").tolist()
    return drawn


def _sole_applicant(application: Application) -> Application | Applicant:
    if not application.applicants:
        return application
    return Applicant("") if joint(application) else application.applicants[0]


def _person_columns(people: Sequence[Application | Applicant]) -> dict[str, Column]:
    reports = [_encode(each.credit_report) if each.credit_report else None for each in people]
    return {
        "applicant_id": [each.applicant_id or None for each in people],
        "language": [each.language or None for each in people],
        "credit_report": reports,
    }
