"""Deciding again, with what is live, the applications that a faulty version decided."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from uuid import UUID

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection, Engine, func, select

from scorestream.errors import ScorestreamError
from scorestream.scoring import OUTCOMES, Model
from scorestream_registry.audit.applicants import (
    for_model,
    latest_by_person,
    load_namings,
)
from scorestream_registry.audit.batch import Applicant, Application, Batch
from scorestream_registry.audit.decider import Decider
from scorestream_registry.audit.final_decisions import final_decisions_of
from scorestream_registry.audit.origins import RedecideOrigin
from scorestream_registry.audit.rows import decisions, redecided_event_id
from scorestream_registry.audit.sending_order import SendingOrder
from scorestream_registry.compliance.history.loading import (
    id_batches,
    read_decisions,
    read_joint_applicants,
)
from scorestream_registry.compliance.history.records import Decision, JointApplicant
from scorestream_registry.compliance.referrals import drop_closed_referrals
from scorestream_registry.compliance.staff_actions import require_reason
from scorestream_registry.database.connection import reading, writing
from scorestream_registry.database.session import actor, now
from scorestream_registry.models.catalog import Catalog, LiveVersions, Version
from scorestream_registry.models.versions import VersionId, find_version

DEFAULT_OUTCOMES = ("decline", "refer")

_COMPILE_SECONDS = 300


class Redecision(msgspec.Struct, frozen=True):
    """What became of one decision, or in a dry run what would."""

    application_id: str
    old_outcome: str | None
    old_score: float
    new_outcome: str | None = None
    new_score: float | None = None
    new_version: int | None = None
    event_id: str | None = None
    problem: str | None = None
    """Why it was not decided again. Its old decision then stands."""

    @property
    def changes(self) -> bool:
        return self.problem is None and self.new_outcome != self.old_outcome


class _Case(NamedTuple):
    """A decision that stands, its application as it will be sent again, and what is foreseen."""

    old: Decision
    application: Application
    foreseen: Redecision


def redecide(
    engine: Engine, reference: str, reason: str, outcomes: Collection[str], *, dry_run: bool
) -> Iterator[list[Redecision]]:
    """Go through the version's decisions that still stand with these outcomes, oldest first.

    An application that an underwriter has decided is never taken. Each batch is a transaction,
    and what was decided again no longer stands, so a stopped run can simply be started again.
    """
    reason = require_reason(reason)
    if unknown := set(outcomes).difference(OUTCOMES):
        raise ScorestreamError(f"a model's outcome is never {', '.join(sorted(unknown))}")
    if "@" not in reference:
        raise ScorestreamError(f"name the faulty version, such as {reference}@3")
    catalog = Catalog()
    with reading(engine) as snapshot:
        faulty = find_version(snapshot, reference)
        live = _live_versions(snapshot, catalog, faulty)
        faulty_model = catalog.version(snapshot, faulty).model
        who = actor(snapshot)
        decider = None if dry_run else Decider(engine)
        id = decisions.c.application_id
        query = select(id).where(faulty.matches(decisions), decisions.c.outcome.in_(outcomes))
        for ids in id_batches(
            snapshot, query.group_by(id).order_by(func.min(decisions.c.decided_at), id)
        ):
            standing = _standing(snapshot, faulty, outcomes, ids)
            cases = _foresee(standing, _corrected(snapshot, standing), faulty_model, live)
            if decider is None:
                yield [case.foreseen for case in cases]
            else:
                yield _decide(engine, decider, cases, reason, who)


def _live_versions(connection: Connection, catalog: Catalog, faulty: VersionId) -> LiveVersions:
    models = catalog.lineups(connection, now(connection))
    if faulty.model not in models:
        raise ScorestreamError(f"no version of {faulty.model} is live: deploy one first")
    live = models.wait_for(faulty.model, _COMPILE_SECONDS)
    if faulty in (live.champion.id, live.challenger and live.challenger.id):
        raise ScorestreamError(
            f"{faulty} is still live, and would decide them again: first run "
            f"`scorestream model rollback {faulty.model}`, or deploy its successor"
        )
    return live


def _standing(
    connection: Connection, faulty: VersionId, outcomes: Collection[str], ids: Sequence[str]
) -> list[tuple[Decision, Application]]:
    """The faulty decisions that stand for anyone, and that no person had a hand in."""
    standing = final_decisions_of(connection, ids)
    final = standing.c
    query = select(final.decision, final.applicant_id).where(
        faulty.matches(standing),
        final.outcome.in_(outcomes),
        final.decided_by == "model",
    )
    people: dict[UUID, set[str | None]] = defaultdict(set)
    for key, person in connection.execute(query):
        people[key].add(person)
    parts = defaultdict(list)
    for part in sorted(read_joint_applicants(connection, ids), key=lambda part: part.position):
        parts[part.decision].append(part)
    decided = read_decisions(connection, ids)
    last = {(each.application_id, each.model): each for each in decided}
    found = []
    for old in (each for each in decided if each.key in people and each.override is None):
        application = _application(old, parts[old.key])
        if not application.applicant_ids() and old is not last[old.application_id, old.model]:
            application = _for_only(application, sorted(filter(None, people[old.key])))
        found.append((old, application))
    return found


def _foresee(
    standing: Sequence[tuple[Decision, Application]],
    corrected: Mapping[UUID, str],
    faulty: Model,
    live: LiveVersions,
) -> list[_Case]:
    """Score each with the version that would decide it, and record nothing."""
    shares: dict[Version, list[tuple[Decision, Application]]] = defaultdict(list)
    for old, application in standing:
        person = application.primary_applicant_id()
        challenged = live.routes_to_challenger(person or application.application_id)
        shares[live.challenger if live.challenger and challenged else live.champion].append(
            (old, application)
        )
    cases = {}
    for version, pairs in shares.items():
        model = version.model
        # The log keeps only the inputs that a live version read. These may have been dropped.
        unkept = {each.name for each in model.inputs if not faulty.stored_name(each.name)}
        scores = model.score_records([application.features for _, application in pairs])
        for row, (old, application) in enumerate(pairs):
            foreseen = Redecision(application.application_id, old.outcome, old.score)
            if problem := corrected.get(old.key):
                foreseen = replace(foreseen, problem=problem)
            elif lost := sorted(unkept - set(map(model.stored_name, application.features))):
                problem = f"the log does not hold its {', '.join(lost)}: send it again"
                foreseen = replace(foreseen, problem=problem)
            elif error := scores.errors.get(row):
                foreseen = replace(
                    foreseen, problem=f"{version.id} cannot score it: {error.message}"
                )
            else:
                foreseen = replace(
                    foreseen,
                    new_outcome=OUTCOMES[scores.outcome[row]] if scores.outcome[row] >= 0 else None,
                    new_score=float(scores.score[row]),
                    new_version=version.id.version,
                    event_id=application.event_id,
                )
            cases[old.key] = _Case(old, application, foreseen)
    return [cases[old.key] for old, _ in standing]


def _corrected(
    connection: Connection, standing: Sequence[tuple[Decision, Application]]
) -> dict[UUID, str]:
    """By key, the decisions with a correction that deciding them again would undo or hide."""
    ids = {application.application_id for _, application in standing}
    namings = load_namings(connection, ids)
    order = SendingOrder(connection, ids)
    problems = {}
    for old, application in standing:
        own = for_model(namings[application.application_id], old.model)
        then = latest_by_person(own, old.decided_at)
        latest = latest_by_person(own)
        if any(key == old.key != latest[person] for person, key in then.items()):
            problems[old.key] = "some of its applicants have a later decision: send the rest again"
        elif order.has_failed_correction(application, old.key):
            problems[old.key] = (
                "a correction of it is a dead letter: redrive that, or send it again"
            )
    return problems


def _application(old: Decision, parts: Sequence[JointApplicant]) -> Application:
    """The stored application, under an `event_id` that is the same at every attempt."""

    def report(stored: str | None) -> Any:
        return msgspec.json.decode(stored or "null")

    applicants = [
        Applicant(str(part.applicant_id), part.language, report(part.credit_report))
        for part in parts
    ]
    return Application(
        event_id=redecided_event_id(old.key),
        application_id=str(old.application_id),
        model=old.model,
        features=msgspec.json.decode(old.inputs),
        applicant_id=old.applicant_id,
        submitted_at=old.submitted_at,
        language=old.language,
        credit_report=report(old.credit_report),
        applicants=applicants or None,
    )


def _for_only(application: Application, people: Sequence[str]) -> Application:
    """An event that names nobody would now be about people who came later too.

    Its language and report stay on the old decision, where letters find them.
    """
    bare = replace(application, language=None, credit_report=None)
    if len(people) == 1:
        return replace(bare, applicant_id=people[0])
    return replace(bare, applicants=list(map(Applicant, people)))


def _decide(
    engine: Engine, decider: Decider, cases: Sequence[_Case], reason: str, who: str
) -> list[Redecision]:
    """Record those that can be scored, and report what was really recorded."""
    results = {case.old.key: case.foreseen for case in cases}
    if sound := [case for case in cases if case.foreseen.problem is None]:
        origin = RedecideOrigin(reason, who, replaces=[case.old.key.bytes for case in sound])
        recorded = decider.decide(Batch(origin, [case.application for case in sound]))
        decider.record_shadows(recorded)
        errors = {letter.index: letter.error.message for letter in recorded.dead_letters}
        for index, (case, message) in enumerate(zip(sound, recorded.messages, strict=True)):
            unchanged = Redecision(
                case.application.application_id, case.old.outcome, case.old.score
            )
            if message is None:
                problem = errors.get(index, "it was decided anew, or erased, in the meantime")
                results[case.old.key] = replace(unchanged, problem=problem)
                continue
            new = msgspec.json.decode(message)
            results[case.old.key] = replace(
                unchanged,
                new_outcome=new["outcome"],
                new_score=new["score"],
                new_version=new["version"],
                event_id=new["event_id"],
            )
        with writing(engine) as connection:
            drop_closed_referrals(connection, [case.old for case in sound])
    return list(results.values())
