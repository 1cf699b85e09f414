"""From a batch's scores to the rows that are stored and the messages that are published."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scorestream.scoring.results import REFER
from scorestream_registry.audit.batch import Application, Batch, pick
from scorestream_registry.audit.dead_letters import (
    DeadLetterCause,
    dead_letter_rows,
)
from scorestream_registry.audit.history import NoHistory
from scorestream_registry.audit.messages import after_override, decision_messages, time_json
from scorestream_registry.audit.outbox import OutboxEntry, outbox_rows
from scorestream_registry.audit.routing import Scored
from scorestream_registry.audit.rows.inputs import InputLayout, encode_inputs
from scorestream_registry.audit.rows.keys import key_rows
from scorestream_registry.audit.rows.writing import (
    all_decision_rows,
    arrival_columns,
    decision_rows,
    joint_applicant_rows,
)
from scorestream_registry.audit.score_columns import to_columns
from scorestream_registry.audit.tallies import BatchTally, tally_rows
from scorestream_registry.audit.underwriting import EarlierOverride
from scorestream_registry.database.bulk import EncodedRows
from scorestream_registry.database.copy_format import (
    Same,
    Values,
    from_microseconds,
    key_column,
    row_format,
)
from scorestream_registry.database.schema.audit import decisions, referral_queue
from scorestream_registry.models.catalog import LiveVersions
from scorestream_registry.seals.sealing import ChainHead, Seal, leaves, leaves_by_table, make_seal

# Few enough for what is made on the way to stay in the processor's cache.
_BLOCK_SIZE = 625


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


class BatchWrite(NamedTuple):
    """What must be stored, in one transaction and in this order, before anything is published."""

    inserts: list[EncodedRows]
    layouts: set[InputLayout]
    seal: Seal


class BatchEncoder:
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
        self._leaves: list[bytes] = []
        self._dead_letters: list[EncodedRows] = []
        self._joint: list[tuple[bytes, int, Application]] = []
        self._referrals: list[int] = []
        self._layouts: set[InputLayout] = set()
        self.messages: list[bytes | None] = [None] * len(keys)
        """The new decisions as JSON, each at its index in the batch."""
        self.seal_time = opening.time + max(self._delays.values(), default=0)
        """The time of the batch's latest row."""

    def _delays_of_later_events(self) -> dict[int, int]:
        """Of two decisions on one application the latest stands, so their times must differ."""
        applications = self._batch.applications
        ids = pick(self._batch.application_ids, self._indexes)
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

    @property
    def met_overrides(self) -> bool:
        return bool(self._overrides)

    def add_decisions(self) -> list[NewDecisions]:
        """Encode the new decisions' rows, and put their messages in their places."""
        added = []
        for scored in self._new:
            added.append(self._new_decisions(scored))
            for block in scored.blocks(_BLOCK_SIZE):
                self._add_rows(self._new_decisions(block))
                self._put_messages(block)
        for index, earlier in self._overrides.items():
            self.messages[index] = after_override(self.messages[index] or b"", earlier)
            if earlier.inputs_changed:
                self._referrals.append(index)
        return added

    def _new_decisions(self, scored: Scored) -> NewDecisions:
        return NewDecisions(scored, pick(self._keys, scored.indexes), self._times(scored.indexes))

    def _add_rows(self, new: NewDecisions) -> None:
        scored = new.scored
        opening = self._opening
        inputs = encode_inputs(scored, compact=opening.on_postgresql)
        if inputs.layout:
            self._layouts.add(inputs.layout)
        columns: dict[str, Values] = {
            "key": key_column(new.keys),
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
        rows = decision_rows(applications, inputs, columns)
        self._rows += rows
        self._leaves += leaves(rows)
        if any([each.applicants for each in applications]):  # noqa: C419
            self._joint += zip(new.keys, map(self._time, scored.indexes), applications, strict=True)
        referred = pick(scored.indexes, (scored.scores.outcome == REFER).nonzero()[0].tolist())
        self._referrals += [index for index in referred if index not in self._overrides]

    def _put_messages(self, scored: Scored) -> None:
        if self._delays:
            moments = map(from_microseconds, map(self._time, scored.indexes))
            times = list(map(time_json, moments))
        else:
            times = [time_json(from_microseconds(self._opening.time))] * len(scored.indexes)
        applications = pick(self._batch.applications, scored.indexes)
        own = decision_messages(scored.version, applications, scored.scores, times)
        if isinstance(scored.indexes, range):
            self.messages[scored.indexes.start : scored.indexes.stop] = own
            return
        for index, message in zip(scored.indexes, own, strict=True):
            self.messages[index] = message

    def add_dead_letters(
        self, indexes_by_key: Mapping[bytes, int], causes: Mapping[int, DeadLetterCause]
    ) -> None:
        if not indexes_by_key:
            return
        seal_id = self._opening.seal_id
        rows = dead_letter_rows(self._batch, indexes_by_key, causes, seal_id, self.seal_time)
        self._dead_letters.append(rows)
        applications = self._batch.applications
        self._joint += [(key, self.seal_time, applications[i]) for key, i in indexes_by_key.items()]

    def finish(self, tallies: Sequence[BatchTally], summary: dict[str, object]) -> BatchWrite:
        """Seal the records, and put beside them the rows that no seal covers."""
        opening = self._opening
        origin = self._batch.origin
        other_records = list(self._dead_letters)
        if self._joint:
            other_records.append(joint_applicant_rows(self._joint, opening.seal_id))
        facts = summary | origin.summary()
        if self._delays:
            facts["spread"] = self.seal_time - opening.time
        sealed_at = from_microseconds(self.seal_time)
        covered = {decisions.name: self._leaves} | leaves_by_table(other_records)
        seal = make_seal(opening.seal_id, origin.chain, opening.head, sealed_at, covered, facts)
        # The short rows come first: a few of them share one round trip, where a COPY needs its own.
        inserts = [seal.as_rows(), tally_rows(tallies)]
        if self._referrals:
            inserts.append(self._referral_rows())
        keys = pick(self._keys, self._indexes)
        if opening.on_postgresql and keys:
            stored = self._history.keys_as_stored(keys)
            inserts.append(key_rows(stored, opening.seal_id, self._times(self._indexes)))
        if origin.uses_outbox and keys:
            entries = [
                OutboxEntry(self._batch.applications[i].application_id, self.messages[i] or b"")
                for i in self._indexes
            ]
            inserts.append(outbox_rows(keys, entries, opening.time))
        inserts += [all_decision_rows(self._rows), *other_records]
        return BatchWrite([rows for rows in inserts if rows.encoded], self._layouts, seal)

    def _referral_rows(self) -> EncodedRows:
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
        return EncodedRows(queue_format, queue_format.encode(len(indexes), columns))
