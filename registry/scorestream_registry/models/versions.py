"""Versions: everything that shapes a decision, stored once under a digest."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import msgspec
from sqlalchemy import Connection, func, select

from scorestream.errors import ScorestreamError
from scorestream.scoring import Definition, Fix, Model, require_registrable
from scorestream_registry.database.schema.registry import (
    grandfathered_versions,
    model_versions,
    reason_texts,
    versions,
)
from scorestream_registry.models.deployments import live_deployments
from scorestream_registry.models.events import changing
from scorestream_registry.models.version_id import VersionId as VersionId

Review = Literal["approve", "reject", "retire"]
STATE_AFTER: dict[Review, str] = {"approve": "approved", "reject": "rejected", "retire": "retired"}

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")
_DIGEST = re.compile(r"(?:sha256:)?([0-9a-f]{12,64})")


class VersionNotFound(ScorestreamError):
    """The registry has no such model or version."""


class VersionState(msgspec.Struct, frozen=True):
    """Who made and approved a version. `state` is registered, approved, rejected or retired."""

    model: str
    version: int
    digest: str
    state: str
    registered_by: str
    registered_at: datetime
    approved_by: str | None
    approved_at: datetime | None
    self_declared: bool | None

    @property
    def id(self) -> VersionId:
        return VersionId(self.model, self.version)


@dataclass(frozen=True)
class StoredVersion:
    """A version's rows, from which it can be compiled with no transaction open."""

    id: VersionId
    digest: str
    unverified_definition: Definition
    reason_table: list[tuple[str, str | None]]
    grandfathered: bool
    """Stored before workers checked versions. It decides as it always did."""

    def definition(self) -> Definition:
        """Return the content, once it is seen to match the digest."""
        if self.unverified_definition.digest != self.digest:
            raise ScorestreamError(
                f"{self.id} does not match its digest, so it was altered after registration: "
                "run `scorestream audit verify`, and deploy another version or restore the database"
            )
        return self.unverified_definition

    def checked_model(self) -> Model:
        """Compile a version that is to decide, or raise why it may not.

        A maker can store a version in plain SQL, and so has not always run `model check`.
        """
        definition = self.definition()
        try:
            model = Model(definition)
            if not self.grandfathered:
                require_checked_format(definition)
                require_registrable(model)
                if self.reason_table != [tuple(reason) for reason in model.reason_table]:
                    raise ScorestreamError("its wording in `reason_texts` is not its own")
        except ScorestreamError as error:
            raise ScorestreamError(f"{self.id} may not decide: {error}") from None
        return model


def require_checked_format(definition: Definition) -> None:
    """Refuse a new version in the first format, which would escape the later checks."""
    if any(
        Fix.STRICT_CHECKS in each.missing_fixes for each in [definition, *definition.cards.values()]
    ):
        raise ScorestreamError(
            "its settings are in an earlier release's format: use `scorestream model amend`"
        )


def is_model_name(name: str) -> bool:
    """Whether a model could have this name."""
    return _NAME.fullmatch(name) is not None


def add_version(
    connection: Connection, name: str, model: Model, reason: str = ""
) -> tuple[VersionId, bool]:
    """Store a version that has been checked, and say whether it is new.

    The same content makes no second version.
    """
    if not is_model_name(name):
        raise ScorestreamError(
            "a model's name is up to 100 letters, digits, dots, hyphens and underscores, "
            "starting with a letter or digit"
        )
    definition = model.definition
    digest = definition.digest
    same_name = versions.c.model == name
    with changing(connection) as change:
        same = select(versions.c.version).where(same_name, versions.c.digest == digest)
        if (known := connection.scalar(same)) is not None:
            return VersionId(name, known), False
        latest = connection.scalar(select(func.max(versions.c.version)).where(same_name))
        new = VersionId(name, (latest or 0) + 1)
        content = {"pmml": definition.pmml, "settings": definition.settings}
        change.seal.add(versions, digest=digest, **content, **new._asdict())
        for number, (code, text) in enumerate(model.reason_table):
            change.seal.add(reason_texts, number=number, code=code, text=text, **new._asdict())
        change.add_event("register", *new, reason)
    return new, True


def review(connection: Connection, action: Review, version: VersionId, reason: str) -> bool:
    """Approve, reject or retire a version. Returns False, and adds nothing, if it is so already."""
    with changing(connection) as change:
        state = connection.scalar(
            select(model_versions.c.state).where(version.matches(model_versions))
        )
        if state == STATE_AFTER[action]:
            return False
        change.add_event(action, *version, reason)
    return True


def find_version(connection: Connection, reference: str, *, exact: bool = False) -> VersionId:
    """The version that NAME@3 or NAME@DIGEST names or, unless `exact`, NAME's champion.

    Twelve characters of a digest are enough.
    """
    name, at, wanted = reference.partition("@")
    known = version_states(connection, name)
    latest = known[-1].id
    if not at and not exact:
        for deployment in live_deployments(connection, name):
            if deployment.role == "champion":
                return deployment.id
        raise VersionNotFound(f"{name} is not deployed: name a version, such as {latest}")
    if digest := _DIGEST.fullmatch(wanted.lower()):
        found = [state.id for state in known if state.digest.startswith(digest[1])]
    else:
        found = [state.id for state in known if str(state.version) == wanted]
    if len(found) > 1:
        raise VersionNotFound(f"{reference} names several versions: give the whole digest")
    if not found:
        raise VersionNotFound(f"{reference} names no version: the latest is {latest}")
    return found[0]


def version_states(connection: Connection, model: str | None = None) -> list[VersionState]:
    """All versions, or those of a model, which must exist."""
    query = select(model_versions).order_by(model_versions.c.model, model_versions.c.version)
    if model is not None:
        query = query.where(model_versions.c.model == model)
    rows = connection.execute(query).all()
    if model is not None and not rows:
        raise VersionNotFound(f"no model is named {model}: see `scorestream model list`")
    return msgspec.convert(rows, list[VersionState], from_attributes=True)


def read_version(connection: Connection, version: VersionId) -> StoredVersion:
    """Fetch a version's rows, and check nothing."""
    row = connection.execute(select(versions).where(version.matches(versions))).first()
    if row is None:
        raise ScorestreamError(f"{version} is not in the registry: run `scorestream audit verify`")
    wording = select(reason_texts.c.code, reason_texts.c.text).where(version.matches(reason_texts))
    reasons = connection.execute(wording.order_by(reason_texts.c.number))
    grandfathered = select(grandfathered_versions).where(version.matches(grandfathered_versions))
    return StoredVersion(
        version,
        row.digest,
        Definition(row.pmml, row.settings),
        reason_table=[(code, text) for code, text in reasons],
        grandfathered=connection.execute(grandfathered).first() is not None,
    )


def load_definition(connection: Connection, version: VersionId) -> Definition:
    """A stored version's content, checked against its digest and not compiled."""
    return read_version(connection, version).definition()


def load_model(connection: Connection, version: VersionId) -> Model:
    """Compile a stored version, after checking its content against its digest."""
    return Model(load_definition(connection, version))
