"""Deciding a batch: what becomes of each of its messages.

Each message ends as a new decision, a repeat of a stored one, or a dead letter. Nothing is
committed here, so a batch can simply be decided again if its rows are refused.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from scorestream.scoring import Scores
from scorestream_registry.audit import routing
from scorestream_registry.audit.batch import Batch, UnreadBatch, pick
from scorestream_registry.audit.batch_write import BatchRows, BatchWrite, Opening
from scorestream_registry.audit.dead_letters import (
    CONFLICT,
    ERASED,
    DeadLetter,
    DeadLetterCause,
    dead_letter_key,
)
from scorestream_registry.audit.encoding import NewDecisions, PartEncoder
from scorestream_registry.audit.history import NoHistory, names_nobody_new
from scorestream_registry.audit.messages import dead_letter_message
from scorestream_registry.audit.origins import RedecideOrigin
from scorestream_registry.audit.routing import NOT_DEPLOYED, NOT_REGISTERED, Scored
from scorestream_registry.audit.rows import StoredDecision, event_keys
from scorestream_registry.audit.tallies import BatchTally
from scorestream_registry.database.copy_format import from_microseconds
from scorestream_registry.models.catalog import Version


@dataclass
class Recorded:
    """What became of a batch. A first delivery and a redelivery give the same messages."""

    messages: list[bytes | None] = field(default_factory=list)
    """For each message of the batch its decision, as JSON, if it has one that is not erased."""
    application_ids: list[str] = field(default_factory=list)
    """For each message. It is blank where none could be read."""
    dead_letters: list[DeadLetter] = field(default_factory=list)
    """Those that are not erased."""
    repeat_count: int = 0
    """Includes repeats of erased decisions, which get no answer."""
    met_overrides: bool = False
    """Whether an underwriter had already decided any of its applications."""
    for_shadows: list[NewDecisions] = field(default_factory=list)
    """The new decisions of the models that have a shadow."""
    tallies: list[BatchTally] = field(default_factory=list)
    """For each version, the new decisions and dead letters."""
    feature_names: dict[str, set[str]] = field(default_factory=dict)
    """By model, the names that were sent."""


def decide_batch(
    batch: Batch | UnreadBatch, opening: Opening, history: NoHistory, reached: Mapping[int, int]
) -> tuple[BatchWrite, Recorded]:
    """One attempt at a batch.

    `reached` has, by partition, the offset below which messages are being read again.
    """
    recording = Recording(batch, opening, history, reached)
    # A redriven message is judged beside all that come before it.
    for part in [batch.whole()] if batch.origin.redriven else batch.parts(history.part_size):
        recording.add(part)
        # Looking after every part would take time by the square of their number.
        if recording.parts.bit_count() == 1 and recording.has_a_key_twice():
            break
    # An event that is new in two parts is known for a repeat only if they are read together.
    if recording.has_a_key_twice():
        history.start_over()
        recording = Recording(batch, opening, history, reached)
        recording.add(batch.whole())
    return recording.seal(), recording.recorded


class Recording:
    """What the parts of a batch come to."""

    def __init__(
        self,
        batch: Batch | UnreadBatch,
        opening: Opening,
        history: NoHistory,
        reached: Mapping[int, int],
    ) -> None:
        self._origin = batch.origin
        self._history = history
        self._reached = reached
        self.rows = BatchRows(opening, is_long=len(batch) > history.part_size)
        self.recorded = Recorded()
        self.inserted_scores: dict[Version, list[Scores]] = defaultdict(list)
        self.repeated_dead_letters = 0
        self.skipped = 0
        self.parts = 0

    def add(self, part: Batch) -> None:
        """Decide the messages that come next."""
        self.parts += 1
        _Part(part, self, self._history, self._reached).decide()

    def has_a_key_twice(self) -> bool:
        """Whether a decision may share its short key with a record of another part."""
        return self.parts > 1 and self.rows.keys.share_a_short_key(self.rows.refused_events)

    def seal(self) -> BatchWrite:
        """The seal's summary accounts for every message that did not become a row."""
        sealed_at = from_microseconds(self.rows.latest_time)
        for version, parts in self.inserted_scores.items():
            tally = version.model.tally(Scores.concatenate(parts))
            self.recorded.tallies.append(
                BatchTally(
                    self.rows.opening.seal_id, *version.id, sealed_at, tally, self.rows.spread
                )
            )
        counts = {
            "read": len(self.recorded.messages),
            "repeats": self.recorded.repeat_count,
            "repeated_dead_letters": self.repeated_dead_letters,
            "skipped": self.skipped,
        }
        summary = {name: count for name, count in counts.items() if count}
        return self.rows.seal(self._origin, self.recorded.tallies, summary)


class _Part:
    """Decides some consecutive messages, and adds them to the recording of their batch."""

    def __init__(
        self, part: Batch, recording: Recording, history: NoHistory, reached: Mapping[int, int]
    ) -> None:
        self._batch = part
        self._recording = recording
        self._recorded = recording.recorded
        self._opening = recording.rows.opening
        self._history = history
        self._reached = reached
        self._keys = event_keys(self._opening.secret, part.applications)
        self._causes: dict[int, DeadLetterCause] = {}
        self._new_letters: dict[bytes, int] = {}
        self._answers: dict[int, bytes] = {}
        """For the repeats of stored decisions, what was published."""
        self._firsts: dict[int, int] = {}
        """For the repeats of this part's own decisions, the index of the one that was decided."""

    def decide(self) -> None:
        readable = self._readable()
        stored = self._history.decided(self._keys)
        self._causes |= {
            index: DeadLetterCause(ERASED)
            for index in self._causes
            if self._keys[index] in stored and stored[self._keys[index]] is None
        }
        undecided = [i for i in readable if self._keys[i] not in stored] if stored else readable
        scored = self._score(self._unless_stale(self._unless_refused_before(undecided)))
        new = self._first_of_each_key(scored)
        if sum(len(each.indexes) for each in new) < len(readable):
            self._answer_repeats(readable, stored, new)
        if self._causes:
            self._keep_erased_applicants_out(stored)
            self._settle_dead_letters()
        # Those who are decided again were chosen by their outcomes, and would look like drift.
        if not isinstance(self._batch.origin, RedecideOrigin):
            self._count(scored, new)
        self._encode(new)

    def _encode(self, new: list[Scored]) -> None:
        letters = {index: self._causes[index] for index in self._new_letters.values()}
        rows = self._recording.rows
        encoder = PartEncoder(self._batch, rows, self._history, self._keys, new, letters)
        added = encoder.add_decisions()
        encoder.add_dead_letters(self._new_letters)
        messages = encoder.messages
        for index, answer in self._answers.items():
            messages[index] = answer
        for index, first in self._firsts.items():
            messages[index] = messages[first]
        recorded = self._recorded
        recorded.messages += messages
        recorded.application_ids += self._batch.application_ids
        recorded.met_overrides |= encoder.met_overrides
        recorded.for_shadows += [each for each in added if each.scored.lineup.shadow]

    def _readable(self) -> Sequence[int]:
        """The messages that are applications. One that was erased is not brought back."""
        batch = self._batch
        skipped = batch.skipped
        if isinstance(batch.origin, RedecideOrigin) and batch.origin.replaces:
            skipped |= self._history.superseded(batch.applications, batch.origin.replaces)
        self._recording.skipped += len(skipped)
        errors = dict(batch.unreadable)
        if batch.has_applicant_lists:
            for index, application in enumerate(batch.applications):
                if index not in errors and (problem := application.problem()):
                    errors[index] = problem
        if redriven := batch.origin.redriven:
            earlier = self._history.dead_letters(set(redriven.values()))
            errors |= {i: ERASED for i, key in redriven.items() if earlier.get(key) is ERASED}
        self._causes = {i: DeadLetterCause(e) for i, e in errors.items() if i not in skipped}
        indexes = range(len(self._keys))
        if not errors and not skipped:
            return indexes
        return [index for index in indexes if index not in errors and index not in skipped]

    def _unless_refused_before(self, indexes: Sequence[int]) -> Sequence[int]:
        """A dead letter that is read again stays one, even if what is live now could score it.

        Its applicant may since have been erased, or have had an answer to a correction.
        """
        _, partitions, offsets, *_ = self._batch.origin.arrivals()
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

    def _unless_stale(self, indexes: Sequence[int]) -> Sequence[int]:
        """A redriven message is skipped if its correction came while it was on its way."""
        if not (keys := self._batch.origin.redriven):
            return indexes
        stale = self._history.overtaken({i: self._batch.applications[i] for i in indexes}, keys)
        self._recording.skipped += len(stale)
        return [index for index in indexes if index not in stale]

    def _score(self, indexes: Sequence[int]) -> list[Scored]:
        applications = self._batch.applications
        lineups = self._opening.lineups
        scored: list[Scored] = []
        for model, own in routing.by_model(applications, indexes).items():
            if model in lineups:
                scored += routing.score(applications, own, lineups[model])
            else:
                error = NOT_DEPLOYED if model in lineups.registered else NOT_REGISTERED
                self._causes |= dict.fromkeys(own, DeadLetterCause(error))
        for each in scored:
            self._recorded.feature_names.setdefault(each.version.id.model, set()).update(each.names)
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
        self,
        readable: Sequence[int],
        stored: Mapping[bytes, StoredDecision | None],
        new: list[Scored],
    ) -> None:
        applications = self._batch.applications
        decided_now = {self._keys[i]: (i, each.version) for each in new for i in each.indexes}
        from_log: dict[int, StoredDecision] = {}
        for index in readable:
            key = self._keys[index]
            if decision := stored.get(key):
                from_log[index] = decision
            elif key in stored:
                self._count_repeat(index)
            elif key in decided_now and decided_now[key][0] != index:
                first_index, version = decided_now[key]
                first = applications[first_index]
                again = applications[index]
                is_same = (
                    again.application_id == first.application_id
                    and names_nobody_new(again, first.applicant_ids())
                    and version.model.same_inputs(first.feature_dict(), again.feature_dict())
                )
                if is_same:
                    self._count_repeat(index)
                    self._firsts[index] = first_index
                elif index > first_index:
                    self._causes[index] = DeadLetterCause(CONFLICT)
        if from_log:
            repeats = [(applications[index], decision) for index, decision in from_log.items()]
            for index, message in zip(from_log, self._history.answers(repeats), strict=True):
                if message is None:
                    self._causes[index] = DeadLetterCause(CONFLICT)
                else:
                    self._count_repeat(index)
                    self._answers[index] = message

    def _count_repeat(self, index: int) -> None:
        self._causes.pop(index, None)
        self._recorded.repeat_count += 1

    def _keep_erased_applicants_out(self, stored: Mapping[bytes, StoredDecision | None]) -> None:
        """A failed repeat of an event is not stored if it may name what was erased."""
        repeated = {i: decision for i in self._causes if (decision := stored.get(self._keys[i]))}
        left = self._history.left_after_erasure(repeated.values())
        for index, decision in repeated.items():
            again = self._batch.applications[index]
            if decision.key in left and (
                index in self._batch.unreadable
                or again.application_id != decision.application_id
                or not left[decision.key].issuperset(again.applicant_ids())
            ):
                self._causes[index] = DeadLetterCause(ERASED)

    def _settle_dead_letters(self) -> None:
        """Each is stored once, and is published as it was stored."""
        erased = self._history.erased_copies(self._opening.secret, self._batch.origin, self._causes)
        self._causes |= dict.fromkeys(erased, DeadLetterCause(ERASED))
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
                message = dead_letter_message(self._batch, index, error)
                in_batch = len(self._recorded.messages) + index
                self._recorded.dead_letters.append(DeadLetter(in_batch, error, is_new, message))
        self._recording.repeated_dead_letters += len(self._causes) - len(self._new_letters)

    def _count(self, scored: list[Scored], new: list[Scored]) -> None:
        """Only what this batch really inserts is counted, so nothing is counted twice."""
        decided = None if new is scored else set[int]().union(*(each.indexes for each in new))
        # A conflicting event was scored, but is neither a decision nor the model's error.
        refused = {index for index in self._new_letters.values() if self._causes[index].version}
        for each in scored:
            scores = each.scores
            if decided is not None and not decided.issuperset(each.indexes):
                scores = scores.take([i in decided or i in refused for i in each.indexes])
            if len(scores):
                self._recording.inserted_scores[each.version].append(scores)
