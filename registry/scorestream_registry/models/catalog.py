"""Compiled versions, and which of them decide at a given moment.

A large model takes longer to compile than a transaction may stay open. So each version that
decides is compiled on a thread of its own, and only its own model's applications wait for it.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from hashlib import sha256

from sqlalchemy import Connection, Engine

from scorestream.errors import Outage, ScorestreamError
from scorestream.scoring import Model
from scorestream_registry.database.connection import reading
from scorestream_registry.database.session import now
from scorestream_registry.models.deployments import Deployment, deployments
from scorestream_registry.models.events import latest_event
from scorestream_registry.models.versions import (
    StoredVersion,
    VersionId,
    load_definition,
    read_version,
    version_states,
)

# Past versions that are kept compiled, for repeats and replays.
_KEPT_VERSIONS = 32
# How long to wait for a version before saying that it is not ready. The first wait may be inside
# a transaction, and a worker must go on polling Kafka during the second.
_SHORT_WAIT_SECONDS = 3.0
_LONG_WAIT_SECONDS = 15.0


class VersionNotReady(Outage):
    """A live version is still being compiled. The same batch will succeed later."""


@dataclass(frozen=True, eq=False)
class Version:
    """A stored version, compiled."""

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


class _Compilation:
    """A version that is being checked and compiled. It ends with `version`, or with `error`."""

    def __init__(self, stored: StoredVersion) -> None:
        self.id = stored.id
        self.version: Version | None = None
        self.error: Exception | None = None
        self.started_at = time.monotonic()
        self._thread = threading.Thread(target=self._run, args=[stored], name=f"compile {self.id}")
        self._thread.start()

    def _run(self, stored: StoredVersion) -> None:
        try:
            model = stored.checked_model()
            model.prepare()
            self.version = Version(self.id, model)
        except Exception as error:
            self.error = error

    def wait(self, seconds: float) -> bool:
        """Return whether it has ended."""
        self._thread.join(max(seconds, 0))
        return not self._thread.is_alive()

    def result(self, seconds: float) -> Version:
        """Return the version. Raises VersionNotReady, or the reason why it may not decide."""
        if not self.wait(seconds):
            raise VersionNotReady(f"{self.id} is still being compiled")
        if self.version is None:
            raise self.error or AssertionError("a compilation ended with no result")
        return self.version


class LiveModels(Mapping[str, LiveVersions]):
    """What is live, by model. Listing the names never waits.

    Looking a model up raises VersionNotReady while a version that decides for it is being
    compiled, and ScorestreamError if that version may not decide. A shadow that is slow to
    compile, or broken, is left out.

    Once a version is known to be refused, its model is no longer `in` this, as if it had been
    withdrawn, so that the others go on. That does not apply if no other model can decide.
    """

    def __init__(
        self,
        compilations: Mapping[str, Mapping[str, _Compilation]],
        percents: Mapping[str, float],
        registered: Collection[str],
        on_broken_shadow: Callable[[VersionId], object],
    ) -> None:
        self.registered = registered
        """The names of all models, live or not."""
        self._compilations = compilations
        self._percents = percents
        self._on_broken_shadow = on_broken_shadow
        self._complete: dict[str, LiveVersions] = {}

    def __len__(self) -> int:
        return len(self._compilations)

    def __iter__(self) -> Iterator[str]:
        return iter(self._compilations)

    def __contains__(self, model: object) -> bool:
        if not isinstance(model, str) or model not in self._compilations:
            return False
        return model in self._complete or not self._is_set_aside(model)

    def __getitem__(self, model: str) -> LiveVersions:
        return self._complete.get(model) or self.wait_for(model, _SHORT_WAIT_SECONDS)

    def ready(self) -> dict[str, LiveVersions]:
        """The models that can decide at this moment, without waiting for the others."""
        found = {}
        for model, roles in self._compilations.items():
            if all(each.version for role, each in roles.items() if role != "shadow"):
                found[model] = self._complete.get(model) or self.wait_for(model, 0)
        return found

    def refusals(self) -> dict[VersionId, ScorestreamError]:
        """The champions and challengers that may not decide, as far as is known, and why."""
        return {id: error for model in self for id, error in self._refusals(model).items()}

    def _refusals(self, model: str) -> dict[VersionId, ScorestreamError]:
        return {
            each.id: each.error
            for role, each in self._compilations[model].items()
            if role != "shadow" and isinstance(each.error, ScorestreamError)
        }

    def _is_set_aside(self, model: str) -> bool:
        return bool(self._refusals(model)) and not all(map(self._refusals, self))

    def wait_for(self, model: str, seconds: float) -> LiveVersions:
        """Look a model up, waiting this long for each of its versions."""
        roles = dict(self._compilations[model])
        shadow = roles.pop("shadow", None)
        try:
            versions = {role: each.result(seconds) for role, each in roles.items()}
        except ScorestreamError:
            if self._is_set_aside(model):
                raise VersionNotReady(f"{model} has just been found unable to decide") from None
            raise
        # A shadow is waited for only when it is new, so a slow one delays few batches.
        complete = shadow is None or shadow.wait(shadow.started_at + seconds - time.monotonic())
        if shadow and shadow.version:
            versions["shadow"] = shadow.version
        elif shadow and complete and model not in self._complete:
            self._on_broken_shadow(shadow.id)
        lineup = LiveVersions(**versions, percent=self._percents.get(model, 0.0))
        if complete:
            self._complete[model] = lineup
        return lineup


class Catalog:
    """A cache over the registry, for one thread."""

    def __init__(self, on_broken_shadow: Callable[[VersionId], object] = lambda _: None) -> None:
        self.event: int | None = None
        """The number of the registry's latest event when what is live was last read."""
        self._on_broken_shadow = on_broken_shadow
        self._versions: dict[VersionId, Version] = {}
        self._forgotten: dict[VersionId, Version] = {}
        self._compilations: dict[tuple[VersionId, str], _Compilation] = {}
        self._live = LiveModels({}, {}, (), on_broken_shadow)
        self._live_ids: list[VersionId] = []
        self._valid_from: datetime | None = None
        self._valid_until: datetime | None = None

    def version(self, connection: Connection, id: VersionId) -> Version:
        """Any stored version, to explain or repeat what it decided. It is compiled if need be."""
        version = self._versions.pop(id, None) or self._load(connection, id)
        self._versions[id] = version
        if len(self._versions) > _KEPT_VERSIONS:
            del self._versions[next(iter(self._versions))]
        return version

    def cached(self, at: datetime) -> LiveModels | None:
        """What is live at that time as of `event`, or None if the registry must be read."""
        if self.event is None or self._valid_from is None or at < self._valid_from:
            return None
        return self._live if self._valid_until is None or at < self._valid_until else None

    def lineups(self, connection: Connection, at: datetime) -> LiveModels:
        """What is live at that time. It costs one small query while nothing changes.

        Compiling starts for what is live or scheduled, and for each model's next approved version.
        """
        event = latest_event(connection)
        if event != self.event or self.cached(at) is None:
            self._read(connection, at)
            self.event = event
        return self._live

    def refresh(self, engine: Engine, models: Collection[str] = ()) -> None:
        """Read what is live now, and then wait for these models with no transaction open.

        Raises as `LiveModels` does, after a longer wait.
        """
        with reading(engine) as connection:
            live = self.lineups(connection, now(connection))
        for model in models:
            if model in live:
                live.wait_for(model, _LONG_WAIT_SECONDS)

    def forget(self) -> None:
        """After an outage the database may be a restored one, with other versions in it.

        Whatever was compiled is used again if its digest is still the same.
        """
        self._forgotten = dict(self._versions) or self._forgotten
        self._versions.clear()
        self.event = None

    def _load(self, connection: Connection, id: VersionId) -> Version:
        definition = load_definition(connection, id)
        compilation = self._compilations.get((id, definition.digest))
        known = (compilation and compilation.version) or self._forgotten.pop(id, None)
        if known and known.model.definition == definition:
            return known
        return Version(id, Model(definition))

    def _read(self, connection: Connection, at: datetime) -> None:
        unended = deployments(connection, unended_at=at)
        live = [each for each in unended if each.effective_at <= at]
        states = version_states(connection)
        digests = {state.id: state.digest for state in states}
        newest_approved = {state.model: state.id for state in states if state.state == "approved"}
        wanted = [*(each.id for each in unended), *self._successors(live, newest_approved)]
        # What was live until now is kept too, since a rollback would need it.
        kept = {(id, digests.get(id)) for id in [*wanted, *self._live_ids]}
        for key in self._compilations.keys() - kept:
            del self._compilations[key]
        for id in wanted:
            if (id, digests[id]) not in self._compilations:
                self._compilations[id, digests[id]] = _Compilation(read_version(connection, id))

        roles: dict[str, dict[str, _Compilation]] = defaultdict(dict)
        for each in live:
            roles[each.model][each.role] = self._compilations[each.id, digests[each.id]]
        deciding = {model: found for model, found in roles.items() if "champion" in found}
        percents = {each.model: each.percent for each in live if each.percent}
        registered = {state.model for state in states}
        self._live = LiveModels(deciding, percents, registered, self._on_broken_shadow)
        self._live_ids = [each.id for each in live]
        self._valid_from = at
        self._valid_until = next((d.effective_at for d in unended if d.effective_at > at), None)

    @staticmethod
    def _successors(live: list[Deployment], approved: Mapping[str, VersionId]) -> list[VersionId]:
        """The approved versions that are newer than their model's champion, if it has one."""
        champions = {each.model: each.version for each in live if each.role == "champion"}
        return [id for id in approved.values() if id.version > champions.get(id.model, 0)]
