"""`scorestream monitor`."""

from importlib.util import find_spec

import click

from scorestream.errors import ScorestreamError
from scorestream_cli.common.options import cluster, database_option, kafka_option, setting_option
from scorestream_cli.common.settings import database_url, section
from scorestream_registry.database.connection import connect
from scorestream_worker.monitor.settings import MonitorSettings


@click.command()
@setting_option("--psi-threshold", "monitor", "psi_threshold", type=float, help="Default: 0.25.")
@setting_option("--metrics-port", "monitor", "metrics_port", type=int, help="Default: 9465.")
@setting_option("--metrics-host", "monitor", "metrics_host", help="Default: 127.0.0.1.")
@database_option
@kafka_option
def monitor() -> None:
    """Watch live models, and publish alerts when a feed breaks or the population moves.

    Alerts go to the `alerts` topic, to Prometheus and to the log. The monitor also records the
    `outcomes` topic. Scoring never waits for it, and a second one counts nothing twice.

    \b
    Example:
      scorestream monitor --metrics-port 9465
    """
    if find_spec("faust") is None:
        raise ScorestreamError('the monitor needs Faust: pip install ".[monitor]"')
    from scorestream_worker.monitor.app import run_monitor

    settings = section("monitor", MonitorSettings)
    run_monitor(connect(database_url(), worker=True), cluster(), settings)
