"""Issuing a notice from the stored decision and its version, and recording that it was sent."""

from collections.abc import Callable, Collection
from datetime import date, datetime
from typing import Any, NamedTuple
from uuid import uuid4

import msgspec
from sqlalchemy import Connection

from scorestream.errors import ScorestreamError
from scorestream_registry.compliance.history.explanation import recorded_reasons
from scorestream_registry.compliance.history.loading import load_dossiers
from scorestream_registry.compliance.history.records import Decision, Notice
from scorestream_registry.compliance.history.status import (
    ApplicationStatus,
    exempt_versions,
    standings,
    status_for_model,
)
from scorestream_registry.compliance.notices.credit_report import IncompleteNotice, disclosures
from scorestream_registry.compliance.notices.letters import Content, LetterTemplates
from scorestream_registry.compliance.staff_actions import ActionLog, locked_action_log
from scorestream_registry.database.schema.compliance import notice_records, sendings
from scorestream_registry.models.catalog import Catalog

_UNSENT = ("notice", "sending")


class Issued(NamedTuple):
    notice: Notice
    is_new: bool
    asked_language: str | None


class Refused(NamedTuple):
    application_id: str | None
    problem: str


class Issuer:
    """Writes letters. The stationery is fetched only when a new one is needed."""

    def __init__(self, stationery: Callable[[], LetterTemplates]) -> None:
        self._stationery = stationery
        self._catalog = Catalog()

    def issue(
        self, connection: Connection, application_id: str, model: str | None
    ) -> Issued | None:
        """The notice for an application's decline: the stored one, or else a new one."""
        with locked_action_log(connection) as turn:
            if not (dossiers := load_dossiers(connection, [application_id])):
                return None
            exempt = exempt_versions(connection)
            declines = [
                s for s in standings(dossiers[0]) if s.notice or s.waiting_for(exempt) == "notice"
            ]
            if (standing := status_for_model(declines, model)) is None:
                earlier = "; `notice show` prints its earlier one" if dossiers[0].notices else ""
                raise ScorestreamError(
                    "no notice is owed: the application's latest decision or override is no "
                    f"decline, or its version has `notices = false`{earlier}"
                )
            issued = self._issue(turn, standing)
            _store(turn, [issued])
        return issued

    def issue_unsent(
        self, connection: Connection, application_ids: Collection[str], model: str | None
    ) -> tuple[list[Issued], list[Refused]]:
        """Every notice that these applications still wait for, whether or not it is stored."""
        issued, refused = [], []
        with locked_action_log(connection) as turn:
            exempt = exempt_versions(connection)
            for dossier in load_dossiers(connection, application_ids):
                for each in standings(dossier):
                    if model in (None, each.basis.model) and each.waiting_for(exempt) in _UNSENT:
                        try:
                            issued.append(self._issue(turn, each))
                        except IncompleteNotice as error:
                            refused.append(Refused(dossier.application_id, str(error)))
            _store(turn, issued)
        return issued, refused

    def _issue(self, turn: ActionLog, standing: ApplicationStatus) -> Issued:
        basis, language = standing.basis, standing.basis.language
        if standing.notice:
            return Issued(standing.notice, False, language)
        content = self._content(turn.connection, standing, turn.time.date())
        notice = Notice(
            key=uuid4(),
            application_id=basis.application_id,
            applicant_id=basis.applicant_id,
            decision=basis.key,
            about=standing.final_decision.key,
            model=basis.model,
            due_on=standing.due_on,
            reasons=msgspec.json.encode(content.reasons).decode(),
            **self._stationery().write(content, language)._asdict(),
            **turn.stamp,
        )
        return Issued(notice, True, language)

    def _content(self, connection: Connection, standing: ApplicationStatus, today: date) -> Content:
        basis, known = standing.basis, self._stationery().bureaus
        decision = basis if isinstance(basis, Decision) else None
        report = basis.credit_report
        bureau, credit_score = disclosures(report, known) if report else (None, None)
        return Content(
            application_id=" ".join(str(basis.application_id).split()),
            applicant_id=basis.applicant_id,
            date=today,
            reasons=self._reasons(connection, standing),
            bureau=bureau,
            credit_score=credit_score,
            inputs=msgspec.json.decode(decision.inputs) if decision else {},
        )

    def _reasons(self, connection: Connection, standing: ApplicationStatus) -> list[str]:
        """The underwriter's, then the model's unless it approved. Each is said once."""
        basis, override = standing.basis, standing.override
        texts: list[str] = msgspec.json.decode(override.notice_reasons) if override else []
        if isinstance(basis, Decision) and basis.outcome in ("refer", "decline"):
            model = self._catalog.version(connection, basis.version_id).model
            for reason in recorded_reasons(basis.reasons, model, basis.language):
                if reason.text is None:
                    raise IncompleteNotice(f"{basis.version_id} has no wording for {reason.code}")
                texts.append(reason.text)
        if not texts:
            raise IncompleteNotice("the decline has no reason: give one with `audit override`")
        return list(dict.fromkeys(texts))


def _store(turn: ActionLog, issued: list[Issued]) -> None:
    turn.add(notice_records, [msgspec.structs.asdict(e.notice) for e in issued if e.is_new])


def stored_notices(connection: Connection, application_id: str, model: str | None) -> list[Notice]:
    """The notices that were issued for an application, oldest first."""
    dossiers = load_dossiers(connection, [application_id])
    return [n for dossier in dossiers for n in dossier.notices if model in (None, n.model)]


def record_sendings(
    connection: Connection,
    application_ids: Collection[str],
    *,
    at: datetime | None = None,
    channel: str | None = None,
    model: str | None = None,
) -> list[tuple[Notice, datetime]]:
    """Note that each application's latest notice went out. Returns when each first did."""
    with locked_action_log(connection) as turn:
        dossiers = {d.application_id: d for d in load_dossiers(connection, application_ids)}
        records: list[dict[str, Any]] = []
        first_sent = []
        for id in dict.fromkeys(application_ids):
            notice = _latest(id, dossiers[id].notices if id in dossiers else [], model)
            sent_at = at or turn.time
            if sent_at > turn.time or sent_at.date() < notice.recorded_at.date():
                raise ScorestreamError(
                    f"{id}: --at must lie between {notice.recorded_at.date()}, when the notice "
                    "was issued, and now"
                )
            ids = {"application_id": id, "applicant_id": notice.applicant_id}
            records.append({**ids, "notice": notice.key, "sent_at": sent_at, "channel": channel})
            first_sent.append((notice, min(dossiers[id].sent_at(notice) or sent_at, sent_at)))
        turn.add(sendings, records)
    return first_sent


def _latest(application_id: str, notices: list[Notice], model: str | None) -> Notice:
    notices = [notice for notice in notices if model in (None, notice.model)]
    if not notices:
        raise ScorestreamError(
            f"{application_id} has no notice, so nothing was recorded: "
            "run `scorestream notice issue` first"
        )
    if len({notice.model for notice in notices} - {None}) > 1 and model is None:
        raise ScorestreamError(f"{application_id} has notices from several models: give --model")
    return notices[-1]
