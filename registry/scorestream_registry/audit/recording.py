"""Deciding a batch and recording it, in one transaction.

Each message ends as a new decision, a repeat of a stored one, or a dead letter. What comes back is
what is stored, so a first delivery and a redelivery publish the same thing.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Connection, insert

from scorestream.errors import InvalidApplication, Outage
from scorestream.scoring import Scores, Tally
from scorestream_registry.audit import routing
from scorestream_registry.audit.batch import Batch, pick
from scorestream_registry.audit.dead_letters import (
    DeadLetter,
    DeadLetterCause,
    record_dead_letters,
    refused_before,
)
from scorestream_registry.audit.routing import NOT_DEPLOYED, Scored
from scorestream_registry.audit.rows import add_decisions, event_keys, find_decisions, is_repeat
from scorestream_registry.audit.score_columns import from_rows
from scorestream_registry.database.schema.monitoring import tallies
from scorestream_registry.database.session import REGISTRY_LOCK, lock
from scorestream_registry.models.catalog import Catalog, LiveVersions, Version
from scorestream_registry.models.versions import VersionId
from scorestream_registry.seals.sealing import OpenSeal

CONFLICT = InvalidApplication(
    "conflicting_event",
    "event_id",
    "this event_id was already decided, with another application_id or other inputs: "
    "send a correction under a new event_id",
)
_ADD_TALLY = insert(tallies)


class StoredDecisions(NamedTuple):
    """Stored decisions of one version, and the places of the messages that they answer."""

    version: Version
    places: list[int]
    scores: Scores
    decided_at: list[datetime]


class BatchTally(msgspec.Struct, frozen=True):
    seal: int
    model: str
    version: int
    decided_at: datetime
    tally: Tally


@dataclass
class Recorded:
    keys: list[bytes]
    decided_at: datetime
    new: list[Scored] = field(default_factory=list)
    repeats: list[StoredDecisions] = field(default_factory=list)
    repeat_count: int = 0
    """Includes repeats of erased decisions, which get no answer."""
    dead_letters: list[DeadLetter] = field(default_factory=list)
    tallies: list[BatchTally] = field(default_factory=list)
    feature_names: list[tuple[str, set[str]]] = field(default_factory=list)

    messages: list[bytes | None] = field(default_factory=list)
    counts: dict[tuple[str, int, str | None], int] = field(default_factory=dict)

    def answers(self) -> list[StoredDecisions]:
        return self.repeats + [
            StoredDecisions(
                new.version, new.places, new.scores, [self.decided_at] * len(new.places)
            )
            for new in self.new
        ]


def live_lineups(
    connection: Connection, catalog: Catalog, at: datetime
) -> Mapping[str, LiveVersions]:
    lineups = catalog.lineups(connection, at)
    if not lineups:
        raise Outage("no model is deployed: waiting for `scorestream model deploy`")
    return lineups


class Recording:
    """One attempt at a batch. AlreadyStored means: roll back, and try again with `look_up_keys`."""

    def __init__(self, connection: Connection, catalog: Catalog, secret: bytes, batch: Batch):
        # No deployment can commit while this is held, so the history agrees with `decided_at`.
        lock(connection, REGISTRY_LOCK, shared=True)
        self._seal = OpenSeal(connection, f"{batch.source.topic}/{min(batch.source.partitions)}")
        self._lineups = live_lineups(connection, catalog, self._seal.time)
        self._connection = connection
        self._catalog = catalog
        self._secret = secret
        self._batch = batch
        self._keys = event_keys(secret, batch.applications)
        self._refusals = {
            place: DeadLetterCause(error) for place, error in batch.unreadable.items()
        }
        self._recorded = Recorded(self._keys, self._seal.time)

    def run(self, *, look_up_keys: bool, reached: Mapping[int, int] | None = None) -> Recorded:
        """Without `look_up_keys`, the unique key alone finds an event that was seen before.

        `reached` has, by partition, the offset below which messages are being read again.
        """
        keys, recorded = self._keys, self._recorded
        readable = [place for place in range(len(keys)) if place not in self._refusals]
        stored = find_decisions(self._connection, pick(keys, readable)) if look_up_keys else {}
        undecided = [p for p in readable if keys[p] not in stored] if stored else readable
        scored = self._score(self._unless_refused(undecided, reached) if reached else undecided)
        recorded.new = self._first_of_each_key(scored)
        add_decisions(self._seal, self._batch, keys, recorded.new)
        if sum(len(new.places) for new in recorded.new) < len(readable):
            rest = sorted(set(readable).difference(*(new.places for new in recorded.new)))
            stored |= find_decisions(self._connection, set(pick(keys, rest)).difference(stored))
            self._answer_repeats([(p, stored[keys[p]]) for p in rest if keys[p] in stored])
        recorded.dead_letters = record_dead_letters(
            self._connection, self._seal, self._secret, self._batch, self._refusals
        )
        self._store_tallies(scored)
        self._close_seal()
        return recorded

    def _unless_refused(self, places: list[int], reached: Mapping[int, int]) -> list[int]:
        """A dead letter that is read again stays one, even if what is live now could score it.

        Its applicant may since have been erased, or have had an answer to a correction.
        """
        source = self._batch.source
        if reached.keys().isdisjoint(source.partitions):
            return places
        again = (p for p in places if source.offsets[p] < reached.get(source.partitions[p], 0))
        self._refusals |= refused_before(self._connection, self._secret, source, again)
        return [place for place in places if place not in self._refusals]

    def _score(self, places: list[int]) -> list[Scored]:
        groups = routing.by_model(self._batch.applications, places)
        for model in groups.keys() - self._lineups.keys():
            self._refusals |= dict.fromkeys(groups[model], DeadLetterCause(NOT_DEPLOYED))
        scored = list(routing.score(self._batch.applications, groups, self._lineups))
        for each in scored:
            self._recorded.feature_names.append((each.version.id.model, each.names))
            for row, error in each.scores.errors.items():
                self._refusals[each.places[row]] = DeadLetterCause(error, each.version.id.version)
        return scored

    def _first_of_each_key(self, scored: list[Scored]) -> list[Scored]:
        """Events repeat inside a batch too. The earliest that could be scored is the decision."""
        places = [p for each in scored for p in each.places if p not in self._refusals]
        places.sort(reverse=True)
        first = set(dict(zip(pick(self._keys, places), places, strict=True)).values())
        kept = [
            each
            if first.issuperset(each.places)
            else each.take([row for row, place in enumerate(each.places) if place in first])
            for each in scored
        ]
        return [each for each in kept if each.places]

    def _answer_repeats(self, seen: Sequence[tuple[int, Any]]) -> None:
        """A repeat is answered from the log, even if what is live now could not score it."""
        by_version = defaultdict(list)
        for place, row in seen:
            by_version[row.model, row.version].append((place, row))
        for place, _ in by_version.pop((None, None), []):
            self._count_repeat(place)
        for id, pairs in by_version.items():
            version = self._catalog.version(self._connection, VersionId(*id))
            same = {}
            for place, row in pairs:
                if is_repeat(version.model, row, self._batch.applications[place]):
                    same[place] = row
                    self._count_repeat(place)
                else:
                    self._refusals.setdefault(place, DeadLetterCause(CONFLICT))
            if rows := list(same.values()):
                scores, times = from_rows(version.model, rows), [row.decided_at for row in rows]
                self._recorded.repeats.append(StoredDecisions(version, list(same), scores, times))

    def _count_repeat(self, place: int) -> None:
        self._refusals.pop(place, None)
        self._recorded.repeat_count += 1

    def _store_tallies(self, scored: list[Scored]) -> None:
        """Only what this transaction really inserts is counted, so nothing is counted twice."""
        recorded = self._recorded
        inserted = {letter.place for letter in recorded.dead_letters if letter.is_new}
        inserted.update(*(new.places for new in recorded.new))
        for each in scored:
            scores = each.scores
            if not inserted.issuperset(each.places):
                scores = scores.take([place in inserted for place in each.places])
            if len(scores):
                tally = each.version.model.tally(scores)
                counts = BatchTally(self._seal.id, *each.version.id, self._seal.time, tally)
                recorded.tallies.append(counts)
        for counts in recorded.tallies:
            row = msgspec.structs.asdict(counts)
            row["tally"] = msgspec.json.encode(counts.tally).decode()
            self._connection.execute(_ADD_TALLY, row)

    def _close_seal(self) -> None:
        """The summary accounts for every message: a row, a repeat, or a dead letter seen before."""
        source = self._batch.source
        spans = [(*span, source.partitions.count(span[0])) for span in source.summary()["spans"]]
        new_letters = sum(letter.is_new for letter in self._recorded.dead_letters)
        self._seal.close(
            repeats=self._recorded.repeat_count,
            repeated_dead_letters=len(self._refusals) - new_letters,
            source={"group": source.group, "topic": source.topic, "spans": spans},
        )
