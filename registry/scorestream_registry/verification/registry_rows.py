"""Checking the rows that are never erased: the registry's, and the orders."""

from collections import defaultdict
from collections.abc import Iterator

from sqlalchemy import Connection, select

from scorestream.errors import Outage, ScorestreamError
from scorestream_registry.database.schema.audit import seals
from scorestream_registry.database.schema.registry import reason_texts, versions
from scorestream_registry.models.versions import VersionId, load_model
from scorestream_registry.seals.fields import FORMAT, sealed_format
from scorestream_registry.seals.stored_rows import leaf_of
from scorestream_registry.verification.findings import IntegrityFault
from scorestream_registry.verification.malformed import is_well_formed
from scorestream_registry.verification.tables import PERMANENT

# How a finding names a row, by table.
_NAMES = {
    "versions": "{model}@{version}",
    "reason_texts": "{model}@{version}, reason {code}",
    "model_events": "{id} ({action} {model}@{version})",
    "erasure_orders": "{seal} ({kind})",
}

NamedLeaves = dict[str, list[tuple[bytes, str]]]
"""By table, each row's leaf and name."""


def permanent_leaves(connection: Connection) -> dict[int, NamedLeaves]:
    """The rows' hashes, by the seal that they claim."""
    found: dict[int, NamedLeaves] = defaultdict(dict)
    for table in PERMANENT:
        sealed = sealed_format(table)
        seal_format = select(seals.c.format).where(seals.c.id == table.c.seal).scalar_subquery()
        query = select(*sealed.columns, seal_format).where(is_well_formed(connection, table))
        # A version's PMML can be tens of megabytes.
        query = query.execution_options(yield_per=1 if table is versions else 50)
        for row in connection.execute(query):
            leaf = leaf_of(sealed.encode_one(row[:-1]), table, row[-1] or FORMAT)
            name = _NAMES.get(table.name, "{seal}").format_map(row._mapping).replace("@None", "")
            found[row.seal].setdefault(table.name, []).append((leaf, name))
    return dict(found)


def check_versions(connection: Connection) -> Iterator[IntegrityFault]:
    """A version must match its digest, and the wording that SQL reads must be the version's."""
    for row in connection.execute(select(versions.c.model, versions.c.version)).all():
        version = VersionId(*row)
        try:
            expected = load_model(connection, version).reason_table
        except Outage:
            raise
        except (ScorestreamError, TypeError, AttributeError):
            problem = "its content does not match its digest, or cannot be loaded"
            yield IntegrityFault(problem, versions.name, str(version))
            continue
        query = select(*reason_texts.c["number", "code", "text"]).where(
            version.matches(reason_texts)
        )
        stored = {number: (code, text) for number, code, text in connection.execute(query)}
        if stored != dict(enumerate(map(tuple, expected))):
            yield IntegrityFault(
                "the wording differs from the version's", reason_texts.name, str(version)
            )
