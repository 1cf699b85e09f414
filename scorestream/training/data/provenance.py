"""Which data a card was made from, so that a validator can tell that theirs is the same."""

import hashlib
import json
from collections.abc import Mapping

import msgspec

from scorestream.tables import InputTable
from scorestream.training.data.columns import Column, NumberColumn
from scorestream.training.data.reading import Source


class Provenance(msgspec.Struct, frozen=True):
    """A table in its `role`: training, test or rejects.

    `sha256` is that of the file or, for a frame or a pipe, of the columns that were read.
    """

    role: str
    name: str
    rows: int
    sha256: str


def file_digest(source: Source) -> str | None:
    """Return the SHA-256 of the table's file, or None if it has none to read again."""
    if not isinstance(source, InputTable) or not source.path.is_file():
        return None
    with source.path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def provenance(
    role: str, source: Source, columns: Mapping[str, Column], digest: str | None
) -> Provenance:
    """Describe a table from which these columns were read. `digest` is its file's, if any."""
    name = source.path.name if isinstance(source, InputTable) else "a data frame"
    rows = len(next(iter(columns.values())).is_missing())
    return Provenance(role, name, rows, digest or _columns_digest(columns))


def _columns_digest(columns: Mapping[str, Column]) -> str:
    digest = hashlib.sha256()
    for name, column in columns.items():
        if isinstance(column, NumberColumn):
            digest.update(json.dumps(name).encode() + column.values.tobytes())
        else:
            digest.update(json.dumps([name, column.labels]).encode() + column.codes.tobytes())
    return digest.hexdigest()
