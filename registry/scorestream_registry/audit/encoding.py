"""From the scores of a batch, or of a part of one, to its rows and its messages."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from scorestream.joining import Column
from scorestream.scoring.results import REFER
from scorestream_registry.audit.batch import Application, Batch, pick
from scorestream_registry.audit.batch_write import BatchRows
from scorestream_registry.audit.dead_letters import DeadLetterCause, dead_letter_rows
from scorestream_registry.audit.history import NoHistory
from scorestream_registry.audit.messages import after_override, decision_messages, time_json
from scorestream_registry.audit.routing import Scored
from scorestream_registry.audit.rows.inputs import encode_inputs
from scorestream_registry.audit.rows.writing import (
    arrival_columns,
    decision_rows,
    joint_applicant_rows,
)
from scorestream_registry.audit.score_columns import to_columns
from scorestream_registry.audit.underwriting import EarlierOverride
from scorestream_registry.database.copy_format import from_microseconds, row_format
from scorestream_registry.database.from_columns import from_columns
from scorestream_registry.database.schema.audit import referral_queue


class NewDecisions(NamedTuple):
    """The decisions that one version made in a part of a batch."""

    scored: Scored
    keys: list[bytes]
    times: int | list[int]


class PartEncoder:
    """Adds what a part stores to its batch's rows. Times are in microseconds since 2000."""

    def __init__(
        self,
        part: Batch,
        rows: BatchRows,
        history: NoHistory,
        keys: list[bytes],
        new: list[Scored],
        letters: Mapping[int, DeadLetterCause],
    ) -> None:
        """`letters` are the new dead letters, by index."""
        self._part = part
        self._rows = rows
        self._opening = rows.opening
        self._history = history
        self._keys = keys
        self._new = new
        self._letters = letters
        self._arrivals = part.origin.arrivals()
        if redriven := part.origin.redriven:
            self._arrivals = self._arrivals._replace(
                first_failures=history.first_failures(redriven)
            )
        self._indexes = (
            new[0].indexes if len(new) == 1 else sorted(i for s in new for i in s.indexes)
        )
        stored = sorted([*self._indexes, *letters]) if letters else self._indexes
        self._delays = self._delays_of_later_messages(stored)
        self._overrides = history.earlier_overrides(part.applications, new, letters)
        self._first_time = rows.latest_time + 1
        rows.latest_time = self._first_time + max(self._delays.values(), default=0)
        self.messages: list[bytes | None] = [None] * len(keys)
        """The new decisions as JSON, each at its index in the part."""

    def _delays_of_later_messages(self, indexes: Sequence[int]) -> dict[int, int]:
        """Times must tell the order of one application's decisions and dead letters.

        The latest decision stands, and answers only the dead letters that came before it.
        """
        ids = pick(self._part.application_ids, indexes)
        if self._letters and not all(ids):
            # A dead letter that names no application may turn out to belong to any.
            return {index: place for place, index in enumerate(indexes)}
        if len(set(ids)) == len(ids):
            return {}
        earlier: Counter[str] = Counter()
        delays = {}
        for index, id in zip(indexes, ids, strict=True):
            if earlier[id]:
                delays[index] = earlier[id]
            earlier[id] += 1
        return delays

    def _time(self, index: int) -> int:
        return self._first_time + self._delays.get(index, 0)

    def _times(self, indexes: Sequence[int]) -> int | list[int]:
        return list(map(self._time, indexes)) if self._delays else self._first_time

    @property
    def met_overrides(self) -> bool:
        return bool(self._overrides)

    def add_decisions(self) -> list[NewDecisions]:
        """Encode the new decisions' rows, and put their messages in their places."""
        added = [
            NewDecisions(scored, pick(self._keys, scored.indexes), self._times(scored.indexes))
            for scored in self._new
        ]
        if added:
            self._add_keys()
        for new in added:
            applications = pick(self._part.applications, new.scored.indexes)
            self._add_rows(new, applications)
            self._put_messages(new, applications)
        for index, earlier in self._overrides.items():
            self.messages[index] = after_override(self.messages[index] or b"", earlier.outlasting)
        if added:
            self._add_referrals()
        return added

    def add_dead_letters(self, indexes_by_key: Mapping[bytes, int]) -> None:
        if not indexes_by_key:
            return
        seal_id = self._opening.seal_id
        indexes = list(indexes_by_key.values())
        times = list(map(self._time, indexes))
        self._rows.add(
            dead_letter_rows(
                self._part, self._arrivals, indexes_by_key, self._letters, seal_id, times
            )
        )
        self._rows.refused_events += pick(self._keys, indexes)
        applications = pick(self._part.applications, indexes)
        records = list(zip(indexes_by_key, times, applications, strict=True))
        self._rows.add(joint_applicant_rows(records, seal_id))

    def _add_rows(self, new: NewDecisions, applications: list[Application]) -> None:
        scored = new.scored
        opening = self._opening
        inputs = encode_inputs(scored, compact=opening.on_postgresql)
        if inputs.layout:
            self._rows.layouts.add(inputs.layout)
        columns: dict[str, Column] = {
            "key": new.keys,
            "seal": opening.seal_id,
            "decided_at": new.times,
            "model": scored.version.id.model,
            "version": scored.version.id.version,
            **arrival_columns(self._arrivals, scored.indexes, opening.time),
            **to_columns(scored.version.model, scored.scores),
        }
        if self._overrides:
            earlier: list[EarlierOverride | None] = list(map(self._overrides.get, scored.indexes))
            columns["override"] = [each.key.bytes if each else None for each in earlier]
            columns["inputs_changed"] = [each.inputs_changed if each else None for each in earlier]
        self._rows.add(decision_rows(applications, inputs, columns))
        if self._part.has_applicant_lists:
            records = zip(new.keys, map(self._time, scored.indexes), applications, strict=True)
            self._rows.add(joint_applicant_rows(list(records), opening.seal_id))

    def _put_messages(self, new: NewDecisions, applications: list[Application]) -> None:
        scored = new.scored
        if isinstance(new.times, int):
            times: Column = time_json(from_microseconds(new.times))
        else:
            texts = {time: time_json(from_microseconds(time)) for time in set(new.times)}
            times = [texts[time] for time in new.times]
        own = decision_messages(scored.version, applications, scored.scores, times)
        if isinstance(scored.indexes, range):
            self.messages[scored.indexes.start : scored.indexes.stop] = own
            return
        for index, message in zip(scored.indexes, own, strict=True):
            self.messages[index] = message

    def _add_keys(self) -> None:
        keys = pick(self._keys, self._indexes)
        self._rows.add_keys(self._history.keys_as_stored(keys), self._times(self._indexes))
        if self._part.origin.uses_outbox:
            self._rows.outbox_keys += keys

    def _add_referrals(self) -> None:
        indexes = [index for index, earlier in self._overrides.items() if earlier.inputs_changed]
        for scored in self._new:
            referred = pick(scored.indexes, (scored.scores.outcome == REFER).nonzero()[0].tolist())
            indexes += [index for index in referred if index not in self._overrides]
        if not indexes:
            return
        indexes.sort()
        columns: dict[str, Column] = {
            "decided_at": self._times(indexes),
            "seal": self._opening.seal_id,
            "position": indexes,
            "key": pick(self._keys, indexes),
            "application_id": pick(self._part.application_ids, indexes),
            "model": [each.model for each in pick(self._part.applications, indexes)],
        }
        self._rows.add(from_columns(row_format(referral_queue), len(indexes), columns))
