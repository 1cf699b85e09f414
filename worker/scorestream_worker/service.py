"""`scorestream worker`: checking what it needs, and running its processes."""

from functools import partial

from scorestream_registry.database.connection import connect
from scorestream_worker.kafka.topics import require_group, require_topics
from scorestream_worker.logs import log
from scorestream_worker.loop import Worker
from scorestream_worker.metrics import WorkerMetrics
from scorestream_worker.settings import WorkerSettings
from scorestream_worker.supervisor import Exit, ProcessContext, run_service, stop_on_signals


def run_workers(settings: WorkerSettings) -> Exit:
    """Check the database and Kafka, run until stopped or drained, and return the exit status."""
    stop_on_signals()
    connect(settings.database_url).dispose()
    require_topics(settings.cluster, "applications", "decisions", "dead_letters")
    require_group(settings.cluster)
    options = settings.options
    log.info("started", group=settings.cluster.group, processes=options.processes)
    return run_service(
        partial(_work, settings),
        options.processes,
        metrics_host=options.metrics_host,
        metrics_port=options.metrics_port,
        runs_to_an_end=settings.drain,
    )


def _work(settings: WorkerSettings, context: ProcessContext) -> None:
    if context.number is not None:
        settings = settings.for_process(context.number)
    Worker(settings, WorkerMetrics(context.registry), context.stopping).run()
