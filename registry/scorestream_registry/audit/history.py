"""What the audit log already holds about the messages of a batch."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from uuid import UUID

from sqlalchemy import Connection, select

from scorestream.errors import InvalidApplication
from scorestream_registry.audit.batch import Application
from scorestream_registry.audit.dead_letters import stored_errors
from scorestream_registry.audit.erased_messages import erased_copies, erased_keys
from scorestream_registry.audit.messages import stored_messages
from scorestream_registry.audit.origins import Origin
from scorestream_registry.audit.routing import Scored
from scorestream_registry.audit.rows import (
    StoredDecision,
    TakenKeys,
    decisions,
    load_decisions,
    with_keys,
)
from scorestream_registry.audit.underwriting import (
    EarlierOverride,
    overrides_by_application,
    overrides_by_key,
)
from scorestream_registry.database.bulk import has_key
from scorestream_registry.database.schema.audit import joint_applicants
from scorestream_registry.models.catalog import Catalog, Version
from scorestream_registry.models.versions import VersionId


class NoHistory:
    """The assumption that a batch is all new. The database refuses the batch if it is not."""

    part_size = 320
    """How many messages of a long batch are decided at a time."""

    def start_over(self) -> None:
        """Forget the batch's own messages, which will be decided again from the first."""

    def decided(self, keys: Collection[bytes]) -> Mapping[bytes, StoredDecision | None]:
        """The decision of each key that has one, or None if that or its dead letter was erased."""
        return {}

    def keys_as_stored(self, new_keys: Sequence[bytes]) -> Sequence[bytes]:
        """How to store keys that `decided` was asked about and did not know."""
        return new_keys

    def dead_letters(self, keys: Collection[bytes]) -> Mapping[bytes, InvalidApplication]:
        """The error of each dead letter that is on record, or ERASED."""
        return {}

    def erased_copies(self, secret: bytes, origin: Origin, indexes: Collection[int]) -> list[int]:
        """Those of these messages that have the bytes of an erased dead letter."""
        return []

    def earlier_overrides(
        self, applications: Sequence[Application], new: Sequence[Scored]
    ) -> Mapping[int, EarlierOverride]:
        """By index, the latest override on each newly scored application that has one."""
        return {}

    def answers(self, repeats: Sequence[tuple[Application, StoredDecision]]) -> list[bytes | None]:
        """What was published for each, or None if it is not the application that was decided."""
        return []

    def superseded(self, applications: Sequence[Application], keys: Sequence[bytes]) -> set[int]:
        """The applications whose decision of this key is erased, overridden, or not the latest."""
        return set()


class StoredHistory(NoHistory):
    """Looks everything up, in a transaction that has passed the registry's gate."""

    # Each part costs several queries.
    part_size = 1250

    def __init__(self, connection: Connection, catalog: Catalog) -> None:
        self._connection = connection
        self._catalog = catalog
        self._taken = TakenKeys(connection, ())
        self._versions: dict[VersionId, Version] = {}
        self._named_in_batch: dict[tuple[str, str], set[str]] = defaultdict(set)

    def start_over(self) -> None:
        self._named_in_batch.clear()

    def decided(self, keys: Collection[bytes]) -> Mapping[bytes, StoredDecision | None]:
        self._taken = TakenKeys(self._connection, keys)
        seen = self._taken.seen | erased_keys(self._connection, keys)
        found: dict[bytes, StoredDecision | None] = dict.fromkeys(seen)
        if self._taken.seen:
            stored = load_decisions(self._connection, self._taken.condition())
            found |= {decision.key.bytes: decision for decision in stored}
        return found

    def keys_as_stored(self, new_keys: Sequence[bytes]) -> Sequence[bytes]:
        return self._taken.as_stored(new_keys)

    def dead_letters(self, keys: Collection[bytes]) -> Mapping[bytes, InvalidApplication]:
        return stored_errors(self._connection, keys)

    def erased_copies(self, secret: bytes, origin: Origin, indexes: Collection[int]) -> list[int]:
        return erased_copies(self._connection, secret, origin, indexes)

    def earlier_overrides(
        self, applications: Sequence[Application], new: Sequence[Scored]
    ) -> Mapping[int, EarlierOverride]:
        scored_by = {index: each.version for each in new for index in each.indexes}
        ids = {applications[index].application_id for index in scored_by}
        by_application = overrides_by_application(self._connection, ids)
        indexes = sorted(i for i in scored_by if applications[i].application_id in by_application)
        latest = {}
        for index in indexes:
            for override in by_application[applications[index].application_id]:
                if override.is_about(applications[index]):
                    latest[index] = override
                    break
        bases = self._by_key({override.decision for override in latest.values()})
        people = self._people_of(bases.values())
        earlier = {}
        for index in indexes:
            application = applications[index]
            named = self._named_in_batch[application.application_id, application.model]
            named.update(application.applicant_ids())
            if index in latest:
                basis = bases.get(latest[index].decision)
                unchanged = (
                    basis is not None
                    and self._has_inputs(basis, application)
                    # The version that is live now may read other inputs.
                    and scored_by[index].model.same_inputs(basis.inputs, application.feature_dict())
                    and self._is_about_the_same(application, basis, people[basis.key])
                )
                earlier[index] = EarlierOverride(latest[index], inputs_changed=not unchanged)
        return earlier

    def answers(self, repeats: Sequence[tuple[Application, StoredDecision]]) -> list[bytes | None]:
        """A repeat is answered from the log, even if what is live now could not score it."""
        decided = [stored for _, stored in repeats]
        people = self._people_of(decided)
        same = [
            application.application_id == stored.application_id
            and names_nobody_new(application, people[stored.key], stored.applicants or 0)
            and self._has_inputs(stored, application)
            for application, stored in repeats
        ]
        messages = self.messages(decided)
        return [
            messages[stored.key] if is_same else None
            for stored, is_same in zip(decided, same, strict=True)
        ]

    def messages(self, stored: Sequence[StoredDecision]) -> dict[UUID, bytes]:
        """By key, what was published for each decision."""
        named = {decision.override for decision in stored if decision.override}
        return stored_messages(stored, self._version, overrides_by_key(self._connection, named))

    def superseded(self, applications: Sequence[Application], keys: Sequence[bytes]) -> set[int]:
        ids = {application.application_id for application in applications}
        overrides = overrides_by_application(self._connection, ids)
        columns = decisions.c
        query = select(*columns["key", "application_id", "model", "applicant_id"])
        query = query.where(columns.application_id.in_(ids)).order_by(
            columns.decided_at.desc(), columns.seal.desc(), columns.source_offset.desc()
        )
        latest_first: dict[tuple[str, str], list[tuple[bytes, str | None]]] = {}
        for key, application_id, model, applicant_id in self._connection.execute(query):
            latest_first.setdefault((application_id, model), []).append((key.bytes, applicant_id))

        def stands(application: Application, key: bytes) -> bool:
            id = application.application_id
            if any(override.is_about(application) for override in overrides.get(id, ())):
                return False
            own = latest_first.get((id, application.model), ())
            people = application.applicant_ids()
            theirs = (other for other, who in own if not people or who in (None, *people))
            return key == next(theirs, None)

        pairs = enumerate(zip(applications, keys, strict=True))
        return {index for index, (application, key) in pairs if not stands(application, key)}

    def _by_key(self, keys: Collection[UUID]) -> dict[UUID, StoredDecision]:
        if not keys:
            return {}
        wanted = with_keys(self._connection, [key.bytes for key in keys])
        return {decision.key: decision for decision in load_decisions(self._connection, wanted)}

    def _people_of(self, stored: Collection[StoredDecision]) -> dict[UUID, set[str]]:
        """By key, the applicants whom each decision names."""
        people = {each.key: set(filter(None, [each.applicant_id])) for each in stored}
        if joint_keys := {each.key.bytes for each in stored if each.applicants}:
            joint = joint_applicants.c
            query = select(joint.decision, joint.applicant_id).where(
                has_key(self._connection, joint.decision, joint_keys),
                joint.erased_by.is_(None),
            )
            for key, applicant_id in self._connection.execute(query):
                people[key].add(applicant_id)
        return people

    def _is_about_the_same(
        self, application: Application, basis: StoredDecision, people: set[str]
    ) -> bool:
        """Whether nobody has joined or left since `basis`, which names `people`.

        An event that names nobody is about all who were named before it. If there are none,
        to name people at last changes nothing.
        """
        named = set(application.applicant_ids())
        if people and named:
            return people == named
        id = application.application_id
        own = (decisions.c.application_id == id) & (decisions.c.model == application.model)
        stored = load_decisions(self._connection, own, inputs=False)
        by_key = self._people_of(stored)
        people = people or {
            person
            for each in stored
            if each.decided_at <= basis.decided_at
            for person in by_key[each.key]
        }
        named = named or self._named_in_batch[id, application.model].union(*by_key.values())
        return not people or people >= named

    def _has_inputs(self, stored: StoredDecision, application: Application) -> bool:
        model = self._version(stored.version_id).model
        return model.same_inputs(stored.inputs, application.feature_dict())

    def _version(self, id: VersionId) -> Version:
        """A batch may have more versions than the catalog keeps."""
        if id not in self._versions:
            self._versions[id] = self._catalog.version(self._connection, id)
        return self._versions[id]


def names_nobody_new(application: Application, people: Collection[str], joint: int = 0) -> bool:
    """Whether a decision about these people is about all whom a repeat names.

    `joint` is how many applied together. Those of them who have been erased could be anybody.
    """
    others = set(application.applicant_ids()).difference(people)
    return not people or len(others) <= max(0, joint - len(people))
