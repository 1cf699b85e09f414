"""An application's records, spelt out with the versions that decided it."""

from datetime import date, datetime
from math import isclose
from typing import Any

import msgspec
from sqlalchemy import Connection, or_, select

from scorestream.errors import InvalidApplication
from scorestream.scoring import Model, Reason
from scorestream_registry.compliance.history.loading import (
    ApplicationHistory,
    Subject,
    find_histories,
)
from scorestream_registry.compliance.history.records import DeadLetter, Decision, Notice, Override
from scorestream_registry.compliance.history.status import (
    exempt_versions,
    recorded_reasons,
    standings,
)
from scorestream_registry.database.schema.audit import shadow_scores
from scorestream_registry.database.schema.compliance import legal_holds
from scorestream_registry.database.schema.monitoring import loan_outcomes
from scorestream_registry.models.catalog import Catalog
from scorestream_registry.models.versions import VersionId, version_states

Facts = dict[str, Any]

_NOT_SHOWN = ("key", "seal", "application_id", "decision", "about", "notice")


class Explained(msgspec.Struct, frozen=True):
    """All that is held on one application. Each list is oldest first."""

    application_id: str | None
    standing: list[Facts]
    decisions: list[Facts]
    overrides: list[Facts]
    notices: list[Facts]
    dead_letters: list[Facts]
    loan_outcomes: list[Facts]
    holds: list[Facts]


def explain(connection: Connection, subject: Subject) -> list[Explained]:
    """Explain each of the subject's applications from its own versions, never from today's."""
    catalog, exempt = Catalog(), exempt_versions(connection)
    histories = [history.of(subject) for history in find_histories(connection, subject)]
    return [
        Explained(
            application_id=history.application_id,
            standing=_standing(history, exempt),
            decisions=[_decision(connection, catalog, each) for each in history.decisions],
            overrides=[_override(history, each) for each in history.overrides],
            notices=[_notice(history, each) for each in history.notices],
            dead_letters=[_dead_letter(each) for each in history.dead_letters],
            loan_outcomes=_loan_outcomes(connection, history),
            holds=_holds(connection, history),
        )
        for history in histories
    ]


def _facts(record: msgspec.Struct, **others: Any) -> Facts:
    stored = msgspec.structs.asdict(record)
    return {name: value for name, value in stored.items() if name not in _NOT_SHOWN} | others


def _standing(history: ApplicationHistory, exempt: set[VersionId]) -> list[Facts]:
    found = []
    for standing in standings(history):
        waiting_for = standing.waiting_for(exempt)
        due_on: date | None = standing.due_on if waiting_for else None
        outcome = {"model": standing.basis.model, "outcome": standing.outcome}
        found.append(outcome | {"waiting_for": waiting_for, "due_on": due_on})
    return found


def _decision(connection: Connection, catalog: Catalog, decision: Decision) -> Facts:
    model = catalog.version(connection, decision.version_id).model
    states = version_states(connection, decision.model)
    state = next(state for state in states if state.version == decision.version)
    inputs = msgspec.json.decode(decision.inputs)
    reasons = recorded_reasons(decision.reasons, model)
    return _facts(
        decision,
        reasons=reasons,
        inputs=inputs,
        credit_report=msgspec.json.decode(decision.credit_report or "null"),
        digest=state.digest,
        registered_by=state.registered_by,
        approved_by=state.approved_by,
        self_declared=state.self_declared,
        policy=msgspec.to_builtins(model.config.policy),
        high_is_bad=model.high_is_bad,
        shadows=_shadows(connection, catalog, decision),
        **_workings(model, inputs, decision, reasons),
    )


def _workings(model: Model, inputs: Facts, decision: Decision, reasons: list[Reason]) -> Facts:
    """Bins and points are not stored, but worked out again. They must lead to what is stored."""
    try:
        explanation = model.explain(inputs)
    except InvalidApplication:
        nothing: Facts = {
            name: [] for name in ("characteristics", "conversions", "missing", "rules")
        }
        return nothing | {"initial_score": None, "reproduced": False}
    workings = msgspec.structs.asdict(explanation)
    result = workings.pop("result")
    reproduced = (
        isclose(result.score, decision.score, abs_tol=1e-9)
        and result.outcome == decision.outcome
        and [reason.code for reason in result.reasons or ()] == [reason.code for reason in reasons]
    )
    return workings | {"reproduced": reproduced}


def _shadows(connection: Connection, catalog: Catalog, decision: Decision) -> list[Facts]:
    shadow = shadow_scores.c
    query = select(*shadow["version", "score", "outcome", "reasons", "error"]).where(
        shadow.decided_at == decision.decided_at, shadow.key == decision.key
    )
    found = []
    for row in connection.execute(query).mappings().all():
        model = catalog.version(connection, VersionId(decision.model, row["version"])).model
        found.append({**row, "reasons": recorded_reasons(row["reasons"], model)})
    return found


def _override(history: ApplicationHistory, override: Override) -> Facts:
    records: list[Decision | DeadLetter] = [*history.decisions, *history.dead_letters]
    event_id = next((r.event_id for r in records if r.key == override.decision), None)
    reasons = msgspec.json.decode(override.notice_reasons)
    return _facts(override, event_id=event_id, notice_reasons=reasons)


def _notice(history: ApplicationHistory, notice: Notice) -> Facts:
    sent_at: datetime | None = history.sent_at(notice)
    return _facts(
        notice,
        reasons=msgspec.json.decode(notice.reasons),
        sent_at=sent_at,
        late=(sent_at or notice.recorded_at).date() > notice.due_on,
        sendings=[_facts(sending) for sending in history.sendings if sending.notice == notice.key],
    )


def _dead_letter(letter: DeadLetter) -> Facts:
    payload = None if letter.payload is None else letter.payload.decode(errors="backslashreplace")
    report = letter.credit_report and msgspec.json.decode(letter.credit_report)
    return _facts(letter, payload=payload, credit_report=report)


def _loan_outcomes(connection: Connection, history: ApplicationHistory) -> list[Facts]:
    query = select(*loan_outcomes.c["model", "bad", "observed_at"])
    rows = connection.execute(query.where(loan_outcomes.c.application_id == history.application_id))
    return [dict(row) for row in rows.mappings()]


def _holds(connection: Connection, history: ApplicationHistory) -> list[Facts]:
    hold = legal_holds.c
    reaches = or_(
        hold.application_id.in_([history.application_id]),
        hold.applicant_id.in_(history.applicants()),
        hold.application_id.is_(None) & hold.applicant_id.is_(None) & hold.released_at.is_(None),
    )
    query = select(*(column for column in hold if column.name != "key")).where(reaches)
    return [dict(row) for row in connection.execute(query.order_by(hold.placed_at)).mappings()]
