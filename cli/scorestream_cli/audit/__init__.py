"""`scorestream audit`."""

import click

from scorestream_cli.common.lazy_group import LazyGroup

COMMANDS = {
    "explain": ("explain", "Show why an application was decided as it was."),
    "search": ("search", "List decisions, or draw a sample of them."),
    "export": ("search", "Write decisions, with their inputs, to a file."),
    "override": ("override", "Record an underwriter's decision beside the model's."),
    "redecide": ("redecide", "Decide again those whom a faulty version decided."),
    "replay": ("verify", "Score history again, and report any difference."),
    "verify": ("verify", "Check that no record was altered."),
    "checkpoint": ("verify", "Sign the log's present state, for keeping elsewhere."),
    "hold": ("retention", "Place, release or list legal holds."),
    "erase": ("retention", "Erase an application or an applicant."),
    "purge": ("retention", "Erase all that is past retention."),
    "retention": ("retention", "Show or record the retention period."),
}


@click.group(cls=LazyGroup, package=__name__, commands_by_name=COMMANDS)
def audit() -> None:
    """Explain, search, verify and erase recorded decisions.

    \b
    Example:
      scorestream audit explain A00017
    """
