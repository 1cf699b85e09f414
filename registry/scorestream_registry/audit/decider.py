"""Deciding batches of applications, whatever they came from."""

import os
import socket
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

from sqlalchemy import Engine

from scorestream.errors import Outage
from scorestream.scoring import OUTCOMES
from scorestream_registry.audit.batch import MAX_ID_CHARACTERS, Batch
from scorestream_registry.audit.messages import decision_messages
from scorestream_registry.audit.positions import Positions, Progress, record_positions
from scorestream_registry.audit.recording import Recorded, Recording, live_lineups
from scorestream_registry.audit.rows import key_secret
from scorestream_registry.audit.shadows import record_shadow
from scorestream_registry.database.connection import reading, writing
from scorestream_registry.database.errors import AlreadyStored, DatabaseUnavailable
from scorestream_registry.database.session import end_frozen_workers, now
from scorestream_registry.models.catalog import Catalog
from scorestream_registry.models.feature_names import note_feature_names
from scorestream_registry.models.heartbeats import InUse, forget_worker, note_worker
from scorestream_registry.models.versions import VersionId

OnProblem = Callable[[str, Exception | None, VersionId | None], object]

_MAX_FEATURE_NAMES = 5000


class Decider:
    def __init__(self, engine: Engine, on_problem: OnProblem = lambda *_: None) -> None:
        self._engine = engine
        self._on_problem = on_problem
        self._name = f"{socket.gethostname()}/{os.getpid()}"
        self._catalog = Catalog(lambda id: on_problem("shadow_not_loaded", None, id))
        self._feature_names: dict[str, set[str]] = defaultdict(set)

    def decide(self, batch: Batch) -> Recorded:
        try:
            recorded = self._attempt(batch)
        except AlreadyStored:
            try:
                recorded = self._attempt(batch)
            except AlreadyStored as error:
                raise Outage(f"another worker is recording the same events: {error}") from None
        for model, names in recorded.feature_names:
            room = _MAX_FEATURE_NAMES - len(self._feature_names[model])
            short = (name for name in names if len(name) <= MAX_ID_CHARACTERS)
            self._feature_names[model].update(islice(short, room))
        recorded.messages = decision_messages(batch, recorded.answers())
        recorded.counts = Counter(
            (*new.version.id, (*OUTCOMES, None)[outcome])
            for new in recorded.new
            for outcome in new.scores.outcome.tolist()
        )
        return recorded

    def _attempt(self, batch: Batch) -> Recorded:
        with writing(self._engine) as connection:
            reached = {}
            if progress := batch.origin.progress:
                positions = Positions(connection, progress.stream)
                positions.check_no_gap(progress.starts)
                reached = positions.read_before(progress.starts)
            recording = Recording(connection, self._catalog, key_secret(connection), batch)
            recorded = recording.run(look_up_keys=True, reached=reached)
            if progress:
                record_positions(connection, progress.stream, progress.next_offsets)
        return recorded

    def record_progress(self, progress: Progress) -> None:
        with writing(self._engine) as connection:
            Positions(connection, progress.stream).check_no_gap(progress.starts)
            record_positions(connection, progress.stream, progress.next_offsets)

    def record_shadows(self, recorded: Recorded) -> None:
        for decided in recorded.new:
            if shadow := decided.lineup.shadow:
                try:
                    with writing(self._engine) as connection:
                        record_shadow(
                            connection, shadow, decided, recorded.keys, recorded.decided_at
                        )
                except Exception as error:
                    self._on_problem("shadow_failed", error, shadow.id)

    def heartbeat(self, progress: Progress | None = None) -> list[InUse]:
        with reading(self._engine) as connection:
            if end_frozen_workers(connection):
                self._on_problem("ended_frozen_sessions", None, None)
            if progress:
                Positions(connection, progress.stream).check_no_gap(progress.starts)
            lineups = live_lineups(connection, self._catalog, now(connection))
        in_use = [
            InUse(model, role, version.id.version)
            for model, lineup in sorted(lineups.items())
            for role, version in lineup.roles.items()
        ]
        group = progress.stream.consumer_group if progress else "http"
        partitions = sorted(progress.starts) if progress else []
        with writing(self._engine) as connection:
            note_worker(connection, self._name, group, partitions, in_use)
            note_feature_names(connection, self._feature_names)
        self._feature_names.clear()
        return in_use

    def reset_after_outage(self) -> None:
        self._catalog.forget()
        self._engine.dispose()

    def close(self) -> None:
        with suppress(DatabaseUnavailable), writing(self._engine) as connection:
            forget_worker(connection, self._name)
            note_feature_names(connection, self._feature_names)
        self._engine.dispose()
