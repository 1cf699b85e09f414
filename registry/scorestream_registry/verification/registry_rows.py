"""The registry and the erasure orders: few rows, which are never erased."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, select

from scorestream.errors import Outage, ScorestreamError
from scorestream_registry.database.bulk import to_arrow
from scorestream_registry.database.copy_format import encode_rows
from scorestream_registry.database.schema.compliance import erasure_orders
from scorestream_registry.database.schema.registry import model_events, reason_texts, versions
from scorestream_registry.models.versions import VersionId, load_model
from scorestream_registry.seals.fields import SEALED_FIELDS
from scorestream_registry.seals.sealing import leaves
from scorestream_registry.verification.findings import Finding
from scorestream_registry.verification.sqlite_types import is_well_typed

# Each table, with how a finding names one of its rows.
PERMANENT = {
    versions: "{model}@{version}",
    reason_texts: "{model}@{version}, reason {code}",
    model_events: "{id} ({action} {model}@{version})",
    erasure_orders: "{seal} ({kind})",
}

# By table, each row's leaf and name.
NamedLeaves = dict[str, list[tuple[bytes, str]]]


def permanent_leaves(connection: Connection) -> dict[int, NamedLeaves]:
    """The rows' hashes, by the seal that they claim."""
    found: dict[int, NamedLeaves] = defaultdict(dict)
    for table, name in PERMANENT.items():
        columns = [table.c[field] for field in SEALED_FIELDS[table.name]]
        query = select(*columns).where(is_well_typed(connection, table))
        for rows in connection.execute(query.execution_options(yield_per=50)).partitions():
            for row, leaf in zip(rows, leaves(encode_rows(to_arrow(columns, rows))), strict=True):
                named = leaf, name.format_map(row._mapping).replace("@None", "")
                found[row.seal].setdefault(table.name, []).append(named)
    return dict(found)


def check_versions(connection: Connection) -> Iterator[Finding]:
    """A version must match its digest, and the wording that SQL reads must be the version's."""
    for row in connection.execute(select(versions.c.model, versions.c.version)).all():
        version = VersionId(*row)
        try:
            expected: Any = load_model(connection, version).reason_table
        except Outage:
            raise
        except (ScorestreamError, TypeError, AttributeError):
            problem = "its content does not match its digest, or cannot be loaded"
            yield Finding(problem, versions.name, str(version))
            continue
        query = select(*reason_texts.c["number", "code", "text"]).where(
            version.matches(reason_texts)
        )
        stored = {number: (code, text) for number, code, text in connection.execute(query)}
        if stored != dict(enumerate(map(tuple, expected))):
            yield Finding("the wording differs from the version's", reason_texts.name, str(version))
