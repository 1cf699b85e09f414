"""Deciding batches of applications, whatever they came from.

The worker, the HTTP API and `audit redecide` all go through `Decider.decide`.
"""

import os
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from itertools import islice
from typing import NamedTuple

from sqlalchemy import Engine

from scorestream.errors import Outage, ScorestreamError
from scorestream_registry.audit import outbox
from scorestream_registry.audit.batch import MAX_ID_CHARACTERS, Batch, UnreadBatch
from scorestream_registry.audit.history import StoredHistory
from scorestream_registry.audit.positions import Positions, Progress, record_positions
from scorestream_registry.audit.recording import Recorded
from scorestream_registry.audit.rows import event_key, key_secret
from scorestream_registry.audit.rows.partitions import PartitionKeeper
from scorestream_registry.audit.shadows import shadow_rows
from scorestream_registry.audit.store import Store, live_models
from scorestream_registry.audit.tally_totals import roll_neglected_tallies
from scorestream_registry.database.bulk import insert_rows
from scorestream_registry.database.connection import reading, writing
from scorestream_registry.database.errors import AlreadyStored, DatabaseUnavailable
from scorestream_registry.database.session import blockers, end_frozen_workers, now, wait_briefly
from scorestream_registry.models.catalog import Catalog, VersionNotReady
from scorestream_registry.models.feature_names import note_feature_names
from scorestream_registry.models.heartbeats import SERVERS_GROUP, InUse, forget_worker, note_worker
from scorestream_registry.models.versions import VersionId

OnProblem = Callable[[str, Exception | None, VersionId | None], object]
"""Is told of what went wrong without stopping decisions: a name, and the error or version."""

_ATTEMPTS = 5
# Looking keys up costs a tenth of a large batch, and running into one costs the whole batch again.
_MOST_BATCHES_WITH_LOOKUP = 100
_MAX_FEATURE_NAMES = 5000
# Noting the same names again is the dearest part of a heartbeat, and they are kept for a day.
_SAME_NAMES_SECONDS = 60


class ProcessReport(NamedTuple):
    """What a process is doing, and by model the feature names that it has lately been sent."""

    group: str
    partitions: list[int]
    in_use: list[InUse]
    feature_names: Mapping[str, set[str]]

    def has_news_since(self, earlier: "ProcessReport") -> bool:
        """Whether it says anything that `status` or `deploy` would not know from the other."""
        return (self.partitions, self.in_use) != (earlier.partitions, earlier.in_use) or any(
            names - earlier.feature_names.get(model, set())
            for model, names in self.feature_names.items()
        )


class Decider:
    """Makes one decision for each model and event_id, and records it before anyone hears of it.

    It is for one thread, and takes over the engine, whose login needs the worker role.
    """

    def __init__(self, engine: Engine, on_problem: OnProblem = lambda *_: None) -> None:
        self._engine = engine
        self._on_problem = on_problem
        self._name = f"{socket.gethostname()}/{os.getpid()}"
        self._catalog = Catalog(lambda id: on_problem("shadow_not_loaded", None, id))
        self._store = Store(engine, self._catalog, self._report_blocker)
        self._partitions = PartitionKeeper(
            engine, lambda error: on_problem("partitions_not_tended", error, None)
        )
        self._batches_with_lookup = 0
        self._last_blocker: str | None = None
        self._refused: set[VersionId] = set()
        self._feature_names: dict[str, set[str]] = defaultdict(set)
        self._noted_names: Mapping[str, set[str]] = {}
        self._names_due = 0.0

    def decide(self, batch: Batch | UnreadBatch) -> Recorded:
        """Decide a batch, and return once its rows, seal and position are on disk.

        After an Outage the batch may or may not be recorded. Deciding it again is always safe.
        """
        try:
            recorded = self._record(batch)
        except VersionNotReady:
            models = {each.model for each in batch.whole().applications}
            self._catalog.refresh(self._engine, models)
            recorded = self._record(batch)
        except DatabaseUnavailable as error:
            if "lock timeout" in str(error):
                with reading(self._engine) as connection:
                    self._report_blocker("; ".join(blockers(connection)) or "an unknown session")
            raise
        for model, names in recorded.feature_names.items():
            known = self._feature_names[model]
            short = (name for name in names - known if len(name) <= MAX_ID_CHARACTERS)
            known.update(islice(short, _MAX_FEATURE_NAMES - len(known)))
        return recorded

    def _record(self, batch: Batch | UnreadBatch) -> Recorded:
        was_tried = not self._batches_with_lookup
        if not was_tried:
            self._batches_with_lookup -= 1
        elif recorded := self._store.record_if_ordinary(batch):
            return recorded
        for _ in range(_ATTEMPTS):
            with suppress(AlreadyStored):
                recorded = self._store.record(batch)
                keeps_failing = was_tried and self._store.refusals_in_a_row > 1
                if keeps_failing or self._was_unusual(recorded):
                    self._batches_with_lookup = min(len(batch) // 10, _MOST_BATCHES_WITH_LOOKUP)
                return recorded
        raise Outage("another worker is recording the same events")

    def _was_unusual(self, recorded: Recorded) -> bool:
        """Whether a batch had what the next ones may well have too."""
        return bool(recorded.repeat_count or recorded.met_overrides or self._store.is_reading_again)

    def record_shadows(self, recorded: Recorded) -> None:
        """Call this once the decisions are out. A shadow that fails is only reported."""
        by_shadow = defaultdict(list)
        for decided in recorded.for_shadows:
            by_shadow[decided.scored.lineup.shadow].append(decided)
        for shadow, parts in by_shadow.items():
            assert shadow
            try:
                rows = shadow_rows(shadow, parts)
                with writing(self._engine) as connection:
                    wait_briefly(connection)
                    insert_rows(connection, rows)
            except Exception as error:
                self._on_problem("shadow_failed", error, shadow.id)

    def record_progress(self, progress: Progress) -> None:
        """Record offsets that hold no message."""
        with writing(self._engine) as connection:
            Positions(connection, progress.stream).check_no_gap(progress.starts)
            record_positions(connection, progress.stream, progress.next_offsets)

    def find(self, model: str, event_id: str) -> bytes | None:
        """The decision as it was published, or None if there is none or it was erased."""
        with reading(self._engine) as connection:
            key = event_key(key_secret(connection), model, event_id)
            history = StoredHistory(connection, self._catalog)
            stored = history.decided([key]).get(key)
            return history.messages([stored])[stored.key] if stored else None

    def claim_outbox(self, limit: int) -> AbstractContextManager[outbox.Claim]:
        """What was decided outside the stream, for the caller to publish: see `outbox.claimed`."""
        return outbox.claimed(self._engine, self._catalog, limit)

    def refresh(self, progress: Progress | None = None) -> ProcessReport:
        """Load what is live and check the positions. Call it about each second."""
        with reading(self._engine) as connection:
            if progress:
                Positions(connection, progress.stream).check_no_gap(progress.starts)
            live = live_models(connection, self._catalog, now(connection))
        self._report_refusals(live.refusals())
        in_use = [
            InUse(model, role, version.id.version)
            for model, lineup in sorted(live.ready().items())
            for role, version in lineup.roles.items()
        ]
        group = progress.stream.consumer_group if progress else SERVERS_GROUP
        partitions = sorted(progress.starts) if progress else []
        return ProcessReport(group, partitions, in_use, self._feature_names)

    def forget_feature_names(self) -> None:
        """Start a new collection of the features' names. Call it between `refresh` and `tend`.

        The report holds the old one, which `decide` must not change while `tend` reads it.
        """
        self._feature_names = defaultdict(set)

    def tend(self, report: ProcessReport) -> None:
        """Tell `status` and `deploy` what this process sees, and do the database's upkeep.

        Unlike the other methods, it may run on another thread while batches are decided.
        """
        with reading(self._engine) as connection:
            if end_frozen_workers(connection):
                self._on_problem("ended_frozen_sessions", None, None)
        names = report.feature_names
        are_news = names != self._noted_names or time.monotonic() >= self._names_due
        with writing(self._engine) as connection:
            note_worker(connection, self._name, report.group, report.partitions, report.in_use)
            if are_news:
                note_feature_names(connection, names)
        if are_news:
            self._noted_names = names
            self._names_due = time.monotonic() + _SAME_NAMES_SECONDS
        self._partitions.tend()
        roll_neglected_tallies(self._engine)

    def reset_after_outage(self) -> None:
        """After an outage the database may be a restored one, with other content."""
        self._catalog.forget()
        self._store.forget()
        self._names_due = 0.0
        self._engine.dispose()

    def close(self) -> None:
        self._partitions.close()
        self._store.disconnect()
        # Whatever stopped the process, such as a missing role, would only be raised again here.
        with suppress(ScorestreamError), writing(self._engine) as connection:
            forget_worker(connection, self._name)
            note_feature_names(connection, self._feature_names)
        self._engine.dispose()

    def _report_refusals(self, refusals: Mapping[VersionId, ScorestreamError]) -> None:
        for version in refusals.keys() - self._refused:
            self._on_problem("version_refused", refusals[version], version)
        self._refused = set(refusals)

    def _report_blocker(self, blocker: str) -> None:
        if blocker != self._last_blocker:
            self._last_blocker = blocker
            cause = f"an unfinished transaction has held up scoring: {blocker}"
            self._on_problem("scoring_held_up", ScorestreamError(cause), None)
