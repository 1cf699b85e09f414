"""Deciding a batch: from its applications to the rows to store and the messages to publish.

Each message ends as a new decision, a repeat of a stored one, or a dead letter. Nothing here
writes to the database, so a batch can simply be decided again if its rows are refused.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from scorestream.errors import InvalidApplication
from scorestream.scoring.results import REFER
from scorestream_registry.audit import routing
from scorestream_registry.audit.batch import Batch, pick
from scorestream_registry.audit.dead_letters import (
    ERASED,
    DeadLetter,
    DeadLetterCause,
    dead_letter_key,
    dead_letter_rows,
)
from scorestream_registry.audit.history import NoHistory, is_same_subject
from scorestream_registry.audit.messages import after_override, decision_messages, time_json
from scorestream_registry.audit.outbox import OutboxEntry, outbox_rows
from scorestream_registry.audit.routing import NOT_DEPLOYED, Scored
from scorestream_registry.audit.rows import StoredDecision, event_keys
from scorestream_registry.audit.rows.inputs import InputLayout, encode_inputs
from scorestream_registry.audit.rows.keys import key_rows
from scorestream_registry.audit.rows.writing import (
    all_decision_rows,
    arrival_columns,
    decision_rows,
    joint_applicant_rows,
)
from scorestream_registry.audit.score_columns import OUTCOME_NAMES, to_columns
from scorestream_registry.audit.tallies import BatchTally, tally_rows
from scorestream_registry.audit.underwriting import EarlierOverride
from scorestream_registry.database.bulk import Rows
from scorestream_registry.database.copy_format import Same, Values, from_microseconds, row_format
from scorestream_registry.database.schema.audit import referral_queue
from scorestream_registry.models.catalog import LiveVersions
from scorestream_registry.seals.sealing import ChainHead, Seal, make_seal

CONFLICT = InvalidApplication(
    "conflicting_event",
    "event_id",
    "this event_id was already decided, with another application_id, applicant_id or inputs: "
    "send a correction under a new event_id",
)


class Opening(NamedTuple):
    """What a batch is decided on, apart from its own history."""

    secret: bytes
    seal_id: int
    head: ChainHead
    time: int
    """In microseconds since 2000."""
    lineups: Mapping[str, LiveVersions]
    on_postgresql: bool


class NewDecisions(NamedTuple):
    """The decisions that one version made in a batch."""

    scored: Scored
    keys: list[bytes]
    times: Values


@dataclass
class Recorded:
    """What became of a batch. A first delivery and a redelivery give the same messages."""

    messages: list[bytes | None]
    """For each message of the batch its decision, as JSON, if it has one that is not erased."""
    dead_letters: list[DeadLetter] = field(default_factory=list)
    """Those that are not erased."""
    repeat_count: int = 0
    """Includes repeats of erased decisions, which get no answer."""
    skipped: Collection[int] = ()
    met_overrides: bool = False
    """Whether an underwriter had already decided any of its applications."""
    new: list[NewDecisions] = field(default_factory=list)
    tallies: list[BatchTally] = field(default_factory=list)
    feature_names: list[tuple[str, set[str]]] = field(default_factory=list)
    """By model, the names that were sent."""

    @property
    def counts(self) -> dict[tuple[str, int, str | None], int]:
        """The new decisions, by model, version and the model's outcome."""
        return {
            (*new.scored.version.id, OUTCOME_NAMES[outcome]): count
            for new in self.new
            for outcome, count in Counter(new.scored.scores.outcome.tolist()).items()
        }


class BatchWrite(NamedTuple):
    """What must be stored, in one transaction and in this order, before anything is published."""

    inserts: list[Rows]
    layouts: set[InputLayout]
    seal: Seal


class Recording:
    """One attempt at a batch.

    `reached` has, by partition, the offset below which messages are being read again.
    """

    def __init__(
        self,
        batch: Batch,
        opening: Opening,
        history: NoHistory,
        reached: Mapping[int, int],
        skipped: Collection[int],
    ) -> None:
        self._batch = batch
        self._opening = opening
        self._history = history
        self._reached = reached
        self._keys = event_keys(opening.secret, batch.applications)
        self._causes: dict[int, DeadLetterCause] = {}
        self._new_letters: dict[bytes, int] = {}
        self._recorded = Recorded([None] * len(self._keys), skipped=skipped)

    def run(self) -> tuple[BatchWrite, Recorded]:
        readable = self._readable()
        stored = self._history.decided(pick(self._keys, readable))
        undecided = [i for i in readable if self._keys[i] not in stored] if stored else readable
        scored = self._score(self._unless_refused_before(undecided))
        new = self._first_of_each_key(scored)
        writer = _RowWriter(self._batch, self._opening, self._history, self._keys, new)
        self._recorded.new = writer.add_decisions(self._recorded.messages)
        if sum(len(each.indexes) for each in new) < len(readable):
            self._answer_repeats(readable, stored, new)
        self._settle_dead_letters()
        self._count(scored, new, writer.seal_time)
        letters = writer.dead_letter_rows(self._new_letters, self._causes)
        return writer.finish(letters, self._recorded, self._summary()), self._recorded

    def _readable(self) -> list[int]:
        """The messages that are applications. One that was erased is not brought back."""
        batch = self._batch
        skipped = self._recorded.skipped
        errors = dict(batch.unreadable)
        for index in [i for i, each in enumerate(batch.applications) if each.applicants]:
            if index not in errors and (problem := batch.applications[index].problem()):
                errors[index] = problem
        if redriven := batch.origin.redriven:
            earlier = self._history.dead_letters(set(redriven.values()))
            errors |= {i: ERASED for i, key in redriven.items() if earlier.get(key) is ERASED}
        self._causes = {i: DeadLetterCause(e) for i, e in errors.items() if i not in skipped}
        indexes = range(len(self._keys))
        if not errors and not skipped:
            return list(indexes)
        return [index for index in indexes if index not in errors and index not in skipped]

    def _unless_refused_before(self, indexes: list[int]) -> list[int]:
        """A dead letter that is read again stays one, even if what is live now could score it.

        Its applicant may since have been erased, or have had an answer to a correction.
        """
        _, partitions, offsets, _ = self._batch.origin.arrivals()
        if not self._reached or partitions is None or offsets is None:
            return indexes
        again = {
            dead_letter_key(self._opening.secret, self._batch, index): index
            for index in indexes
            if offsets[index] < self._reached.get(partitions[index], 0)
        }
        for key, error in self._history.dead_letters(again).items():
            self._causes[again[key]] = DeadLetterCause(error)
        return [index for index in indexes if index not in self._causes]

    def _score(self, indexes: list[int]) -> list[Scored]:
        applications = self._batch.applications
        scored: list[Scored] = []
        for model, own in routing.by_model(applications, indexes).items():
            if model in self._opening.lineups:
                scored += routing.score(applications, own, self._opening.lineups[model])
            else:
                self._causes |= dict.fromkeys(own, DeadLetterCause(NOT_DEPLOYED))
        for each in scored:
            self._recorded.feature_names.append((each.version.id.model, each.names))
            for row, error in each.scores.errors.items():
                self._causes[each.indexes[row]] = DeadLetterCause(error, each.version.id.version)
        return scored

    def _first_of_each_key(self, scored: list[Scored]) -> list[Scored]:
        """Events repeat inside a batch too. The earliest that could be scored is the decision."""
        if not self._causes and len(set(self._keys)) == len(self._keys):
            return scored
        indexes = [i for each in scored for i in each.indexes if i not in self._causes]
        indexes.sort(reverse=True)
        first = set(dict(zip(pick(self._keys, indexes), indexes, strict=True)).values())
        kept = [
            each
            if first.issuperset(each.indexes)
            else each.take([row for row, index in enumerate(each.indexes) if index in first])
            for each in scored
        ]
        return [each for each in kept if each.indexes]

    def _answer_repeats(
        self, readable: list[int], stored: Mapping[bytes, StoredDecision | None], new: list[Scored]
    ) -> None:
        applications = self._batch.applications
        decided_now = {self._keys[i]: (i, each.version) for each in new for i in each.indexes}
        from_log: dict[int, StoredDecision] = {}
        for index in readable:
            key = self._keys[index]
            if decision := stored.get(key):
                from_log[index] = decision
            elif key in stored:
                self._count_repeat(index, None)
            elif key in decided_now and decided_now[key][0] != index:
                first_index, version = decided_now[key]
                first, again = applications[first_index], applications[index]
                is_same = is_same_subject(
                    again, first.application_id, first.primary_applicant_id()
                ) and version.model.same_inputs(first.features, again.features)
                self._settle_repeat(
                    index, self._recorded.messages[first_index] if is_same else None
                )
        if from_log:
            repeats = [(applications[index], decision) for index, decision in from_log.items()]
            for index, message in zip(from_log, self._history.answers(repeats), strict=True):
                self._settle_repeat(index, message)

    def _settle_repeat(self, index: int, message: bytes | None) -> None:
        if message is None:
            self._causes.setdefault(index, DeadLetterCause(CONFLICT))
        else:
            self._count_repeat(index, message)

    def _count_repeat(self, index: int, message: bytes | None) -> None:
        self._causes.pop(index, None)
        self._recorded.messages[index] = message
        self._recorded.repeat_count += 1

    def _settle_dead_letters(self) -> None:
        """Each is stored once, and is published as it was stored."""
        keys = {
            index: dead_letter_key(self._opening.secret, self._batch, index, cause.error.code)
            for index, cause in sorted(self._causes.items())
            if cause.error is not ERASED
        }
        stored = self._history.dead_letters(keys.values())
        for index, key in keys.items():
            error = stored.get(key, self._causes[index].error)
            is_new = key not in stored and self._new_letters.setdefault(key, index) == index
            if error is not ERASED:
                self._recorded.dead_letters.append(DeadLetter(index, error, is_new))

    def _count(self, scored: list[Scored], new: list[Scored], time: int) -> None:
        """Only what this batch really inserts is counted, so nothing is counted twice."""
        inserted: set[int] | None = None
        if new is not scored:
            inserted = set(self._new_letters.values()).union(*(each.indexes for each in new))
        for each in scored:
            scores = each.scores
            if inserted is not None and not inserted.issuperset(each.indexes):
                scores = scores.take([index in inserted for index in each.indexes])
            if len(scores):
                tally = each.version.model.tally(scores)
                self._recorded.tallies.append(
                    BatchTally(
                        self._opening.seal_id, *each.version.id, from_microseconds(time), tally
                    )
                )

    def _summary(self) -> dict[str, object]:
        """It accounts for every message that did not become a row."""
        counts = {
            "read": len(self._keys),
            "repeats": self._recorded.repeat_count,
            "repeated_dead_letters": len(self._causes) - len(self._new_letters),
            "skipped": len(self._recorded.skipped),
        }
        return {name: count for name, count in counts.items() if count}


class _RowWriter:
    """Encodes what a batch stores. Times are in microseconds since 2000."""

    def __init__(
        self,
        batch: Batch,
        opening: Opening,
        history: NoHistory,
        keys: list[bytes],
        new: list[Scored],
    ) -> None:
        self._batch = batch
        self._opening = opening
        self._history = history
        self._keys = keys
        self._new = new
        self._indexes = (
            new[0].indexes if len(new) == 1 else sorted(i for s in new for i in s.indexes)
        )
        self._delays = self._delays_of_later_events()
        self._overrides = history.earlier_overrides(batch.applications, self._indexes)
        self._rows: list[bytes] = []
        self._referrals: list[int] = []
        self._layouts: set[InputLayout] = set()
        self.seal_time = opening.time + max(self._delays.values(), default=0)
        """The time of the batch's latest row."""

    def _delays_of_later_events(self) -> dict[int, int]:
        """Of two decisions on one application the latest stands, so their times must differ."""
        applications = self._batch.applications
        ids = [applications[index].application_id for index in self._indexes]
        if len(set(ids)) == len(ids):
            return {}
        earlier: Counter[tuple[str, str]] = Counter()
        delays = {}
        for index, id in zip(self._indexes, ids, strict=True):
            subject = id, applications[index].model
            if earlier[subject]:
                delays[index] = earlier[subject]
            earlier[subject] += 1
        return delays

    def _time(self, index: int) -> int:
        return self._opening.time + self._delays.get(index, 0)

    def _times(self, indexes: Sequence[int]) -> Values:
        return list(map(self._time, indexes)) if self._delays else Same(self._opening.time)

    def add_decisions(self, messages: list[bytes | None]) -> list[NewDecisions]:
        """Encode the new decisions' rows, and put their messages in their places."""
        added = []
        for scored in self._new:
            keys = pick(self._keys, scored.indexes)
            added.append(NewDecisions(scored, keys, self._times(scored.indexes)))
            self._add_rows(added[-1])
            self._put_messages(scored, messages)
        for index, earlier in self._overrides.items():
            messages[index] = after_override(messages[index] or b"", earlier)
            if earlier.inputs_changed:
                self._referrals.append(index)
        return added

    def _add_rows(self, new: NewDecisions) -> None:
        scored = new.scored
        opening = self._opening
        inputs = encode_inputs(
            scored.lineup, scored.features, scored.names, compact=opening.on_postgresql
        )
        if inputs.layout:
            self._layouts.add(inputs.layout)
        columns: dict[str, Values] = {
            "key": new.keys,
            "seal": Same(opening.seal_id),
            "decided_at": new.times,
            "model": Same(scored.version.id.model),
            "version": Same(scored.version.id.version),
            **arrival_columns(self._batch.origin.arrivals(), scored.indexes, opening.time),
            **to_columns(scored.version.model, scored.scores),
        }
        if self._overrides:
            earlier: list[EarlierOverride | None] = list(map(self._overrides.get, scored.indexes))
            columns["override"] = [each.override.key.bytes if each else None for each in earlier]
            columns["inputs_changed"] = [each.inputs_changed if each else None for each in earlier]
        applications = pick(self._batch.applications, scored.indexes)
        self._rows += decision_rows(applications, inputs, columns)
        referred = pick(scored.indexes, (scored.scores.outcome == REFER).nonzero()[0].tolist())
        self._referrals += [index for index in referred if index not in self._overrides]

    def _put_messages(self, scored: Scored, messages: list[bytes | None]) -> None:
        if self._delays:
            moments = map(from_microseconds, map(self._time, scored.indexes))
            times = list(map(time_json, moments))
        else:
            times = [time_json(from_microseconds(self._opening.time))] * len(scored.indexes)
        applications = pick(self._batch.applications, scored.indexes)
        own = decision_messages(scored.version, applications, scored.scores, times)
        if len(own) == len(messages):
            messages[:] = own
            return
        for index, message in zip(scored.indexes, own, strict=True):
            messages[index] = message

    def dead_letter_rows(
        self, indexes_by_key: Mapping[bytes, int], causes: Mapping[int, DeadLetterCause]
    ) -> tuple[Rows, Rows]:
        """The rows of the dead letters, and of the joint applicants of all new records."""
        applications = self._batch.applications
        seal_id = self._opening.seal_id
        joint = [
            (self._keys[index], self._time(index), applications[index])
            for index in self._indexes
            if applications[index].applicants
        ]
        joint += [(key, self.seal_time, applications[i]) for key, i in indexes_by_key.items()]
        letters = dead_letter_rows(self._batch, indexes_by_key, causes, seal_id, self.seal_time)
        return letters, joint_applicant_rows(joint, seal_id)

    def finish(
        self, other_records: tuple[Rows, Rows], recorded: Recorded, summary: dict[str, object]
    ) -> BatchWrite:
        opening = self._opening
        origin = self._batch.origin
        recorded.met_overrides = bool(self._overrides)
        records = [all_decision_rows(self._rows), *other_records]
        if self._delays:
            summary["spread"] = self.seal_time - opening.time
        sealed_at = from_microseconds(self.seal_time)
        facts = summary | origin.summary()
        seal = make_seal(opening.seal_id, origin.chain, opening.head, sealed_at, records, facts)
        inserts = [seal.as_rows(), tally_rows(recorded.tallies)]
        keys = pick(self._keys, self._indexes)
        if opening.on_postgresql and keys:
            stored = self._history.keys_as_stored(keys)
            inserts.append(key_rows(stored, opening.seal_id, self._times(self._indexes)))
        inserts += records
        if self._referrals:
            inserts.append(self._referral_rows())
        if origin.uses_outbox and keys:
            entries = [
                OutboxEntry(self._batch.applications[i].application_id, recorded.messages[i] or b"")
                for i in self._indexes
            ]
            inserts.append(outbox_rows(keys, entries, opening.time))
        return BatchWrite([rows for rows in inserts if rows.encoded], self._layouts, seal)

    def _referral_rows(self) -> Rows:
        indexes = sorted(self._referrals)
        applications = pick(self._batch.applications, indexes)
        columns: dict[str, Values] = {
            "decided_at": self._times(indexes),
            "seal": Same(self._opening.seal_id),
            "position": np.array(indexes),
            "key": pick(self._keys, indexes),
            "application_id": [each.application_id for each in applications],
            "model": [each.model for each in applications],
        }
        queue_format = row_format(referral_queue)
        return Rows(queue_format, queue_format.encode(len(indexes), columns))
