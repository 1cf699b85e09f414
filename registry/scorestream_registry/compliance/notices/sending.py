"""Recording that letters went out: by their ids, or from a print vendor's manifest."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from sqlalchemy import Connection, Engine, select

from scorestream.errors import ScorestreamError
from scorestream.tables import InputTable, parse_time, read_table
from scorestream_registry.compliance.notices.addresses import text_rows
from scorestream_registry.compliance.notices.letter_ids import key_prefix
from scorestream_registry.compliance.notices.letters import (
    LETTERS_AT_A_TIME,
    Letter,
    letters_by_key_prefix,
    letters_of_applications,
)
from scorestream_registry.compliance.notices.queue import drop_entries, settled_entries, utc_day
from scorestream_registry.compliance.staff_actions import ActionLog, locked_action_log
from scorestream_registry.database.bulk import has_text
from scorestream_registry.database.connection import writing
from scorestream_registry.database.schema.notices import sendings

MANIFEST_COLUMNS = ("letter_id", "sent_at", "channel", "status")

_COLUMN_SPELLINGS = {
    "sent_at": (
        *("sent_at", "sent_on", "sent_date", "date_sent"),
        *("mailed_at", "mailed_on", "mail_date", "mailed_date", "date_mailed"),
    ),
    "channel": ("channel",),
    "status": ("status",),
}
_SENT_STATUSES = ("sent", "mailed", "posted", "dispatched", "delivered")


class NotRecorded(NamedTuple):
    """An id that was given, and why nothing was recorded for it."""

    given_id: str
    problem: str


@dataclass
class SentReport:
    """What came of recording a list of letters as sent."""

    recorded: int = 0
    repeated: int = 0
    """Those that the log had already."""
    not_recorded: list[NotRecorded] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class _Sending(NamedTuple):
    letter: Letter
    sent_at: datetime
    channel: str | None


def record_sent(
    connection: Connection,
    given_ids: Sequence[str],
    *,
    at: datetime | None = None,
    channel: str | None = None,
    model: str | None = None,
) -> SentReport:
    """Record that these letters, or the latest to each applicant of these applications, went out.

    An id with no letter, or an impossible time, refuses the whole list. An application with
    letters from several models is left out, unless it is listed once for each.
    """
    report = SentReport()
    with locked_action_log(connection) as log:
        mentions = Counter(given_ids)
        chosen: dict[str, Letter] = {}
        for given_id, letters in _latest_letters(connection, list(mentions), model):
            if not letters:
                raise ScorestreamError(
                    f"{given_id} has no notice, so nothing was recorded: "
                    "run `scorestream notice issue` first"
                )
            if len({letter.model for letter in letters} - {None}) > mentions[given_id]:
                listed = ", ".join(f"{each.letter_id} from {each.model}" for each in letters)
                problem = f"it has several models' letters ({listed}): give one's id, or --model"
                report.not_recorded.append(NotRecorded(given_id, problem))
            else:
                chosen |= {letter.letter_id: letter for letter in letters}
        new = [_Sending(letter, at or log.time, channel) for letter in chosen.values()]
        for sending in new:
            if bad_time := _time_problem(sending, log.time):
                raise ScorestreamError(f"{sending.letter.application_id}: --at {bad_time}")
        unrecorded = _without_retries(connection, new)
        report.repeated = len(new) - len(unrecorded)
        _store(log, unrecorded, report)
    return report


def record_manifest(
    engine: Engine,
    manifest: InputTable | str | os.PathLike[str],
    *,
    at: datetime | None = None,
    channel: str | None = None,
) -> SentReport:
    """Record that a manifest's letters went out. `at` and `channel` overrule its columns.

    A row that cannot be recorded holds up no other, and a manifest can be read in twice.
    """
    if not isinstance(manifest, InputTable):
        manifest = read_table(manifest, expected=MANIFEST_COLUMNS)
    columns = {"letter_id": manifest.require("letter_id")}
    for name, spellings in _COLUMN_SPELLINGS.items():
        if found := next(filter(None, map(manifest.find, spellings)), None):
            columns[name] = found
    report = SentReport()
    rows = text_rows(manifest, columns)
    while some_rows := list(islice(rows, LETTERS_AT_A_TIME)):
        with writing(engine) as connection, locked_action_log(connection) as log:
            _store(log, _manifest_sendings(log, some_rows, at, channel, report), report)
    return report


def _without_retries(connection: Connection, new: list[_Sending]) -> list[_Sending]:
    """A letter may go out again, but not on the same day by the same channel."""
    application_ids = {each.letter.application_id for each in new if each.letter.sent_at}
    query = select(*sendings.c["notice", "sent_at", "channel"])
    rows = connection.execute(
        query.where(has_text(connection, sendings.c.application_id, application_ids))
    )
    recorded = {(key, utc_day(sent_at), channel) for key, sent_at, channel in rows}
    return [
        each
        for each in new
        if (each.letter.key, utc_day(each.sent_at), each.channel) not in recorded
    ]


def _latest_letters(
    connection: Connection, given_ids: list[str], model: str | None
) -> Iterator[tuple[str, list[Letter]]]:
    """Yield each id with the letters that it means."""
    for start in range(0, len(given_ids), LETTERS_AT_A_TIME):
        some_ids = given_ids[start : start + LETTERS_AT_A_TIME]
        by_id = _by_letter_id(connection, some_ids)
        by_application: dict[str, list[Letter]] = {}
        for letter in letters_of_applications(connection, some_ids, contents=False):
            if model in (None, letter.model):
                by_application.setdefault(letter.application_id, []).append(letter)
        for given_id in some_ids:
            if given_id in by_id:
                yield given_id, [by_id[given_id]]
            else:
                yield given_id, _meant_by_application(by_application.get(given_id, []))


def _meant_by_application(letters: list[Letter]) -> list[Letter]:
    """Return the letters that wait to be sent, or else the latest to each applicant.

    A withdrawn one is meant only if none of those went out, or a retry would record it.
    """
    if unsent := [letter for letter in letters if letter.state == "unsent"]:
        return unsent
    latest = list({(letter.model, letter.applicant_id): letter for letter in letters}.values())
    return [letter for letter in latest if letter.state == "sent"] or latest


def _by_letter_id(connection: Connection, given_ids: Iterable[str]) -> dict[str, Letter]:
    """Return the letter of each id that is a stored letter's, under the id as it was given."""
    prefixes = {given_id: prefix for given_id in given_ids if (prefix := key_prefix(given_id))}
    letters = letters_by_key_prefix(connection, prefixes.values(), contents=False)
    by_prefix = {key_prefix(letter.letter_id): letter for letter in letters}
    return {given: by_prefix[prefix] for given, prefix in prefixes.items() if prefix in by_prefix}


def _manifest_sendings(
    log: ActionLog,
    rows: list[dict[str, str]],
    at: datetime | None,
    channel: str | None,
    report: SentReport,
) -> list[_Sending]:
    """Return what these rows add to the log, and note the others in the report."""
    letters = _by_letter_id(log.connection, (row["letter_id"] for row in rows))
    new: dict[str, _Sending] = {}
    for row in rows:
        try:
            sending = _row_sending(row, letters.get(row["letter_id"]), at, channel, log.time)
        except ScorestreamError as error:
            report.not_recorded.append(NotRecorded(row["letter_id"], str(error)))
            continue
        letter = sending.letter
        if letter.letter_id in new or (letter.sent_at and letter.sent_at <= sending.sent_at):
            report.repeated += 1
        else:
            new[letter.letter_id] = sending
    return list(new.values())


def _row_sending(
    row: Mapping[str, str],
    letter: Letter | None,
    at: datetime | None,
    channel: str | None,
    now: datetime,
) -> _Sending:
    if letter is None:
        raise ScorestreamError("no letter has this id")
    if row.get("status", "sent").casefold() not in _SENT_STATUSES:
        raise ScorestreamError(f"its status is none of {', '.join(_SENT_STATUSES)}")
    if at is None and "sent_at" in row:
        if not row["sent_at"]:
            raise ScorestreamError("it has no date of sending")
        at = parse_time(row["sent_at"])
    sending = _Sending(letter, at or now, channel or row.get("channel") or None)
    if problem := _time_problem(sending, now):
        raise ScorestreamError(f"its time {problem}")
    return sending


def _time_problem(sending: _Sending, now: datetime) -> str | None:
    issued_on = sending.letter.issued_at.date()
    if sending.sent_at > now or utc_day(sending.sent_at) < issued_on:
        return f"must lie between {issued_on}, when the notice was issued, and now"
    return None


def _store(log: ActionLog, new: list[_Sending], report: SentReport) -> None:
    rows = []
    for letter, sent_at, channel in new:
        ids = {"application_id": letter.application_id, "applicant_id": letter.applicant_id}
        rows.append({**ids, "notice": letter.key, "sent_at": sent_at, "channel": channel})
        name = f"{letter.application_id} ({letter.letter_id})"
        if utc_day(min(letter.sent_at or sent_at, sent_at)) > letter.due_on:
            report.warnings.append(f"{name} went out late: it was due by {letter.due_on}")
        if letter.state == "withdrawn":
            report.warnings.append(f"{name} went out, but another decision now stands")
    log.add(sendings, rows)
    report.recorded += len(rows)
    application_ids = sorted({sending.letter.application_id for sending in new})
    for start in range(0, len(application_ids), LETTERS_AT_A_TIME):
        some_ids = application_ids[start : start + LETTERS_AT_A_TIME]
        drop_entries(log.connection, settled_entries(log.connection, some_ids))
