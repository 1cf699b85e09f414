"""A mail run: every unsent letter as a file in one folder, with a manifest for the printer."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import partial
from hashlib import sha256
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Engine

from scorestream.tables import private_output, write_table
from scorestream_registry.compliance.notices.addresses import AddressBook
from scorestream_registry.compliance.notices.content import LetterFormat
from scorestream_registry.compliance.notices.issuing import (
    HeldBack,
    IssuedLetter,
    Issuer,
    owed_and_unsent,
)
from scorestream_registry.compliance.notices.letters import (
    LETTERS_AT_A_TIME,
    Letter,
    letters_by_key_prefix,
)
from scorestream_registry.compliance.notices.queue import (
    drop_entries,
    queued_records,
    settled_entries,
)
from scorestream_registry.database.connection import reading, writing

MANIFEST = "manifest.csv"
SUFFIXES: dict[LetterFormat, str] = {"text": "txt", "html": "html", "pdf": "pdf"}

_EARLIER_MANIFESTS = "earlier-manifests"
# Other staff wait while one transaction's letters are written, so there are few in each.
_APPLICATIONS_PER_TRANSACTION = 50
_LETTER_FILE = re.compile(r"[\w-]+\.(?P<key_prefix>[0-9a-f]{8})\.(?:txt|html|pdf)")


class ManifestRow(NamedTuple):
    """One letter of a mail run. The fields are the manifest's columns."""

    letter_id: str
    file: str
    application_id: str
    applicant_id: str | None
    model: str | None
    kind: str
    language: str
    pages: int | None
    issued_on: date
    due_on: date
    name: str | None
    address: str | None
    sha256: str


class MailProgress(NamedTuple):
    """One step of a mail run: the applications that it took, of how many, and their letters."""

    issued: list[IssuedLetter]
    held_back: list[HeldBack]
    applications: int
    applications_in_all: int


@dataclass
class MailRun:
    """What a whole mail run did."""

    new: int = 0
    earlier: int = 0
    """Letters that an earlier run issued, and that nobody has recorded as sent."""
    held_back: int = 0
    withdrawn: list[Letter] = field(default_factory=list)
    """Letters that are no longer true, whose files were taken out of the folder."""
    warnings: Counter[str] = field(default_factory=Counter)

    def add(self, step: MailProgress) -> None:
        self.new += sum(issued.is_new for issued in step.issued)
        self.earlier += sum(not issued.is_new for issued in step.issued)
        self.held_back += len(step.held_back)
        self.warnings.update(warning for issued in step.issued for warning in issued.warnings)


def run_mail(
    engine: Engine,
    issuer: Issuer,
    folder: Path | None,
    formats: Sequence[LetterFormat],
    addresses: AddressBook | None,
    model: str | None,
    progress: Callable[[MailProgress], None],
) -> MailRun:
    """Issue every letter that is owed and unsent, and write them into the folder if there is one.

    A letter is stored before its file is written, and the manifest appears last. So a run that
    was stopped is finished by running it again, which issues nothing twice.
    """
    run = MailRun()
    _tidy_queue(engine)
    with ExitStack() as stack:
        if folder:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _keep_earlier_manifest(folder)
            run.withdrawn = _remove_withdrawn(engine, folder)
            manifest = stack.enter_context(write_table(folder / MANIFEST, ManifestRow._fields))
        for step in _issue_unsent(engine, issuer, formats if folder else (), addresses, model):
            if folder:
                manifest.write_rows([_write_files(folder, issued) for issued in step.issued])
            run.add(step)
            progress(step)
    return run


def file_name(letter: Letter, format: LetterFormat) -> str:
    """Return a name that is safe in any folder: the application's id, then part of the letter's."""
    # An id is the sender's text. The key keeps apart the ids that this makes alike.
    safe_id = re.sub(r"^-|[^A-Za-z0-9_-]", "_", letter.application_id)[:100]
    return f"{safe_id}.{letter.key.hex[:8]}.{SUFFIXES[format]}"


def _keep_earlier_manifest(folder: Path) -> None:
    """Its names and addresses are what brings the stored PDFs back."""
    if (earlier := folder / MANIFEST).is_file():
        written_at = datetime.fromtimestamp(earlier.stat().st_mtime, UTC)
        (folder / _EARLIER_MANIFESTS).mkdir(mode=0o700, exist_ok=True)
        earlier.replace(folder / _EARLIER_MANIFESTS / f"{written_at:%Y-%m-%dT%H%M%S.%f}Z.csv")


def _issue_unsent(
    engine: Engine,
    issuer: Issuer,
    formats: Sequence[LetterFormat],
    addresses: AddressBook | None,
    model: str | None,
) -> Iterator[MailProgress]:
    with reading(engine) as connection:
        places = chain.from_iterable(queued_records(connection, model))
        waiting = list(dict.fromkeys(place.application_id for place in places))
    for first in range(0, len(waiting), _APPLICATIONS_PER_TRANSACTION):
        application_ids = waiting[first : first + _APPLICATIONS_PER_TRANSACTION]
        choose = partial(owed_and_unsent, application_ids=application_ids, model=model)
        with writing(engine) as connection:
            result = issuer.issue(connection, choose, formats, addresses)
        yield MailProgress(result.issued, result.held_back, len(application_ids), len(waiting))


def _tidy_queue(engine: Engine) -> None:
    """Drop what corrections and underwriters have settled since the last run."""
    with reading(engine) as connection:
        settled = settled_entries(connection)
    with writing(engine) as connection:
        drop_entries(connection, settled)


def _write_files(folder: Path, issued: IssuedLetter) -> ManifestRow:
    """Write a letter's files. Its row of the manifest names the last."""
    letter = issued.letter
    for format, file in issued.files.items():
        path = folder / file_name(letter, format)
        if not path.is_file() or path.read_bytes() != file.content:
            with private_output(path) as stream:
                stream.write(file.content)
    addressee = issued.addressee
    return ManifestRow(
        letter_id=letter.letter_id,
        file=path.name,
        application_id=letter.application_id,
        applicant_id=letter.applicant_id,
        model=letter.model,
        kind=letter.kind,
        language=letter.language,
        pages=file.pages,
        issued_on=letter.issued_at.date(),
        due_on=letter.due_on,
        name=addressee.lines[0] if addressee else None,
        address=addressee.address_cell if addressee else None,
        sha256=sha256(file.content).hexdigest(),
    )


def _remove_withdrawn(engine: Engine, folder: Path) -> list[Letter]:
    """Delete the files of withdrawn letters, and no other file. Return those letters."""
    matches = filter(None, (_LETTER_FILE.fullmatch(path.name) for path in folder.iterdir()))
    withdrawn = []
    with reading(engine) as connection:
        while prefixes := {match["key_prefix"] for match in islice(matches, LETTERS_AT_A_TIME)}:
            for letter in letters_by_key_prefix(connection, prefixes, contents=False):
                if letter.state == "withdrawn" and _remove_files(folder, letter):
                    withdrawn.append(letter)
    return withdrawn


def _remove_files(folder: Path, letter: Letter) -> bool:
    """Return whether the folder had any file of the letter."""
    paths = [folder / file_name(letter, format) for format in SUFFIXES]
    present = [path for path in paths if path.is_file()]
    for path in present:
        path.unlink()
    return bool(present)
