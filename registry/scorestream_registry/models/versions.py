"""Versions: everything that shapes a decision, stored once under a digest."""

import re
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, FromClause, and_, func, select

from scorestream.errors import ScorestreamError
from scorestream_registry.database.schema.registry import model_versions, reason_texts, versions
from scorestream_registry.models.deployments import live_deployments
from scorestream_registry.models.events import RegistryChange, changing

if TYPE_CHECKING:
    from scorestream.scoring import Model

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


class VersionId(NamedTuple):
    model: str
    version: int

    def __str__(self) -> str:
        return f"{self.model}@{self.version}"

    def matches(self, table: FromClause) -> ColumnElement[bool]:
        return and_(table.c.model == self.model, table.c.version == self.version)


class VersionState(msgspec.Struct, frozen=True):
    model: str
    version: int
    digest: str
    state: str
    registered_by: str
    registered_at: datetime
    approved_by: str | None
    approved_at: datetime | None
    self_declared: bool | None


def register(
    connection: Connection, name: str, model: "Model", reason: str = ""
) -> tuple[VersionId, bool]:
    """Store a version, and say whether it is new: the same content makes no second one."""
    if not _NAME.fullmatch(name):
        raise ScorestreamError(
            "a model's name is up to 100 letters, digits, dots, hyphens and underscores, "
            "starting with a letter or digit"
        )
    change = RegistryChange(connection)
    definition, same_name = model.definition, versions.c.model == name
    known = connection.scalar(
        select(versions.c.version).where(same_name, versions.c.digest == definition.digest)
    )
    if known is not None:
        return VersionId(name, known), False
    latest = connection.scalar(select(func.max(versions.c.version)).where(same_name))
    new = VersionId(name, (latest or 0) + 1)
    content = {"pmml": definition.pmml, "settings": definition.settings}
    change.seal.add(versions, digest=definition.digest, **content, **new._asdict())
    for number, (code, text) in enumerate(model.reason_table):
        change.seal.add(reason_texts, number=number, code=code, text=text, **new._asdict())
    change.add_event("register", *new, reason)
    change.seal.close()
    return new, True


def review(connection: Connection, action: str, version: VersionId, reason: str) -> bool:
    """Approve, reject or retire a version. Returns whether the actor is only self-declared."""
    with changing(connection) as change:
        return change.add_event(action, *version, reason).self_declared


def find_version(connection: Connection, reference: str, *, exact: bool = False) -> VersionId:
    """The version that NAME@3 names or, unless `exact`, that NAME has as its champion."""
    name, at, number = reference.partition("@")
    known = [state.version for state in version_states(connection, name)]
    if at and number in map(str, known):
        return VersionId(name, int(number))
    if at or exact:
        raise ScorestreamError(f"{reference} names no version: the latest is {name}@{known[-1]}")
    for deployment in live_deployments(connection, name):
        if deployment.role == "champion":
            return VersionId(name, deployment.version)
    raise ScorestreamError(f"{name} is not deployed: name a version, such as {name}@{known[-1]}")


def version_states(connection: Connection, model: str | None = None) -> list[VersionState]:
    """All versions, or those of a model, which must exist."""
    query = select(model_versions).order_by(model_versions.c.model, model_versions.c.version)
    if model is not None:
        query = query.where(model_versions.c.model == model)
    rows = connection.execute(query).all()
    if model is not None and not rows:
        raise ScorestreamError(f"no model is named {model}: see `scorestream model list`")
    return msgspec.convert(rows, list[VersionState], from_attributes=True)


def load_model(connection: Connection, version: VersionId) -> "Model":
    """Compile a stored version, after checking its content against its digest."""
    from scorestream.scoring import Definition, Model

    row = connection.execute(select(versions).where(version.matches(versions))).first()
    if row is None:
        raise ScorestreamError(f"{version} is not in the registry: run `scorestream audit verify`")
    definition = Definition(row.pmml, row.settings)
    if definition.digest != row.digest:
        raise ScorestreamError(
            f"{version} does not match its digest, so it was altered after registration: "
            "run `scorestream audit verify`, and deploy another version or restore the database"
        )
    return Model(definition)
