"""An underwriter's decision, recorded beside the model's and published after it."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple
from uuid import uuid4

import msgspec
from sqlalchemy import Connection

from scorestream.errors import ScorestreamError
from scorestream.scoring.checks.wording import wording_fault
from scorestream_registry.audit.outbox import outbox_entry
from scorestream_registry.compliance.history.records import Decision, Offer, Override
from scorestream_registry.compliance.history.status import (
    NOTICE_KINDS,
    ApplicationStatus,
    amount_requested,
    load_statuses,
)
from scorestream_registry.compliance.override_target import chosen_status, require_unchanged
from scorestream_registry.compliance.referrals import drop_closed_referrals
from scorestream_registry.compliance.staff_actions import locked_action_log, require_reason
from scorestream_registry.database.bulk import insert_rows
from scorestream_registry.database.copy_format import to_microseconds
from scorestream_registry.database.schema.compliance import override_records
from scorestream_registry.models.catalog import Catalog

OUTCOMES = ("approve", "decline", "counteroffer", "incomplete", "withdrawn")
MOST_CHARACTERS = 10_000

_WITH_TERMS = ("approve", "counteroffer")
_LANGUAGE_TAG = re.compile(r"[a-z]{2,3}([-_][a-z0-9]+)*", re.IGNORECASE)
_MISSING_WORDS = {
    "decline": "a decline needs a specific reason that the applicant will read: give "
    '--notice-reason, such as "Unable to verify income"',
    "counteroffer": "a counteroffer needs the reason for not granting what was asked: give "
    '--notice-reason, such as "Income insufficient for the amount requested"',
    "incomplete": 'say what the applicant must send: give --needed, such as "Your latest payslip"',
}


class UnderwriterDecision(msgspec.Struct, frozen=True):
    """What an underwriter decided. `reason` stays inside the lender."""

    outcome: str
    reason: str
    notice_reasons: Sequence[str] = ()
    """What the applicant reads: the reasons, or for "incomplete" the items that are needed."""
    terms: Mapping[str, float | str] = {}
    """For an approval or a counteroffer. They replace the model's terms of the same names."""
    notice_language: str | None = None


class OverrideResult(NamedTuple):
    """What stood before an override, and what stands now for each applicant that it covers."""

    before: ApplicationStatus
    after: list[ApplicationStatus]
    is_new: bool
    """False if the very same decision stood already, so that nothing was recorded."""
    left_waiting: list[ApplicationStatus]
    """Those on an overridden joint dead letter who had a decision before it, which still stands."""


def override(
    connection: Connection,
    catalog: Catalog,
    application_id: str,
    decision: UnderwriterDecision,
    *,
    model: str | None = None,
    applicant_id: str | None = None,
    seen: str | None = None,
) -> OverrideResult | None:
    """Record and publish the decision. Returns None if the application is unknown.

    `seen` is the `record` of the status that the underwriter read, and so also says whose it is.
    If another now stands, ChangedSinceSeen is raised. No batch is decided until the transaction
    ends, so commit at once.
    """
    words = _checked_words(decision)
    # An offer is checked against the version, which is loaded before scoring is held up.
    for status in load_statuses(connection, [application_id], contents=False):
        if isinstance(status.basis, Decision) and model in (None, status.model):
            catalog.version(connection, status.basis.version_id)
    with locked_action_log(connection, pause_decisions=True) as log:
        statuses = load_statuses(connection, [application_id], contents=False, inputs=True)
        if (before := chosen_status(statuses, model, applicant_id, seen)) is None:
            return None
        offer = _offer(before, decision)
        content = {
            "outcome": decision.outcome,
            "reason": decision.reason.strip(),
            "notice_reasons": msgspec.json.encode(words).decode(),
            "offer": msgspec.json.encode(offer).decode() if offer else None,
            "notice_language": decision.notice_language,
        }
        is_new = bool(before.failed_correction) or not _says_the_same(before.override, content)
        if is_new:
            require_unchanged(before, seen)
            _require_outcome_fits_limit(connection, catalog, before, decision)
            key = uuid4()
            about = {
                "application_id": application_id,
                "applicant_id": before.basis.applicant_id,
                "decision": before.basis.key,
                "model": before.model,
            }
            log.add(override_records, [{"key": key, **about, **content}])
            insert_rows(connection, outbox_entry([key.bytes], to_microseconds(log.time)))
    drop_closed_referrals(connection, before.history.decisions)
    statuses = load_statuses(connection, [application_id], contents=False)
    on_it = [status for status in statuses if status.basis.key == before.basis.key]
    after = [status for status in on_it if not status.is_unanswered]
    return OverrideResult(before, after, is_new, [s for s in on_it if s.is_unanswered])


def parse_terms(texts: Iterable[str]) -> dict[str, float | str]:
    """Terms as people type them, each as NAME=VALUE. A plain number becomes a number."""
    terms: dict[str, float | str] = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.partition("="))
        if not name or not value or name in terms:
            raise ScorestreamError("give each term once, as NAME=VALUE, such as limit=5000")
        try:
            terms[name] = msgspec.json.decode(value, type=int | float)
        except msgspec.DecodeError:
            terms[name] = value
    return terms


def _checked_words(decision: UnderwriterDecision) -> list[str]:
    """Refuse a decision that is incomplete in itself, and return what its notice will say."""
    if decision.outcome not in OUTCOMES:
        raise ScorestreamError(f"an underwriter's outcome is one of {', '.join(OUTCOMES)}")
    require_reason(decision.reason)
    if isinstance(decision.notice_reasons, str):
        raise ScorestreamError("notice_reasons is a list of texts, not one text")
    if decision.notice_language and not _LANGUAGE_TAG.fullmatch(decision.notice_language.strip()):
        raise ScorestreamError("the notice's language is a tag, such as es or es-MX")
    words = list(dict.fromkeys(text.strip() for text in decision.notice_reasons if text.strip()))
    if decision.outcome in NOTICE_KINDS and not words:
        raise ScorestreamError(_MISSING_WORDS[decision.outcome])
    if decision.outcome not in NOTICE_KINDS and words:
        raise ScorestreamError(
            "only a decline, a counteroffer or an incomplete application has a notice: leave out "
            "--notice-reason"
        )
    for text in words:
        if fault := wording_fault(text, names=()):
            raise ScorestreamError(
                f'the applicant would read "{text}", which {fault}: say what counted against '
                'them or what is needed, as in "Unable to verify income"'
            )
    if len(msgspec.json.encode(decision).decode()) > MOST_CHARACTERS:
        raise ScorestreamError(f"reasons and terms may have {MOST_CHARACTERS:,} characters in all")
    return words


def _offer(before: ApplicationStatus, decision: UnderwriterDecision) -> Offer:
    """The terms that will stand: the underwriter's, and otherwise the model's."""
    if decision.outcome not in _WITH_TERMS:
        if decision.terms:
            raise ScorestreamError("only an approval or a counteroffer has terms: leave out --term")
        return {}
    for name, value in decision.terms.items():
        is_number = isinstance(value, int | float) and math.isfinite(value)
        if not name.strip() or not (is_number or isinstance(value, str)):
            raise ScorestreamError("a term has a name, and a number or a text: --term apr=14.9")
        if name == "limit" and not (isinstance(value, int | float) and value > 0):
            raise ScorestreamError("the limit must be a number above 0, such as --term limit=5000")
    basis = before.basis
    offer = dict(basis.offer or {}) if isinstance(basis, Decision) else {}
    for name, value in decision.terms.items():
        if isinstance(offer.get(name), int | float) and isinstance(value, str):
            raise ScorestreamError(f"{name} is a plain number, such as --term {name}={offer[name]}")
    model_countered = isinstance(basis, Decision) and basis.outcome == "counteroffer"
    if decision.outcome == "approve" and model_countered:
        # An approval grants what was asked, which is more than the model's limit.
        offer.pop("limit", None)
    if decision.outcome == "counteroffer" and not decision.terms and not model_countered:
        raise ScorestreamError("a counteroffer needs its terms, such as --term limit=5000")
    return offer | dict(decision.terms)


def _require_outcome_fits_limit(
    connection: Connection,
    catalog: Catalog,
    before: ApplicationStatus,
    decision: UnderwriterDecision,
) -> None:
    """Refuse a counteroffer recorded as an approval, which would get no notice, or the reverse."""
    limit = decision.terms.get("limit")
    if not isinstance(limit, int | float) or not isinstance(before.basis, Decision):
        return
    model = catalog.version(connection, before.basis.version_id).model
    if (requested := amount_requested(before.basis, model)) is None:
        return
    was_on_offer = limit == (before.offer or {}).get("limit")
    if decision.outcome == "approve" and limit < requested and not was_on_offer:
        raise ScorestreamError(
            "that limit is under the amount requested, so it is a counteroffer and is owed a "
            "notice: give --outcome counteroffer and --notice-reason. Approve it once accepted"
        )
    if decision.outcome == "counteroffer" and limit >= requested and len(decision.terms) == 1:
        raise ScorestreamError(
            "that limit grants all that was requested: give a lower one, the other terms that "
            "differ, or --outcome approve"
        )


def _says_the_same(standing: Override | None, content: Mapping[str, object]) -> bool:
    return standing is not None and all(getattr(standing, n) == v for n, v in content.items())
