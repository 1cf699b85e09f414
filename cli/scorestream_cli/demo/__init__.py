"""`scorestream demo`."""

import signal

import click


@click.command()
@click.option("--keep", is_flag=True, help="Stay up afterwards, with the console and the API.")
def demo(keep: bool) -> None:
    """Watch made-up applications be scored, explained and monitored. Nothing else is needed.

    The real worker runs on an embedded Kafka cluster and a new SQLite file in a temporary
    folder. Your own settings, database and topics are not touched.

    \b
    Example:
      scorestream demo --keep
    """
    from scorestream_cli.demo.script import run_demo

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    run_demo(keep)
