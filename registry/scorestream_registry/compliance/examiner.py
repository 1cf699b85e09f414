"""The examiner's zip: final decisions with their letters, versions, approvals and proof."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from hashlib import file_digest, sha256
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple
from uuid import UUID
from zipfile import ZIP_DEFLATED, ZipFile

import msgspec
from sqlalchemy import Connection, select

from scorestream.errors import ScorestreamError
from scorestream.scoring import Definition, Model
from scorestream.tables import TableWriter, private_output, write_table
from scorestream_registry.compliance.history.records import Decision, StoredDeadLetter
from scorestream_registry.compliance.history.status import ApplicationStatus, load_statuses
from scorestream_registry.compliance.notices.addresses import addressed_page, addressed_text
from scorestream_registry.compliance.notices.content import LetterFormat
from scorestream_registry.compliance.notices.letter_ids import letter_id
from scorestream_registry.compliance.notices.letters import Letter, as_letter
from scorestream_registry.compliance.notices.mail_room import file_name
from scorestream_registry.compliance.notices.printing import (
    EarlierPrintings,
    load_printings,
    stored_pdf,
)
from scorestream_registry.database.schema.audit import seals
from scorestream_registry.database.schema.registry import model_events, versions
from scorestream_registry.database.session import actor, now
from scorestream_registry.models.versions import VersionId

ExportedDecision = Mapping[str, object]
"""A row of an export of final decisions. It has `application_id`, `model` and `applicant_id`."""

_DECISIONS_AT_A_TIME = 200
_TABLES = {
    "decisions.csv": """application_id applicant_id model version outcome decided_by decided_at
        underwriter score model_outcome letter_id letter_state due_on sent_at seal""",
    "letters.csv": """letter_id application_id applicant_id model kind language state is_current
        issued_at issued_by due_on sent_at reasons seal""",
    "approvals.csv": """model version action role percent effective_at recorded_at actor
        self_declared reason seal""",
    "proof/seals.csv": "seal chain sequence format sealed_at digest",
}
_INDEX_COLUMNS = ("file", "sha256", "bytes", "application_id", "applicant_id", "letter_id")
_README = """\
{description}
Written by {actor} at {time:%Y-%m-%d %H:%M} UTC, with scorestream. All times are in UTC.

Final decisions: {counts.decisions}. Letters: {counts.letters}. Versions: {counts.versions}.
Decisions whose letter is owed and has not been issued: {counts.without_letter}.

decisions.csv    What stands for each applicant, who decided it, and what became of the letter
decisions.jsonl  The same decisions in full, with their reasons, inputs and credit reports
letters.csv      Every letter to those applicants, including earlier and withdrawn ones
letters/         Each letter as it is stored. It has a name and address only if the lender kept them
versions/        Each version that scored one of them: its PMML and its stored settings, over
                 which its digest is taken, and those settings again as model.toml
approvals.csv    Who registered, approved and deployed those versions, and when
proof/           The seals over these records, and any verification and signed checkpoint
index.csv        Every other file, with its SHA-256
SHA256SUMS       The same hashes, and the index's own, for `sha256sum --check SHA256SUMS`
"""


class ExaminerCounts(NamedTuple):
    """What an examiner's zip holds."""

    decisions: int
    letters: int
    versions: int
    without_letter: int
    """Decisions whose letter is owed and has not been issued."""


def write_examiner_file(
    connection: Connection,
    batches: Iterable[Sequence[ExportedDecision]],
    path: str | os.PathLike[str],
    description: str,
    progress: Callable[[int], object] = lambda count: None,
    proof: Mapping[str, bytes] | None = None,
) -> ExaminerCounts:
    """Write these final decisions, and all that an examiner asks about them, as one zip.

    `description` says how they were chosen. The files of `proof`, by name, go into its folder.
    The connection should see one snapshot. The zip appears whole or not at all.
    """
    with (
        private_output(path) as stream,
        ZipFile(stream, "w", ZIP_DEFLATED) as zip_file,
        tempfile.TemporaryDirectory(dir=Path(path).parent, prefix=".") as scratch_name,
    ):
        scratch = Path(scratch_name)
        (scratch / "proof").mkdir()
        with write_table(scratch / "index.csv", _INDEX_COLUMNS) as index:
            archive = _Archive(zip_file, index)
            counts = _write_records(connection, archive, scratch, batches, progress)
            for name in ("decisions.jsonl", *_TABLES):
                archive.add_file(name, scratch / name)
            for name, content in (proof or {}).items():
                archive.add(f"proof/{name}", content)
            facts = {"actor": actor(connection), "time": now(connection), "counts": counts}
            archive.add("README.txt", _README.format(description=description, **facts).encode())
        archive.close(scratch / "index.csv")
    return counts


class _Archive:
    """A zip that lists each of its files, with its hash, in an index."""

    def __init__(self, zip_file: ZipFile, index: TableWriter) -> None:
        self._zip = zip_file
        self._index = index
        self._sums: list[str] = []

    def add(self, name: str, content: bytes, letter: Letter | None = None) -> None:
        self._zip.writestr(name, content)
        self._list(name, sha256(content).hexdigest(), len(content), letter)

    def add_file(self, name: str, path: Path) -> None:
        self._zip.write(path, name)
        self._list(name, _file_hash(path), path.stat().st_size, None)

    def close(self, index_path: Path) -> None:
        """Add the index, which must be complete, and the list of hashes."""
        self._zip.write(index_path, "index.csv")
        self._sums.append(f"{_file_hash(index_path)}  index.csv\n")
        self._zip.writestr("SHA256SUMS", "".join(self._sums))

    def _list(self, name: str, digest: str, size: int, letter: Letter | None) -> None:
        ids = (letter.application_id, letter.applicant_id, letter.letter_id) if letter else ()
        self._index.write_rows([(name, digest, size, *(ids or [None] * 3))])
        self._sums.append(f"{digest}  {name}\n")


class _RecordWriter:
    """Adds decisions and their letters, and then the versions and seals that they named."""

    def __init__(
        self, connection: Connection, archive: _Archive, tables: Mapping[str, TableWriter]
    ) -> None:
        self._connection = connection
        self._archive = archive
        self._tables = tables
        self._versions: set[VersionId] = set()
        self._seals: set[int] = set()
        self._letters: set[str] = set()
        self._decisions = 0
        self._without_letter = 0

    def add_decisions(self, rows: Sequence[ExportedDecision]) -> None:
        application_ids = {str(row["application_id"]) for row in rows}
        chosen = {(row["application_id"], row["model"], row["applicant_id"]) for row in rows}
        printings = load_printings(self._connection, application_ids)
        statuses = [
            status
            for status in load_statuses(self._connection, application_ids)
            if (status.application_id, status.model, status.applicant_id) in chosen
            and not isinstance(status.final_decision, StoredDeadLetter)
        ]
        self._tables["decisions.csv"].write_rows(list(map(self._decision_row, statuses)))
        letter_rows = [row for status in statuses for row in self._add_letters(status, printings)]
        self._tables["letters.csv"].write_rows(letter_rows)

    def finish(self) -> ExaminerCounts:
        for version in sorted(self._versions):
            self._add_version(version)
        seal_ids = sorted(self._seals)
        columns = seals.c["id", "chain", "sequence", "format", "sealed_at", "digest"]
        for start in range(0, len(seal_ids), _DECISIONS_AT_A_TIME):
            some = seals.c.id.in_(seal_ids[start : start + _DECISIONS_AT_A_TIME])
            rows = self._connection.execute(select(*columns).where(some).order_by(seals.c.id))
            self._tables["proof/seals.csv"].write_rows((*r[:-1], r.digest.hex()) for r in rows)
        return ExaminerCounts(
            self._decisions, len(self._letters), len(self._versions), self._without_letter
        )

    def _decision_row(self, status: ApplicationStatus) -> tuple[object, ...]:
        decision = status.basis if isinstance(status.basis, Decision) else None
        owed = status.adverse_action
        notice = owed.notice if owed else None
        sent_at = status.history.sent_at(notice) if notice else None
        state = "sent" if sent_at else "unsent" if notice else "not issued" if owed else "not owed"
        self._decisions += 1
        self._without_letter += state == "not issued"
        self._seals |= {status.basis.seal, status.grounds.seal, status.final_decision.seal}
        self._versions |= {
            each.version_id for each in (status.basis, status.grounds) if isinstance(each, Decision)
        }
        return (
            status.application_id,
            status.applicant_id,
            status.model,
            decision.version if decision else None,
            status.outcome,
            status.decided_by,
            status.decided_at,
            status.override.actor if status.override else None,
            decision.score if decision else None,
            decision.outcome if decision else None,
            letter_id(notice.key) if notice else None,
            state,
            owed.due_on if owed else None,
            sent_at,
            status.final_decision.seal,
        )

    def _add_letters(
        self, status: ApplicationStatus, printings: Mapping[UUID, EarlierPrintings]
    ) -> Iterator[tuple[object, ...]]:
        """Add the files of this applicant's letters, and yield their rows."""
        current = status.adverse_action.notice if status.adverse_action else None
        for notice in status.history.notices:
            told = status.history.scored_or_refused.get(notice.decision)
            model = told.meant_model if told else notice.model
            is_own = notice.applicant_id in (None, status.applicant_id)
            if (
                not is_own
                or model not in (None, status.model)
                or letter_id(notice.key) in self._letters
            ):
                continue
            letter = as_letter(notice, status.history, is_current=notice == current)
            self._letters.add(letter.letter_id)
            self._seals.add(notice.seal)
            # An earlier letter may tell what another version decided.
            if isinstance(told, Decision):
                self._versions.add(told.version_id)
                self._seals.add(told.seal)
            for format, content in _stored_files(letter, printings[letter.key]).items():
                self._archive.add(f"letters/{file_name(letter, format)}", content, letter)
            yield (
                *(letter.letter_id, letter.application_id, letter.applicant_id, letter.model),
                *(letter.kind, letter.language, letter.state, letter.is_current),
                *(letter.issued_at, notice.actor, letter.due_on, letter.sent_at),
                *("; ".join(letter.reasons), notice.seal),
            )

    def _add_version(self, version: VersionId) -> None:
        stored = self._connection.execute(select(versions).where(version.matches(versions))).one()
        files = {"model.pmml": stored.pmml, "settings.json": stored.settings.encode()}
        files["digest.txt"] = f"{stored.digest}\n".encode()
        # A version that can no longer be read is still handed over as it is stored.
        with suppress(ScorestreamError):
            files = Model(Definition(stored.pmml, stored.settings)).files() | files
        for name, content in files.items():
            self._archive.add(f"versions/{version}/{name}", content)
        columns = model_events.c[tuple(_TABLES["approvals.csv"].split())]
        query = select(*columns).where(version.matches(model_events)).order_by(model_events.c.id)
        events = self._connection.execute(query).all()
        self._tables["approvals.csv"].write_rows(events)
        self._seals.update(event.seal for event in events)


def _write_records(
    connection: Connection,
    archive: _Archive,
    scratch: Path,
    batches: Iterable[Sequence[ExportedDecision]],
    progress: Callable[[int], object],
) -> ExaminerCounts:
    """Add letters and versions to the zip. It takes one file at a time, so tables go to scratch."""
    with ExitStack() as stack:
        tables = {
            name: stack.enter_context(write_table(scratch / name, columns.split()))
            for name, columns in _TABLES.items()
        }
        in_full = stack.enter_context(private_output(scratch / "decisions.jsonl"))
        writer = _RecordWriter(connection, archive, tables)
        rows = chain.from_iterable(batches)
        while some_rows := list(islice(rows, _DECISIONS_AT_A_TIME)):
            in_full.write(msgspec.json.Encoder().encode_lines(some_rows))
            writer.add_decisions(some_rows)
            progress(len(some_rows))
        return writer.finish()


def _stored_files(letter: Letter, printings: EarlierPrintings) -> dict[LetterFormat, bytes]:
    addressee = printings.kept_addressee
    files: dict[LetterFormat, bytes] = {
        "text": addressed_text(letter.text, addressee).encode(),
        "html": addressed_page(letter.html, addressee).encode(),
    }
    if pdf := stored_pdf(printings.all, addressee):
        files["pdf"] = pdf.content
    return files


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
