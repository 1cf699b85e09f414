"""An application's records, spelt out with the versions that decided it."""

from collections import defaultdict
from collections.abc import Generator, Sequence
from functools import cached_property
from uuid import UUID

import msgspec
from sqlalchemy import Connection, or_, select

from scorestream.errors import Outage, ScorestreamError
from scorestream.scoring import Reason
from scorestream_registry.audit.paging import Page, decode_cursor, encode_cursor, require_page_size
from scorestream_registry.audit.rows import REDECIDED_PREFIX
from scorestream_registry.audit.search import DecisionReader
from scorestream_registry.compliance.history.dead_letter_inputs import inputs_in_message
from scorestream_registry.compliance.history.loading import (
    ApplicationHistory,
    Subject,
    application_ids_of,
    id_batches,
    load_histories,
    loose_dead_letters,
    loose_keys_of,
    read_dead_letters,
)
from scorestream_registry.compliance.history.own_part import shown_to
from scorestream_registry.compliance.history.records import (
    Decision,
    JointApplicant,
    Notice,
    Override,
    StoredDeadLetter,
    override_event_id,
)
from scorestream_registry.compliance.history.status import (
    ApplicationStatus,
    statuses_of,
)
from scorestream_registry.compliance.history.workings import NO_WORKINGS, Details, workings
from scorestream_registry.compliance.notices.letter_ids import letter_id
from scorestream_registry.database.roles import held_roles
from scorestream_registry.database.schema.audit import seals, shadow_scores
from scorestream_registry.database.schema.compliance import legal_holds
from scorestream_registry.database.schema.monitoring import loan_outcomes
from scorestream_registry.database.schema.notices import printings
from scorestream_registry.database.schema.privileges import Role
from scorestream_registry.models.catalog import Catalog
from scorestream_registry.models.versions import VersionId, VersionState, version_states

# Explanations hold payloads and letters, so fewer are loaded together than elsewhere.
_APPLICATIONS_AT_A_TIME = 100
_NOT_SHOWN = {
    "key",
    "seal",
    "application_id",
    "decision",
    "about",
    "notice",
    "override",
    "details",
    "first_sent_at",
    "first_failed_at",
    "first_offset",
    "source_offset",
}


class Explained(msgspec.Struct, frozen=True):
    """All that is held on one application. Each list is oldest first."""

    application_id: str | None
    standing: list[Details]
    decisions: list[Details]
    overrides: list[Details]
    notices: list[Details]
    dead_letters: list[Details]
    loan_outcomes: list[Details]
    holds: list[Details]

    @property
    def is_reproduced(self) -> bool:
        """Whether each decision's version still gives that decision."""
        return all(decision["reproduced"] for decision in self.decisions)


class _Cursor(msgspec.Struct, array_like=True):
    """The last application shown. Dead letters that name none come after all the others."""

    application_id: str | None = None
    dead_letter: UUID | None = None


class Explainer:
    """Explains a subject's applications from their own versions, never from today's."""

    def __init__(self, connection: Connection, catalog: Catalog, subject: Subject) -> None:
        self._connection = connection
        self._catalog = catalog
        self._subject = subject
        self._reader = DecisionReader(connection)

    def page(self, after: str | None, limit: int, *, contents: bool) -> Page[Explained]:
        """Some of the applications, in the order of their ids.

        Without `contents`, the payloads of dead letters and the text of notices are None.
        """
        require_page_size(limit)
        start = decode_cursor(after, _Cursor) if after else _Cursor()
        ids: Sequence[str] = []
        if self._subject.application_id is not None:
            ids = [] if after else [self._subject.application_id]
        elif start.dead_letter is None:
            query = application_ids_of(self._subject, start.application_id)
            ids = self._connection.scalars(query.limit(limit + 1)).all()
        loose = loose_keys_of(self._subject, start.dead_letter).limit(limit + 1 - len(ids))
        keys = self._connection.scalars(loose).all()
        has_more = len(ids) + len(keys) > limit
        ids = ids[:limit]
        keys = keys[: limit - len(ids)]
        histories = load_histories(self._connection, ids, contents=contents, inputs=True)
        histories += loose_dead_letters(self._connection, keys, contents=contents)
        last = _Cursor(ids[-1] if ids else None, keys[-1] if keys else None)
        return Page(self._explain(histories), encode_cursor(last) if has_more else None)

    def everything(self) -> Generator[Explained, None, None]:
        """All of the applications, in the same order, a few at a time."""
        connection = self._connection
        size = _APPLICATIONS_AT_A_TIME
        for ids in id_batches(connection, application_ids_of(self._subject), size):
            yield from self._explain(load_histories(connection, ids))
        for keys in id_batches(connection, loose_keys_of(self._subject), size):
            yield from self._explain(loose_dead_letters(connection, keys))

    def _explain(self, whole_histories: Sequence[ApplicationHistory]) -> list[Explained]:
        person = self._subject.applicant_id
        histories = [shown_to(whole, person) if person else whole for whole in whole_histories]
        shadows = self._shadows([each for history in histories for each in history.decisions])
        outcomes = self._loan_outcomes(histories)
        holds = self._holds(histories)
        addressees = self._addressees(histories)
        explained = []
        all_statuses = statuses_of(self._connection, whole_histories)
        for history, everybodys in zip(histories, all_statuses, strict=True):
            statuses = [
                status
                for status in everybodys
                if person is None
                or status.applicant_id == person
                or (status.applicant_id is None and status.basis.key in history.scored_or_refused)
            ]
            explained.append(
                Explained(
                    application_id=history.application_id,
                    standing=list(map(_standing, statuses)),
                    decisions=[
                        self._decision(history, each) | {"shadows": shadows[each.key]}
                        for each in history.decisions
                    ],
                    overrides=[_override(history, each) for each in history.overrides],
                    notices=[
                        _notice(history, statuses, each) | {"addressees": addressees[each.key]}
                        for each in history.notices
                    ],
                    dead_letters=[
                        _dead_letter(history, each) | {"inputs": self._inputs(each, statuses)}
                        for each in history.dead_letters
                    ],
                    loan_outcomes=outcomes[history.application_id],
                    holds=[hold for hold in holds if _reaches(hold, history)],
                )
            )
        return explained

    def _decision(self, history: ApplicationHistory, decision: Decision) -> Details:
        inputs = msgspec.json.decode(decision.inputs)
        reasons = self._reasons(decision.model, decision.version, decision.reasons)
        facts = _facts(decision) | _people(history, decision)
        facts |= {"reasons": reasons, "inputs": inputs, "offer": decision.offer, "cards": None}
        state = self._versions.get(decision.version_id)
        for name in ("digest", "registered_by", "approved_by", "self_declared"):
            facts[name] = getattr(state, name, None)
        facts["redecided"] = self._redecision(decision)
        try:
            model = self._catalog.version(self._connection, decision.version_id).model
        except Outage:
            raise
        except ScorestreamError as error:
            return facts | NO_WORKINGS | {"problem": str(error)}
        return facts | workings(model, decision, inputs, reasons) | {"problem": None}

    def _inputs(
        self, letter: StoredDeadLetter, statuses: Sequence[ApplicationStatus]
    ) -> Details | None:
        """The model's inputs in a dead letter on which the application's outcome rests."""
        own = [id for id in self._versions if id.model == letter.model]
        if not own or all(status.basis.key != letter.key for status in statuses):
            return None
        version = next((id for id in own if id.version == letter.version), max(own))
        try:
            model = self._catalog.version(self._connection, version).model
        except Outage:
            raise
        except ScorestreamError:
            return None
        [whole] = read_dead_letters(self._connection, "key", [letter.key], contents=True)
        return inputs_in_message(whole.payload or b"", model)

    def _reasons(self, model: str, version: int, stored: str | None) -> list[Reason]:
        return [Reason(**reason) for reason in self._reader.reasons(model, version, stored)]

    def _redecision(self, decision: Decision) -> Details | None:
        """Who had this decided again, and why, as its seal says."""
        if not decision.event_id.startswith(REDECIDED_PREFIX):
            return None
        summary = self._connection.scalar(
            select(seals.c.summary).where(seals.c.id == decision.seal)
        )
        source = msgspec.json.decode(summary or "{}")
        return (
            {"actor": source["actor"], "reason": source["reason"]} if "reason" in source else None
        )

    def _shadows(self, decisions: Sequence[Decision]) -> dict[UUID, list[Details]]:
        found: dict[UUID, list[Details]] = defaultdict(list)
        if not self._reads_everything:
            return found
        shadow = shadow_scores.c
        query = select(*shadow["key", "model", "version", "score", "outcome", "reasons", "error"])
        query = query.where(
            shadow.decided_at.in_({decision.decided_at for decision in decisions}),
            shadow.key.in_([decision.key for decision in decisions]),
        )
        for row in self._connection.execute(query).all():
            facts = {name: getattr(row, name) for name in ("version", "score", "outcome", "error")}
            facts["reasons"] = self._reasons(row.model, row.version, row.reasons)
            found[row.key].append(facts)
        return found

    def _loan_outcomes(
        self, histories: Sequence[ApplicationHistory]
    ) -> dict[str | None, list[Details]]:
        found: dict[str | None, list[Details]] = defaultdict(list)
        if not self._reads_everything:
            return found
        ids = [history.application_id for history in histories]
        query = select(
            *loan_outcomes.c["application_id", "model", "bad", "observed_at", "bad_since"]
        )
        for row in self._connection.execute(query.where(loan_outcomes.c.application_id.in_(ids))):
            facts = row._asdict()
            found[facts.pop("application_id")].append(facts)
        return found

    def _addressees(self, histories: Sequence[ApplicationHistory]) -> dict[UUID, list[list[str]]]:
        """By letter, the lines of each name and address that the lender kept."""
        found: dict[UUID, list[list[str]]] = defaultdict(list)
        kept = printings.c
        ids = [history.application_id for history in histories if history.notices]
        query = select(kept.notice, kept.addressee).where(kept.application_id.in_(ids))
        for notice, stored in self._connection.execute(query.order_by(kept.seal)):
            if stored and (lines := msgspec.json.decode(stored)) not in found[notice]:
                found[notice].append(lines)
        return found

    def _holds(self, histories: Sequence[ApplicationHistory]) -> list[Details]:
        hold = legal_holds.c
        on_everything = hold.application_id.is_(None) & hold.applicant_id.is_(None)
        reaches = or_(
            hold.application_id.in_([history.application_id for history in histories]),
            hold.applicant_id.in_({id for history in histories for id in history.applicants()}),
            on_everything & hold.released_at.is_(None),
        )
        query = select(*(column for column in hold if column.name != "key")).where(reaches)
        return [row._asdict() for row in self._connection.execute(query.order_by(hold.placed_at))]

    @cached_property
    def _versions(self) -> dict[VersionId, VersionState]:
        states = version_states(self._connection)
        return {VersionId(state.model, state.version): state for state in states}

    @cached_property
    def _reads_everything(self) -> bool:
        """An underwriter sees neither shadow scores nor how loans turned out."""
        return not held_roles(self._connection).isdisjoint({Role.AUDITOR, Role.PRIVACY})


def _facts(record: msgspec.Struct) -> Details:
    stored = msgspec.structs.asdict(record)
    return {name: value for name, value in stored.items() if name not in _NOT_SHOWN}


def _people(history: ApplicationHistory, record: Decision | StoredDeadLetter) -> Details:
    """The first applicant's id, language and report; and each one's, if they applied together."""
    parts = history.joint_parts.get(record.key)
    own: Sequence[Decision | StoredDeadLetter | JointApplicant] = parts if parts else (record,)
    people = [
        {
            "applicant_id": part.applicant_id,
            "language": part.language,
            "credit_report": msgspec.json.decode(part.credit_report or "null"),
        }
        for part in own
    ]
    return people[0] | {"applicants": people if parts else None}


def _standing(status: ApplicationStatus) -> Details:
    return {
        "model": status.model,
        "applicant_id": status.applicant_id,
        "outcome": status.outcome,
        "decided_by": status.decided_by,
        "decided_at": status.decided_at,
        "offer": status.offer,
        "waiting_for": next(iter(status.pending_steps), None),
        "pending_steps": status.pending_steps,
        "due_on": status.due_on if status.pending_steps else None,
        "record": status.record,
    }


def _override(history: ApplicationHistory, override: Override) -> Details:
    basis = history.scored_or_refused.get(override.decision)
    return _facts(override) | {
        "event_id": basis.event_id if basis else None,
        "published_as": override_event_id(override),
        "notice_reasons": msgspec.json.decode(override.notice_reasons),
        "offer": msgspec.json.decode(override.offer or "null"),
    }


def _notice(
    history: ApplicationHistory, statuses: Sequence[ApplicationStatus], notice: Notice
) -> Details:
    sent_at = history.sent_at(notice)
    current = [status.adverse_action.notice for status in statuses if status.adverse_action]
    return _facts(notice) | {
        "letter_id": letter_id(notice.key),
        "reasons": msgspec.json.decode(notice.reasons),
        "sent_at": sent_at,
        "withdrawn": sent_at is None and notice not in current,
        "late": (sent_at or notice.recorded_at).date() > notice.due_on,
        "sendings": [_facts(each) for each in history.sendings if each.notice == notice.key],
    }


def _dead_letter(history: ApplicationHistory, letter: StoredDeadLetter) -> Details:
    payload = None if letter.payload is None else letter.payload.decode(errors="backslashreplace")
    return _facts(letter) | _people(history, letter) | {"payload": payload}


def _reaches(hold: Details, history: ApplicationHistory) -> bool:
    if hold["application_id"] is not None:
        return bool(hold["application_id"] == history.application_id)
    return hold["applicant_id"] is None or hold["applicant_id"] in history.applicants()
