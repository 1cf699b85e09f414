"""The Python API of the audit log, for scripts, the command line and the console."""

import threading
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, Engine, func, select

from scorestream.errors import Outage, ScorestreamError
from scorestream.reports.render.document import Document
from scorestream.tables import private_output
from scorestream_registry.audit.export import (
    Destination,
    FeedCounts,
    Progress,
    export_feed,
    export_selection,
)
from scorestream_registry.audit.paging import Deadline, Page, require_page_size
from scorestream_registry.audit.search import (
    Criteria,
    FoundDecision,
    ModelDecisions,
    Sample,
    Selection,
)
from scorestream_registry.compliance import overrides, redecide, referrals
from scorestream_registry.compliance.examiner import ExaminerCounts, write_examiner_file
from scorestream_registry.compliance.final_search import FinalDecisions, most_underwriters_reasons
from scorestream_registry.compliance.history.document import explanation_document
from scorestream_registry.compliance.history.explanation import Explained, Explainer
from scorestream_registry.compliance.history.loading import Subject, application_ids_of
from scorestream_registry.compliance.history.status import ApplicationStatus, load_statuses
from scorestream_registry.compliance.override_target import ChangedSinceSeen
from scorestream_registry.compliance.overrides import (
    OverrideResult,
    UnderwriterDecision,
)
from scorestream_registry.compliance.redecide import Redecision
from scorestream_registry.compliance.referrals import Referral
from scorestream_registry.compliance.retention import erasure, holds, period
from scorestream_registry.compliance.retention.eligibility import ErasureRequest, ErasureResult
from scorestream_registry.compliance.retention.holds import EVERYTHING, Hold
from scorestream_registry.compliance.retention.period import Retention
from scorestream_registry.database.connection import reading, writing
from scorestream_registry.database.roles import held_roles, require_role
from scorestream_registry.database.schema.privileges import Role
from scorestream_registry.database.session import now
from scorestream_registry.models.catalog import Catalog
from scorestream_registry.verification import proof
from scorestream_registry.verification.verify import Verification

__all__ = [
    "EVERYTHING",
    "ApplicationStatus",
    "AuditLog",
    "ChangedSinceSeen",
    "Criteria",
    "ErasureResult",
    "ExaminerExport",
    "Explained",
    "Export",
    "FeedCounts",
    "Hold",
    "NothingOnRecord",
    "OverrideResult",
    "Page",
    "Purge",
    "Redecision",
    "Referral",
    "Retention",
    "Sample",
    "Subject",
    "explanation_document",
]

PAGE_SIZE = 100

_READERS = (Role.AUDITOR, Role.PRIVACY, Role.UNDERWRITER)
# Passing over fewer closed referrals than this costs less than dropping them.
_CLOSED_WORTH_DROPPING = 50


class NothingOnRecord(ScorestreamError):
    """No application, applicant or hold has that id."""

    def __init__(
        self, message: str = "No record has that id: it was never received, or it was erased."
    ) -> None:
        super().__init__(message)


class Export(NamedTuple):
    """How many decisions were written, and how many matched before any sampling."""

    written: int
    population: int


class ExaminerExport(NamedTuple):
    """What an examiner's zip holds, of how many matches, and the verification that is in it."""

    counts: ExaminerCounts
    population: int
    verification: Verification


class Purge(NamedTuple):
    """The applications that were old enough, by their answer, and the records that went."""

    applications: dict[str, int]
    records: int


def _no_progress(count: int) -> None:
    pass


class AuditLog:
    """Recorded decisions, with the rights of the engine's login and no more.

    Each method is one or more transactions of its own, and threads may share the object. A
    refusal is a ScorestreamError, and NotPermitted if it is for lack of a role. A `progress`
    function is called with the number of items done since its last call.
    """

    def __init__(self, engine: Engine, retention: Retention | None = None) -> None:
        self._engine = engine
        self._retention = retention or Retention()
        self._catalog = Catalog()
        self._catalog_lock = threading.Lock()

    def statuses(self, application_id: str) -> list[ApplicationStatus]:
        """What stands on an application, for each model and applicant. Empty if it is unknown."""
        with self._reading() as connection:
            return load_statuses(connection, [application_id], contents=False, inputs=True)

    def explain(
        self,
        subject: Subject,
        *,
        after: str | None = None,
        limit: int = PAGE_SIZE,
        contents: bool = False,
    ) -> Page[Explained]:
        """What is held on an application, or on a page of an applicant's applications.

        Only with `contents` does it read the payloads of dead letters and the text of notices.
        """
        with self._explaining(subject) as explainer:
            return explainer.page(after, limit, contents=contents)

    def explanation(self, application_id: str) -> Document:
        """An application's history as a document. Raises NothingOnRecord."""
        if not (found := self.explain(Subject(application_id)).items):
            raise NothingOnRecord
        return explanation_document(f"Application {application_id}", found)

    def export_applicant(
        self, applicant_id: str, path: Destination, progress: Progress = _no_progress
    ) -> bool:
        """Write all that is held on a person as JSON, and say whether all of it is reproduced.

        Raises NothingOnRecord, and then writes nothing.
        """
        is_reproduced = True
        subject = Subject(applicant_id=applicant_id)
        with self._explaining(subject) as explainer, closing(explainer.everything()) as found:
            if (application := next(found, None)) is None:
                raise NothingOnRecord
            with private_output(path) as stream:
                person = msgspec.json.encode(applicant_id)
                stream.write(b'{"applicant_id": %b, "applications": [\n' % person)
                while application:
                    is_reproduced &= application.is_reproduced
                    stream.write(msgspec.json.format(msgspec.json.encode(application)))
                    progress(1)
                    application = next(found, None)
                    stream.write(b",\n" if application else b"\n]}\n")
        return is_reproduced

    def search(
        self,
        criteria: Criteria,
        sample: Sample | None = None,
        *,
        after: str | None = None,
        limit: int = PAGE_SIZE,
        patience_seconds: float | None = None,
    ) -> Page[FoundDecision]:
        """A page of the matching decisions, or of a sample of them, oldest first.

        After about `patience_seconds`, a search of final decisions returns what it has, even
        nothing, and `next` goes on from there.
        """
        require_page_size(limit)
        with self._reading() as connection:
            if criteria.final and patience_seconds is not None:
                deadline = Deadline(patience_seconds)
                return FinalDecisions(connection, criteria, sample).page(after, limit, deadline)
            return _select(connection, criteria, sample).page(after, limit)

    def count(self, criteria: Criteria) -> int:
        """How many decisions match. It reads every one of them."""
        with self._reading() as connection:
            return _select(connection, criteria, None).population()

    def export(
        self,
        criteria: Criteria,
        path: Destination,
        sample: Sample | None = None,
        *,
        format: str | None = None,
        progress: Progress = _no_progress,
    ) -> Export:
        """Write the matching decisions, with their reasons and inputs, as a table."""
        with self._reading() as connection:
            selection = _select(connection, criteria, sample)
            spare = most_underwriters_reasons(connection) if criteria.final else 0
            written = export_selection(connection, selection, path, format, progress, spare)
            return Export(written, selection.population() if sample else written)

    def export_feed(
        self,
        cursor: Path,
        path: Destination,
        *,
        format: str | None = None,
        progress: Progress = _no_progress,
    ) -> FeedCounts:
        """Write each decision and erasure since the cursor file, and move that file on."""
        with self._reading() as connection:
            return export_feed(connection, cursor, path, format, progress)

    def export_with_letters(
        self,
        criteria: Criteria,
        path: Path,
        sample: Sample | None = None,
        *,
        checkpoint: Path | None = None,
        public_key: Path = proof.DEFAULT_PUBLIC_KEY,
        progress: Progress = _no_progress,
    ) -> ExaminerExport:
        """Write the matching final decisions as one zip, with letters, versions and proof."""
        criteria = msgspec.structs.replace(criteria, final=True)
        if checkpoint is None and proof.DEFAULT_CHECKPOINT.exists():
            checkpoint = proof.DEFAULT_CHECKPOINT
        with self._reading() as connection:
            selection = _select(connection, criteria, sample)
            verification = self.verify(checkpoint, public_key)
            files = {"verification.json": msgspec.json.format(msgspec.json.encode(verification))}
            if checkpoint:
                files["checkpoint.json"] = checkpoint.read_bytes()
                files["checkpoint.pub"] = public_key.read_bytes()
            population = selection.population()
            description = _description(criteria, sample, population)
            counts = write_examiner_file(
                connection, selection.batches(), path, description, progress, files
            )
        return ExaminerExport(counts, population, verification)

    def referrals(
        self, model: str | None = None, *, after: str | None = None, limit: int = PAGE_SIZE
    ) -> Page[Referral]:
        """A page of the applications that wait for an underwriter, oldest first."""
        with self._reading() as connection:
            page, closed = referrals.open_referrals(connection, model, after, limit)
            may_tidy = not held_roles(connection).isdisjoint({Role.UNDERWRITER, Role.PRIVACY})
        if may_tidy and len(closed) >= _CLOSED_WORTH_DROPPING:
            # A replica can be read but not tidied.
            with suppress(Outage), writing(self._engine) as connection:
                referrals.drop_closed_entries(connection, closed)
        return page

    def override(
        self,
        application_id: str,
        outcome: str,
        reason: str,
        *,
        notice_reasons: Sequence[str] = (),
        terms: Mapping[str, float | str] | None = None,
        notice_language: str | None = None,
        model: str | None = None,
        applicant_id: str | None = None,
        seen: str | None = None,
    ) -> OverrideResult:
        """Record an underwriter's decision, which workers then publish.

        `notice_reasons` are what the applicant reads: reasons, or the items that are needed.
        `seen` is the `record` of the status or referral that was read: if another stands by now,
        nothing is recorded and ChangedSinceSeen is raised. Raises NothingOnRecord.
        """
        decision = UnderwriterDecision(
            outcome, reason, notice_reasons, terms or {}, notice_language
        )
        roles = Role.UNDERWRITER, Role.PRIVACY
        with self._catalog_lock, self._writing("an override", *roles) as connection:
            result = overrides.override(
                connection,
                self._catalog,
                application_id,
                decision,
                model=model,
                applicant_id=applicant_id,
                seen=seen,
            )
        if result is None:
            raise NothingOnRecord
        return result

    def redecide(
        self,
        version: str,
        reason: str,
        outcomes: Collection[str] = redecide.DEFAULT_OUTCOMES,
        *,
        dry_run: bool = False,
    ) -> Iterator[Redecision]:
        """Decide again, with what is live, those whom `NAME@3` decided, and yield each result.

        The work is done as the results are read, a batch at a time. It can be stopped.
        """
        self._require("redecide", Role.WORKER)
        batches = redecide.redecide(self._engine, version, reason, outcomes, dry_run=dry_run)
        return (result for batch in batches for result in batch)

    def holds(self) -> list[Hold]:
        """Every legal hold, standing or released, oldest first."""
        with self._reading() as connection:
            return holds.list_holds(connection)

    def hold(self, subject: Subject, reason: str, *, dry_run: bool = False) -> int | None:
        """Place a legal hold. Returns how many applications it covers, or None for EVERYTHING."""
        with self._writing("a legal hold", Role.PRIVACY, dry_run=dry_run) as connection:
            holds.place_hold(connection, subject, reason)
            return _count_applications(connection, subject)

    def release(
        self, subject: Subject, reason: str, number: int | None = None, *, dry_run: bool = False
    ) -> int | None:
        """Release a hold: of several, the `number`-th oldest. Returns as `hold` does."""
        with self._writing("a legal hold", Role.PRIVACY, dry_run=dry_run) as connection:
            if not holds.release_hold(connection, subject, reason, number):
                raise NothingOnRecord("No such hold stands: see `scorestream audit hold --list`.")
            return _count_applications(connection, subject)

    def retention_months(self) -> int:
        """The retention period that `erase` and `purge` will apply."""
        with self._reading() as connection:
            return period.months_in_force(connection, self._retention.months)

    def record_retention(self, months: int, reason: str) -> None:
        """Record the database's retention period. On PostgreSQL only its owner can."""
        with writing(self._engine) as connection:
            period.record_months(connection, months, reason)

    def erase(self, subject: Subject, reason: str, *, dry_run: bool = False) -> list[ErasureResult]:
        """Erase what may go of an application or a person, and answer for each application."""
        _require_one(subject)
        return erasure.erase(self._engine, subject, self._request("erasure", reason, dry_run, 0))

    def purge(
        self, reason: str, *, dry_run: bool = False, progress: Progress = _no_progress
    ) -> Purge:
        """Erase all that is past retention, a batch at a time. It can be stopped and run again."""
        request = self._request("a purge", reason, dry_run, self._retention.loan_months)
        gone = "erasable" if dry_run else "erased"
        applications = Counter({gone: 0, "held": 0, "retained": 0})
        records = 0
        for results in erasure.purge(self._engine, request):
            applications.update(result.status for result in results)
            records += sum(result.records for result in results if result.status == gone)
            progress(len(results))
        return Purge(dict(applications), records)

    def verify(
        self,
        checkpoint: Path | None = None,
        public_key: Path = proof.DEFAULT_PUBLIC_KEY,
        progress: Progress = _no_progress,
    ) -> Verification:
        """Hash every record again, and check it against its seal, its chain and the checkpoint."""
        return proof.verify_log(self._engine, checkpoint, public_key, progress)

    def checkpoint(self, key: Path, output: Path, previous: Path | None = None) -> proof.Signing:
        """Sign the head of every chain, after checking that they extend the last checkpoint."""
        return proof.sign_checkpoint(self._engine, key, output, previous)

    def _request(self, act: str, reason: str, dry_run: bool, loan_months: int) -> ErasureRequest:
        with reading(self._engine) as connection:
            require_role(connection, act, *(_READERS if dry_run else [Role.PRIVACY]))
            months = period.months_in_force(connection, self._retention.months)
            return ErasureRequest(reason, now(connection).date(), months, loan_months, dry_run)

    def _require(self, act: str, *roles: Role) -> None:
        with reading(self._engine) as connection:
            require_role(connection, act, *roles)

    @contextmanager
    def _reading(self) -> Iterator[Connection]:
        with reading(self._engine) as connection:
            require_role(connection, "reading applications", *_READERS)
            yield connection

    @contextmanager
    def _writing(self, act: str, *roles: Role, dry_run: bool = False) -> Iterator[Connection]:
        with writing(self._engine) as connection:
            require_role(connection, act, *roles)
            yield connection
            if dry_run:
                connection.rollback()

    @contextmanager
    def _explaining(self, subject: Subject) -> Iterator[Explainer]:
        _require_one(subject)
        with self._catalog_lock, self._reading() as connection:
            yield Explainer(connection, self._catalog, subject)


def _require_one(subject: Subject) -> None:
    if (subject.application_id is None) == (subject.applicant_id is None):
        raise ScorestreamError("name either an application or an applicant")


def _select(connection: Connection, criteria: Criteria, sample: Sample | None) -> Selection:
    kind = FinalDecisions if criteria.final else ModelDecisions
    return kind(connection, criteria, sample)


def _count_applications(connection: Connection, subject: Subject) -> int | None:
    if subject == EVERYTHING:
        return None
    ids = application_ids_of(subject).order_by(None).subquery()
    return connection.execute(select(func.count()).select_from(ids)).scalar_one()


def _description(criteria: Criteria, sample: Sample | None, population: int) -> str:
    """How an examiner's decisions were chosen, in words that let them be chosen again."""
    given = msgspec.structs.asdict(criteria)
    del given["final"]
    tests = ", ".join(f"{name} = {value}" for name, value in given.items() if value is not None)
    text = f"Final decisions{f' with {tests}' if tests else ''}: a population of {population}."
    if sample:
        text += f" A sample of {sample.size}: the lowest SHA-256 of {sample.seed}:MODEL:EVENT_ID."
    return text
