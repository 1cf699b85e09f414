"""What the audit log already holds about the messages of a batch."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from uuid import UUID

from sqlalchemy import Connection

from scorestream.errors import InvalidApplication
from scorestream_registry.audit.applicants import (
    Naming,
    for_model,
    latest_by_person,
    load_namings,
    people_named,
    unstored_naming,
)
from scorestream_registry.audit.batch import Application
from scorestream_registry.audit.dead_letters import DeadLetterCause, stored_errors
from scorestream_registry.audit.erased_messages import erased_copies, erased_keys
from scorestream_registry.audit.messages import after_override, override_message, stored_messages
from scorestream_registry.audit.origins import FirstFailure, Origin
from scorestream_registry.audit.redrive import first_failures, overtaken_on_the_way
from scorestream_registry.audit.routing import Scored
from scorestream_registry.audit.rows import (
    StoredDecision,
    TakenKeys,
    load_decisions,
    with_keys,
)
from scorestream_registry.audit.underwriting import (
    EarlierOverride,
    StoredOverride,
    overrides_by_application,
    overrides_by_key,
)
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
        self,
        applications: Sequence[Application],
        new: Sequence[Scored],
        letters: Mapping[int, DeadLetterCause],
    ) -> Mapping[int, EarlierOverride]:
        """By index, the latest override on each newly scored application that has one.

        `letters` are the new dead letters among the applications, which name people too.
        """
        return {}

    def answers(self, repeats: Sequence[tuple[Application, StoredDecision]]) -> list[bytes | None]:
        """What was published for each, or None if it is not the application that was decided."""
        return []

    def left_after_erasure(self, stored: Collection[StoredDecision]) -> Mapping[UUID, set[str]]:
        """By key, the people who remain on each decision whose event has met an erasure.

        That took one of its joint applicants, or a dead letter with its `event_id`.
        """
        return {}

    def superseded(self, applications: Sequence[Application], keys: Sequence[bytes]) -> set[int]:
        """The applications whose decision of this key is erased, overridden, or not the latest."""
        return set()

    def first_failures(self, redriven: Mapping[int, bytes]) -> Mapping[int, FirstFailure]:
        """By index, how it began for each redriven message whose dead letter is on record."""
        return {}

    def overtaken(
        self, undecided: Mapping[int, Application], redriven: Mapping[int, bytes]
    ) -> set[int]:
        """The redriven messages whose correction came first, in this batch or an earlier one."""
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
        self._in_batch: dict[str, list[Naming]] = defaultdict(list)

    def start_over(self) -> None:
        self._in_batch.clear()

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
        self,
        applications: Sequence[Application],
        new: Sequence[Scored],
        letters: Mapping[int, DeadLetterCause],
    ) -> Mapping[int, EarlierOverride]:
        ids = [each.application_id for each in applications]
        if not (by_application := overrides_by_application(self._connection, set(ids))):
            return {}
        scored_by = {index: each.version for each in new for index in each.indexes}
        stored = load_namings(self._connection, by_application)
        found: dict[int, tuple[StoredOverride, bool]] = {}
        for index, id in enumerate(ids):
            if id not in by_application:
                continue
            application = applications[index]
            if index in letters:
                self._in_batch[id].append(unstored_naming(application, letters[index].error))
            elif index in scored_by:
                self._in_batch[id].append(unstored_naming(application))
                namings = for_model([*stored[id], *self._in_batch[id]], application.model)
                about = (each for each in by_application[id] if each.is_about(application, namings))
                if override := next(about, None):
                    found[index] = override, override.covers_the_same(application, namings)
        bases = self._by_key({override.decision for override, _ in found.values()})
        published = self.override_messages({override for override, _ in found.values()})
        earlier = {}
        for index, (override, has_same_people) in found.items():
            application = applications[index]
            basis = bases.get(override.decision)
            unchanged = (
                has_same_people
                and basis is not None
                and self._has_inputs(basis, application)
                # The version that is live now may read other inputs.
                and scored_by[index].model.same_inputs(basis.inputs, application.feature_dict())
            )
            earlier[index] = EarlierOverride(
                override.key, published[override.key] if unchanged else None
            )
        return earlier

    def answers(self, repeats: Sequence[tuple[Application, StoredDecision]]) -> list[bytes | None]:
        """A repeat is answered from the log, even if what is live now could not score it."""
        decided = [stored for _, stored in repeats]
        people = people_named(self._connection, decided)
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

    def left_after_erasure(self, stored: Collection[StoredDecision]) -> Mapping[UUID, set[str]]:
        people = people_named(self._connection, stored)
        erased = erased_keys(self._connection, [each.key.bytes for each in stored])
        return {
            each.key: people[each.key]
            for each in stored
            if each.key.bytes in erased or len(people[each.key]) < (each.applicants or 0)
        }

    def messages(self, stored: Sequence[StoredDecision]) -> dict[UUID, bytes]:
        """By key, what was published for each decision."""
        messages = stored_messages(stored, self._version)
        outlasting = {each.override for each in stored if each.override and not each.inputs_changed}
        published = self.override_messages(overrides_by_key(self._connection, outlasting).values())
        for each in stored:
            if each.override:
                standing = None if each.inputs_changed else published.get(each.override)
                messages[each.key] = after_override(messages[each.key], standing)
        return messages

    def override_messages(self, overrides: Collection[StoredOverride]) -> dict[UUID, bytes]:
        """By key, what was published for each of these underwriters' decisions."""
        looked_at = self._by_key({each.decision for each in overrides})
        bases = stored_messages(list(looked_at.values()), self._version)
        return {each.key: override_message(each, bases.get(each.decision)) for each in overrides}

    def superseded(self, applications: Sequence[Application], keys: Sequence[bytes]) -> set[int]:
        ids = {application.application_id for application in applications}
        overrides = overrides_by_application(self._connection, ids)
        namings = load_namings(self._connection, ids)

        def stands(application: Application, key: bytes) -> bool:
            id = application.application_id
            own = for_model(namings[id], application.model)
            scored = [each.key for each in own if each.is_scored]
            if not scored or any(each.is_about(application, own) for each in overrides.get(id, ())):
                return False
            latest = latest_by_person(own)
            theirs = {latest.get(person) for person in application.applicant_ids()} or {scored[-1]}
            return theirs == {UUID(bytes=key)}

        pairs = enumerate(zip(applications, keys, strict=True))
        return {index for index, (application, key) in pairs if not stands(application, key)}

    def first_failures(self, redriven: Mapping[int, bytes]) -> Mapping[int, FirstFailure]:
        return first_failures(self._connection, redriven)

    def overtaken(
        self, undecided: Mapping[int, Application], redriven: Mapping[int, bytes]
    ) -> set[int]:
        return overtaken_on_the_way(self._connection, undecided, redriven)

    def _by_key(self, keys: Collection[UUID]) -> dict[UUID, StoredDecision]:
        if not keys:
            return {}
        wanted = with_keys(self._connection, [key.bytes for key in keys])
        return {decision.key: decision for decision in load_decisions(self._connection, wanted)}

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
