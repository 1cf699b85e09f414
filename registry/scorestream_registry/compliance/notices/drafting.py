"""Gathering what a letter has to say from the stored decision and the version that made it."""

from dataclasses import replace
from datetime import date
from functools import partial
from uuid import UUID

import msgspec
from sqlalchemy import Connection

from scorestream.errors import Outage, ScorestreamError
from scorestream.scoring import Model, NoExactAnswer, Reason
from scorestream_registry.audit.applicants import everyone_named
from scorestream_registry.compliance.history.records import Decision
from scorestream_registry.compliance.history.status import ApplicationStatus, amount_requested
from scorestream_registry.compliance.notices.content import (
    CreditDisclosure,
    LetterContent,
    LetterHeldBack,
    NoticeKind,
)
from scorestream_registry.compliance.notices.credit_report import credit_disclosure
from scorestream_registry.compliance.notices.letter_ids import letter_id
from scorestream_registry.compliance.notices.letter_templates import LetterTemplates
from scorestream_registry.compliance.notices.settings import Lender, NoticeSettings
from scorestream_registry.compliance.notices.wording import ENGLISH, language_tag, same_language
from scorestream_registry.models.catalog import Catalog
from scorestream_registry.models.versions import VersionId


class LetterDrafter:
    """Turns what stands for an applicant into a letter's content, in one language."""

    def __init__(self, lender: Lender, settings: NoticeSettings) -> None:
        self.templates = LetterTemplates(lender, settings)
        self._bureaus = settings.bureaus
        self._catalog = Catalog()

    def content(
        self, connection: Connection, status: ApplicationStatus, key: UUID, today: date
    ) -> LetterContent:
        """Return the content of a letter that is owed. Raises LetterHeldBack if it lacks a part."""
        kind: NoticeKind = msgspec.convert(status.notice_kind, NoticeKind)
        history = status.history
        if status.applicant_id is None and len(everyone_named(history.namings(status.model))) > 1:
            raise LetterHeldBack(
                "its decision names nobody, though several people applied: send the application "
                "again with its applicants, under a new event_id"
            )
        model = self._model(connection, status)
        inputs = _inputs(status)
        offer = _offer(status, model) if kind == "counteroffer" else {}
        languages = self.templates.languages_for(status.language, kind, offer)
        language, texts = self._texts(connection, status, model, languages)
        return LetterContent(
            kind=kind,
            letter_id=letter_id(key),
            language=language,
            date=today,
            application_id=" ".join(str(status.application_id).split()),
            applicant_id=status.applicant_id,
            model=status.model,
            reasons=[] if kind == "incomplete" else texts,
            reports=[] if kind == "incomplete" else self._reports(status, model, today),
            offer=offer,
            items_needed=texts if kind == "incomplete" else [],
            inputs=inputs,
            to_approve=partial(_changes_to_approve, status, model, inputs),
        )

    def _model(self, connection: Connection, status: ApplicationStatus) -> Model | None:
        """Return the version that looked at the application, if one did."""
        grounds = status.grounds
        if grounds.model is None or grounds.version is None:
            return None
        version = VersionId(grounds.model, grounds.version)
        try:
            return self._catalog.version(connection, version).model
        except Outage:
            raise
        except ScorestreamError as error:
            raise LetterHeldBack(f"{version} cannot be read: {error}") from None

    def _texts(
        self,
        connection: Connection,
        status: ApplicationStatus,
        model: Model | None,
        languages: list[str],
    ) -> tuple[str, list[str]]:
        """Return the first language that has every reason or needed item, and those texts."""
        reasons = status.reasons(connection, self._catalog, _with_region(ENGLISH, status.language))
        reasons += [Reason("underwriter", item, None) for item in status.items_needed]
        if not reasons:
            raise LetterHeldBack("it has no reason to give: add one with `audit override`")
        typed = _typed_by_underwriter(status)
        for language in languages:
            asked = _with_region(language, status.language)
            texts = [_wording(reason, asked, model, typed) for reason in reasons]
            if None not in texts:
                return language, list(dict.fromkeys(map(str, texts)))
        if unworded := [reason.code for reason in reasons if reason.text is None]:
            raise LetterHeldBack(f"its version has no wording for {', '.join(unworded)}")
        raise LetterHeldBack(
            "the underwriter wrote in a language that the rest of the letter cannot be in: "
            "record the decision again with `audit override`, in English"
        )

    def _reports(
        self, status: ApplicationStatus, model: Model | None, today: date
    ) -> list[CreditDisclosure]:
        if status.details.has_unclaimed_report:
            raise LetterHeldBack(
                "its credit_report names nobody, and it has several applicants: send the "
                "application again with each report under its applicant, and a new event_id"
            )
        reports = status.credit_reports
        if not reports and model and model.config.policy.needs_credit_report:
            people = status.history.applicants() - {status.applicant_id}
            if not any(replace(status, applicant_id=other).credit_reports for other in people):
                raise LetterHeldBack(
                    "its version has `needs_credit_report`, and it has no credit_report: "
                    "send the application again with one, under a new event_id"
                )
        return [credit_disclosure(report, self._bureaus, today) for report in reports]


def _with_region(language: str, asked: str | None) -> str:
    """Return `es-MX` for `es` if the applicant asked for that: a version may word it apart."""
    return asked if asked and same_language(asked, language) else language


def _inputs(status: ApplicationStatus) -> dict[str, object]:
    if not isinstance(status.basis, Decision):
        return {}
    return msgspec.json.decode(status.basis.inputs, type=dict[str, object])


def _offer(status: ApplicationStatus, model: Model | None) -> dict[str, object]:
    """Return the terms on offer, after the amount that was asked for if that is known."""
    terms: dict[str, object] = {
        name: value for name, value in (status.offer or {}).items() if value is not None
    }
    if not terms:
        raise LetterHeldBack("the counteroffer has no terms: give them with `audit override`")
    if model is None or not isinstance(status.basis, Decision):
        return terms
    requested = amount_requested(status.basis, model)
    return terms if requested is None else {"requested": requested, **terms}


def _typed_by_underwriter(status: ApplicationStatus) -> dict[str, str]:
    """Return the language of each text that the underwriter wrote for the applicant."""
    if status.override is None:
        return {}
    texts = msgspec.json.decode(status.override.notice_reasons, type=list[str])
    return dict.fromkeys(texts, language_tag(status.override.notice_language or ENGLISH))


def _wording(
    reason: Reason, language: str, model: Model | None, typed: dict[str, str]
) -> str | None:
    """Return a reason in a language, or None if nobody has written it in that one.

    An underwriter's reason that repeats one of the version's own has that one's translations.
    """
    if reason.text is None or same_language(typed.get(reason.text, ENGLISH), language):
        return reason.text
    if model is None:
        return None
    for index, (code, _) in enumerate(model.reason_table):
        is_same_reason = code == reason.code or reason.text in typed
        if is_same_reason and model.wording(index, ENGLISH) == reason.text:
            return model.translation(index, language)
    return None


def _changes_to_approve(
    status: ApplicationStatus, model: Model | None, inputs: dict[str, object]
) -> list[dict[str, object]]:
    # No change of inputs would be sure to move an underwriter.
    if model is None or status.decided_by != "model":
        return []
    try:
        changes = model.to_approve(inputs)
    except NoExactAnswer:
        return []
    return [msgspec.to_builtins(change) for change in changes or ()]
