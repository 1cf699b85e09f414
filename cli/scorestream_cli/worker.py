"""`scorestream worker`."""

import sys

import click

from scorestream_cli.common.options import cluster, database_option, kafka_option, setting_option
from scorestream_cli.common.settings import database_url, message_settings, section
from scorestream_worker.service import run_workers
from scorestream_worker.settings import WorkerOptions, WorkerSettings


@click.command()
@setting_option("--model", "worker", "model", metavar="NAME", help="For messages that name none.")
@setting_option("--processes", "worker", "processes", type=int, help="Default: 1.")
@setting_option("--batch-size", "worker", "batch_size", type=int, help="At most. Default: 8000.")
@setting_option(
    "--transactional-id",
    "worker",
    "transactional_id",
    metavar="NAME",
    help="Publish in Kafka transactions. Each worker needs a stable name of its own.",
)
@setting_option(
    "--metrics-port", "worker", "metrics_port", type=int, help="Serve /metrics, /live and /ready."
)
@setting_option(
    "--metrics-host", "worker", "metrics_host", metavar="ADDRESS", help="Default: 127.0.0.1."
)
@click.option("--drain", is_flag=True, help="Exit once the input and the outbox are done.")
@database_option
@kafka_option
def worker(drain: bool) -> None:
    """Score applications from Kafka. Each decision is recorded in SQL before it is published.

    Start as many as the topic has partitions, on any machines. SIGTERM finishes the batch.

    \b
    Example:
      scorestream worker --processes 2
    """
    url = database_url(required=True)
    options = section("worker", WorkerOptions)
    settings = WorkerSettings(url, cluster(), options, drain, message_settings())
    sys.exit(run_workers(settings).value)
