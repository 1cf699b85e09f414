"""`scorestream report monitoring`."""

import sys
from datetime import datetime
from pathlib import Path

import click

from scorestream.reports.monitoring_layout import pack_document
from scorestream_cli.common.documents import output_option, show
from scorestream_cli.common.options import Moment, database_option, transaction
from scorestream_cli.common.output import json_option, say
from scorestream_registry.monitoring.pack import monitoring_pack
from scorestream_registry.monitoring.periods import Period, reported_version


@click.command()
@click.argument("reference", metavar="NAME")
@click.option("--from", "start", type=Moment(), help="Decisions from this time.")
@click.option("--to", "end", type=Moment(), help="Decisions before this time.")
@click.option("--baseline-from", type=Moment(), help="Compare with the period from this time.")
@click.option("--baseline-to", type=Moment(), help="Compare with the period before this time.")
@click.option(
    "--matured-by", type=Moment(), help="Judge performance only on loans decided before this time."
)
@output_option
@json_option
@database_option
def monitoring(
    reference: str,
    start: datetime | None,
    end: datetime | None,
    baseline_from: datetime | None,
    baseline_to: datetime | None,
    matured_by: datetime | None,
    output: Path | None,
    as_json: bool,
) -> None:
    """Show a model's drift, performance, overrides and challengers over a period.

    NAME is the champion at the end of the period; NAME@3 is that version. It is compared with its
    sample or, if it has none, with its earlier decisions. The exit status is 1 if the verdict on
    stability, outcomes, ranking and calibration is "act", or if nothing was decided.

    \b
    Example:
      scorestream report monitoring personal-loan --from 2027-01-01 --to 2027-04-01 -o q1.html
    """
    period = Period(start, end)
    baseline = Period(baseline_from, baseline_to or start) if baseline_from or baseline_to else None
    with transaction() as connection:
        version = reported_version(connection, reference, period)
        found = monitoring_pack(connection, version, period, baseline, matured_by)
    if found is None:
        say(f"{version} has decided nothing{' in that period' if start or end else ' yet'}")
        sys.exit(1)
    pack, loans = found
    show(pack_document(pack, loans), pack, as_json=as_json, output=output)
    if pack.verdict.level == "act":
        if as_json or output:
            say(pack.verdict.summary())
        sys.exit(1)
