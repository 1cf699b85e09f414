"""A server process's work on the database. It runs on one thread, off the event loop."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from scorestream.errors import InvalidApplication, Outage, ScorestreamError
from scorestream.scoring import Model
from scorestream_registry.audit.batch import Application, Batch
from scorestream_registry.audit.decider import Decider
from scorestream_registry.audit.final import final_message
from scorestream_registry.audit.origins import HttpOrigin
from scorestream_registry.audit.recording import Recorded
from scorestream_registry.database.connection import connect, reading
from scorestream_registry.database.errors import DatabaseUnavailable
from scorestream_registry.models.catalog import Catalog
from scorestream_registry.models.deployments import live_deployments
from scorestream_web.api.answers import Answer, answers_to
from scorestream_worker.dead_letter_log import log_dead_letters
from scorestream_worker.heartbeat import Heartbeat, log_problem
from scorestream_worker.logs import log
from scorestream_worker.messages.decoding import ApplicationReader
from scorestream_worker.metrics import Metrics

_OTHER_MODEL = InvalidApplication(
    "invalid_field", "model", "model must be the one in the URL, or be left out"
)
_NO_APPLICATION = InvalidApplication("malformed_message", None, "a deletion is not an application")


class Posted(NamedTuple):
    """A request for a decision."""

    model: str
    body: bytes


class HttpDecider:
    """Decides requests with the same `Decider` as a worker. Any method may raise Outage."""

    def __init__(self, database_url: str, name: str, publish: bool, metrics: Metrics) -> None:
        self._engine = connect(database_url, worker=True)
        self._decider = Decider(self._engine, log_problem)
        self._name = name
        self._publish = publish
        self._metrics = metrics
        self._heartbeat = Heartbeat(self._engine, self._decider, metrics)
        self._catalog = Catalog()
        self._outage: str | None = None

    def decide(self, requests: Sequence[Posted]) -> tuple[list[Answer], Recorded]:
        """Record the requests in one transaction, and only then return their answers."""
        recorded = self._decider.decide(self._batch(requests))
        return answers_to(recorded), recorded

    def count(self, recorded: Recorded, oldest_received_seconds: float) -> None:
        """Put a batch into the metrics and the log. Any thread may call this."""
        self._metrics.settled(recorded, oldest_received_seconds)
        log_dead_letters(recorded.dead_letters)

    def record_shadows(self, recorded: Recorded) -> None:
        """Call this once the answers are on their way."""
        self._decider.record_shadows(recorded)

    def find(self, model: str, event_id: str) -> bytes | None:
        """Return a stored decision, as it was first answered."""
        return self._decider.find(model, event_id)

    def final(self, model: str, application_id: str, applicant_id: str | None) -> bytes | None:
        """Return the decision that stands now. Raises SeveralApplicants."""
        with reading(self._engine) as connection:
            return final_message(connection, self._catalog, model, application_id, applicant_id)

    def champions(self) -> dict[str, Model]:
        """Return the live version of each model, but for any that cannot be loaded."""
        models = {}
        with reading(self._engine) as connection:
            champions = [d for d in live_deployments(connection) if d.role == "champion"]
            for champion in champions:
                try:
                    models[champion.model] = self._catalog.version(connection, champion.id).model
                except Outage:
                    raise
                except ScorestreamError as error:
                    log_problem("version_not_described", error, champion.id)
        return models

    def upkeep(self) -> None:
        """If it is time, load what is live, report to `status`, and measure the outbox."""
        if not self._heartbeat.is_due():
            return
        self._heartbeat.beat()
        self._metrics.loop_completed()
        if self._outage:
            log.info("resumed")
            self._outage = None

    def note_outage(self, outage: Outage) -> None:
        """Count and log a failure, once for each cause."""
        self._metrics.loop_completed(outage)
        self._log_waiting(outage)
        if isinstance(outage, DatabaseUnavailable):
            self._decider.reset_after_outage()
            self._catalog.forget()

    def note_stall(self, seconds: float) -> None:
        """The same for a database that gives no answer at all. Call it from another thread."""
        outage = DatabaseUnavailable(f"stalled for {seconds:g} s: the database may be frozen")
        self._metrics.waiting_for(outage)
        self._log_waiting(outage)

    def _log_waiting(self, outage: Outage) -> None:
        if str(outage) != self._outage:
            self._outage = str(outage)
            log.warning("waiting", cause=self._outage)

    def close(self) -> None:
        self._heartbeat.close()
        self._decider.close()
        log.info("stopped", **self._metrics.totals)

    def _batch(self, requests: Sequence[Posted]) -> Batch:
        by_model = defaultdict(list)
        for index, request in enumerate(requests):
            by_model[request.model].append(index)
        applications: dict[int, Application] = {}
        unreadable: dict[int, InvalidApplication] = {}
        for model, indexes in by_model.items():
            decoded = _reader(model).read([requests[index].body for index in indexes])
            applications.update(zip(indexes, decoded.applications, strict=True))
            unreadable |= {indexes[row]: _NO_APPLICATION for row in decoded.skipped}
            unreadable |= {indexes[row]: error for row, error in decoded.unreadable.items()}
            for index in indexes:
                if applications[index].model != model:
                    unreadable.setdefault(index, _OTHER_MODEL)
                    # Its event is the URL's model's, which may have been erased.
                    applications[index].model = model
        origin = HttpOrigin(self._name, [request.body for request in requests], self._publish)
        return Batch(origin, [applications[index] for index in range(len(requests))], unreadable)


@lru_cache(maxsize=100)
def _reader(model: str) -> ApplicationReader:
    return ApplicationReader(default_model=model)
