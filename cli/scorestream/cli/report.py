"""`scorestream report`."""

import click

from scorestream.cli.main import LazyGroup

COMMANDS = {
    "bands": ("report_bands", "Score bands, KS, Gini and cut-offs, from a file of loans."),
    "monitoring": ("report_monitoring", "Drift and performance of a live model over a period."),
    "fairness": ("report_fairness", "Approval rates between groups."),
}


@click.group(cls=LazyGroup, lazy=COMMANDS)
def report() -> None:
    """Report on score bands, drift and fairness: as tables, JSON, or a page with charts.

    \b
    Example:
      scorestream report monitoring personal-loan --output pack.html
    """
