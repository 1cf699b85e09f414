"""`scorestream notice`."""

import click

from scorestream_cli.common.lazy_group import LazyGroup

COMMANDS = {
    "issue": ("letters", "Write and store an application's letters, or all that are due."),
    "show": ("letters", "Print a stored letter, byte for byte."),
    "templates": ("letters", "Copy the built-in templates and wording, to adapt them."),
    "sent": ("deadlines", "Record that letters went out."),
    "due": ("deadlines", "List the applications whose 30 days are running."),
}


@click.group(cls=LazyGroup, package=__name__, commands_by_name=COMMANDS)
def notice() -> None:
    """Issue and track declines, counteroffers and notices of incompleteness.

    \b
    Example:
      scorestream notice issue --all --output outbox --addresses addresses.csv --format pdf
    """
