"""A worker's side of the database."""

import os
import socket
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice

from scorestream.errors import Outage
from scorestream_registry.audit.batch import MAX_ID_CHARACTERS, Batch
from scorestream_registry.audit.positions import Positions, Start, Stream, record_positions
from scorestream_registry.audit.recording import Recorded, Recording, live_lineups
from scorestream_registry.audit.rows import key_secret
from scorestream_registry.audit.shadows import record_shadow
from scorestream_registry.database.connection import connect, reading, writing
from scorestream_registry.database.errors import AlreadyStored, DatabaseUnavailable
from scorestream_registry.database.session import end_frozen_workers, now
from scorestream_registry.models.catalog import Catalog
from scorestream_registry.models.feature_names import note_feature_names
from scorestream_registry.models.heartbeats import InUse, forget_worker, note_worker
from scorestream_worker.logs import log, redacted_traceback

# Looking keys up costs a tenth of a batch, and running into one costs the whole batch again.
_WARY_BATCHES = 100
_MAX_FEATURE_NAMES = 5000


class Recorder:
    def __init__(self, url: str, stream: Stream) -> None:
        self._engine = connect(url, worker=True)
        self._stream = stream
        self._name = f"{socket.gethostname()}/{os.getpid()}"
        self._catalog = Catalog(lambda id: log.error("shadow_not_loaded", version=str(id)))
        self._secret: bytes | None = None
        self._batches_with_lookup = 1
        self._feature_names: dict[str, set[str]] = defaultdict(set)
        self._in_use: list[InUse] = []

    def record(
        self, batch: Batch, starts: Mapping[int, Start], next_offsets: Mapping[int, int]
    ) -> Recorded:
        """Decide a batch, and return once its rows, seal and position are on disk."""
        try:
            recorded = self._attempt(batch, starts, next_offsets)
        except AlreadyStored:
            self._batches_with_lookup = _WARY_BATCHES
            try:
                recorded = self._attempt(batch, starts, next_offsets)
            except AlreadyStored as error:
                raise Outage(f"another worker is recording the same events: {error}") from None
        self._batches_with_lookup = (
            _WARY_BATCHES if recorded.repeat_count else self._batches_with_lookup - 1
        )
        for model, names in recorded.feature_names:
            room = _MAX_FEATURE_NAMES - len(self._feature_names[model])
            short = (name for name in names if len(name) <= MAX_ID_CHARACTERS)
            self._feature_names[model].update(islice(short, room))
        return recorded

    def _attempt(
        self, batch: Batch, starts: Mapping[int, Start], next_offsets: Mapping[int, int]
    ) -> Recorded:
        with writing(self._engine) as connection:
            self._secret = self._secret or key_secret(connection)
            positions = Positions(connection, self._stream)
            positions.check_no_gap(starts)
            reached = positions.read_before(starts)
            recording = Recording(connection, self._catalog, self._secret, batch)
            recorded = recording.run(look_up_keys=self._batches_with_lookup > 0, reached=reached)
            record_positions(connection, self._stream, next_offsets)
        return recorded

    def record_empty_offsets(
        self, starts: Mapping[int, Start], next_offsets: Mapping[int, int]
    ) -> None:
        """Record offsets that hold no message."""
        with writing(self._engine) as connection:
            Positions(connection, self._stream).check_no_gap(starts)
            record_positions(connection, self._stream, next_offsets)

    def record_shadows(self, recorded: Recorded) -> None:
        """Whatever goes wrong here is only logged: a shadow never touches the champion."""
        for decided in recorded.new:
            if shadow := decided.lineup.shadow:
                try:
                    with writing(self._engine) as connection:
                        record_shadow(
                            connection, shadow, decided, recorded.keys, recorded.decided_at
                        )
                except Exception as error:
                    log.error("shadow_failed", version=str(shadow.id), **redacted_traceback(error))

    def heartbeat(self, starts: Mapping[int, Start]) -> None:
        """Load what is live, check our positions, and tell `status` and `deploy` what we see."""
        with reading(self._engine) as connection:
            if ended := end_frozen_workers(connection):
                log.warning("ended_frozen_sessions", count=ended)
            Positions(connection, self._stream).check_no_gap(starts)
            lineups = live_lineups(connection, self._catalog, now(connection))
        in_use = [
            InUse(model, role, version.id.version)
            for model, lineup in sorted(lineups.items())
            for role, version in lineup.roles.items()
        ]
        if in_use != self._in_use:
            log.info("live", versions=[f"{v.model}@{v.version} {v.role}" for v in in_use])
            self._in_use = in_use
        with writing(self._engine) as connection:
            note_worker(connection, self._name, self._stream.consumer_group, sorted(starts), in_use)
            note_feature_names(connection, self._feature_names)
        self._feature_names.clear()

    def reset_after_outage(self) -> None:
        """After an outage the database may be a restored one, with other content."""
        self._catalog.forget()
        self._secret = None
        self._engine.dispose()

    def close(self) -> None:
        with suppress(DatabaseUnavailable), writing(self._engine) as connection:
            forget_worker(connection, self._name)
            note_feature_names(connection, self._feature_names)
        self._engine.dispose()
