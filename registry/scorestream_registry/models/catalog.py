"""Compiled versions, and which of them decide at a given moment."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from hashlib import sha256

from sqlalchemy import Connection

from scorestream.errors import ScorestreamError
from scorestream.scoring import Model
from scorestream_registry.database.errors import DatabaseUnavailable
from scorestream_registry.models.deployments import Deployment, deployments
from scorestream_registry.models.events import latest_event
from scorestream_registry.models.versions import VersionId, load_model

# Past versions that are kept compiled, for repeats and replays.
_KEPT_VERSIONS = 32


@dataclass(frozen=True, eq=False)
class Version:
    id: VersionId
    model: Model


@dataclass(frozen=True)
class LiveVersions:
    """The versions of one model that are live together."""

    champion: Version
    challenger: Version | None = None
    shadow: Version | None = None
    percent: float = 0.0

    @cached_property
    def roles(self) -> dict[str, Version]:
        roles = {"champion": self.champion, "challenger": self.challenger, "shadow": self.shadow}
        return {role: version for role, version in roles.items() if version}

    def stores(self, feature: str) -> bool:
        """Whether the audit log keeps a feature: some live version reads it or asks for it."""
        return any(version.model.stored_name(feature) for version in self.roles.values())

    def routes_to_challenger(self, person: str) -> bool:
        """The same answer on every worker, and a larger share contains a smaller one."""
        digest = sha256(f"{self.champion.id.model}\0{person}".encode()).digest()
        return int.from_bytes(digest[:8]) < self.percent / 100 * 2**64


class Catalog:
    """A cache over the registry. A shadow that cannot be loaded is reported and left out."""

    def __init__(self, on_broken_shadow: Callable[[VersionId], object] = lambda _: None) -> None:
        self._on_broken_shadow = on_broken_shadow
        self._versions: dict[VersionId, Version] = {}
        self._lineups: dict[str, LiveVersions] = {}
        self._event: int | None = None
        self._from: datetime | None = None
        self._until: datetime | None = None

    def version(self, connection: Connection, id: VersionId) -> Version:
        version = self._versions.pop(id, None) or Version(id, load_model(connection, id))
        self._versions[id] = version
        if len(self._versions) > _KEPT_VERSIONS + 3 * len(self._lineups):
            del self._versions[next(iter(self._versions))]
        return version

    def lineups(self, connection: Connection, at: datetime) -> Mapping[str, LiveVersions]:
        """What is live at that time, by model. Costs one small query while nothing changes."""
        event = latest_event(connection)
        current = self._from and self._from <= at and (self._until is None or at < self._until)
        if event != self._event or not current:
            unended = deployments(connection, unended_at=at)
            self._lineups = self._load(connection, [d for d in unended if d.effective_at <= at])
            self._until = next((d.effective_at for d in unended if d.effective_at > at), None)
            self._event, self._from = event, at
        return self._lineups

    def forget(self) -> None:
        """After an outage the database may be a restored one, with other versions in it."""
        self._versions.clear()
        self._event = None

    def _load(self, connection: Connection, live: list[Deployment]) -> dict[str, LiveVersions]:
        roles: dict[str, dict[str, Version]] = defaultdict(dict)
        for deployment in live:
            id = VersionId(deployment.model, deployment.version)
            try:
                roles[id.model][deployment.role] = self.version(connection, id)
            except ScorestreamError as error:
                if deployment.role != "shadow" or isinstance(error, DatabaseUnavailable):
                    raise
                self._on_broken_shadow(id)
        percents = {
            deployment.model: deployment.percent for deployment in live if deployment.percent
        }
        return {
            model: LiveVersions(**versions, percent=percents.get(model, 0.0))
            for model, versions in roles.items()
            if "champion" in versions
        }
