"""`scorestream serve`."""

import sys

import click

from scorestream_cli.common.extras import require_web_extra
from scorestream_cli.common.options import database_option, setting_option
from scorestream_cli.common.settings import database_url, section


@click.command()
@setting_option("--host", "serve", "host", metavar="ADDRESS", help="Default: 127.0.0.1.")
@setting_option("--port", "serve", "port", type=int, help="Default: 8000.")
@setting_option("--processes", "serve", "processes", type=int, help="Default: 1.")
@setting_option("--metrics-port", "serve", "metrics_port", type=int, help="Serve /metrics.")
@setting_option(
    "--metrics-host", "serve", "metrics_host", metavar="ADDRESS", help="Default: 127.0.0.1."
)
@database_option
def serve() -> None:
    """Decide applications over HTTP. Each decision is recorded in SQL before it is answered.

    POST an application as JSON to /v1/models/NAME/decisions; /openapi.json has the rest. Any
    address but loopback needs SCORESTREAM_SERVE_TOKEN. SIGTERM finishes the requests in hand.

    \b
    Example:
      scorestream serve --port 8000 --processes 2
    """
    require_web_extra("serve")
    from scorestream_web.api.server import run_server
    from scorestream_web.api.settings import ServeSettings

    sys.exit(run_server(database_url(required=True), section("serve", ServeSettings)).value)
