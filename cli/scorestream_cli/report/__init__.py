"""`scorestream report`."""

import click

from scorestream_cli.common.lazy_group import LazyGroup

COMMANDS = {
    "bands": ("bands", "Score bands, KS, Gini and cut-offs, from a file of loans."),
    "validation": ("validation", "Judge a model on loans that it was not trained on."),
    "monitoring": ("monitoring", "Drift and performance of a live model over a period."),
    "fairness": ("fairness", "Approval rates between groups."),
}


@click.group(cls=LazyGroup, package=__name__, commands_by_name=COMMANDS)
def report() -> None:
    """Report on score bands, validation, drift and fairness: as tables, JSON, or a page.

    \b
    Example:
      scorestream report monitoring personal-loan --output pack.html
    """
